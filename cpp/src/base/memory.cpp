#include "fastvfa/base/memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <new>

#include "fastvfa/base/errors.hpp"

#if defined(_WIN32)
// Without these, windows.h defines macros such as `max` and `small` for the rest of the unit.
#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace fastvfa {
namespace {

constexpr size_t kCacheLine = 64, kHugePage = 2 << 20;

size_t alignment_for(size_t bytes) { return bytes < kHugePage ? kCacheLine : kHugePage; }

double installed_memory() {
#if defined(_WIN32)
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return static_cast<double>(status.ullTotalPhys);
#else
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
#endif
}

// A group is bound by its own limit and by that of every group above it. Inside a container, the
// lower levels of the path may not be mounted, and the limit is then found nearer the top.
double least_limit_along(const std::string& mount, std::string group, const char* file) {
  double least = std::numeric_limits<double>::infinity();
  for (;; group.erase(group.rfind('/'))) {
    double limit = 0;
    if (std::ifstream(mount + group + "/" + file) >> limit) least = std::min(least, limit);
    if (group.find('/') == group.npos) return least;
  }
}

}  // namespace

double control_group_limit(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  double least = std::numeric_limits<double>::infinity();
  // Each line is "number:controllers:group". Version 2 names no controllers.
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(lines, number, ':') &&
                                               std::getline(lines, controllers, ':') &&
                                               std::getline(lines, group);) {
    if (controllers.empty()) {
      least = std::min(least, least_limit_along(mount, group, "memory.max"));
    } else if (("," + controllers + ",").find(",memory,") != controllers.npos) {
      least = std::min(
          least, least_limit_along(mount + "/" + controllers, group, "memory.limit_in_bytes"));
    }
  }
  return least;
}

double memory_limit() {
  static const double limit = std::min(installed_memory(), control_group_limit("")) / 2;
  return limit;
}

void require_memory(double bytes, std::string_view what, std::string_view remedy) {
  const auto gigabytes = [](double size) { return std::ceil(size / 1e8) / 10; };
  require(bytes <= memory_limit(), what, " would take ", gigabytes(bytes), " GB, and the limit is ",
          gigabytes(memory_limit()), " GB, half this machine's memory; ", remedy);
}

[[gnu::noinline]] void* allocate_table(size_t bytes) {
  const size_t alignment = alignment_for(bytes);
  const size_t rounded = (bytes + alignment - 1) / alignment * alignment;
  void* table = ::operator new(rounded, std::align_val_t{alignment});
#if defined(MADV_HUGEPAGE)
  if (alignment == kHugePage) madvise(table, rounded, MADV_HUGEPAGE);
#endif
  return table;
}

void free_table(void* table, size_t bytes) {
  ::operator delete(table, std::align_val_t{alignment_for(bytes)});
}

}  // namespace fastvfa
