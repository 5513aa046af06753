#include "fastvfa/memory.hpp"

#include <algorithm>
#include <fstream>
#include <new>

#include "fastvfa/errors.hpp"

#if defined(_WIN32)
#define NOMINMAX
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
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return static_cast<double>(status.ullTotalPhys);
#else
  const double machine = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  double container = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> container ? std::min(machine, container)
                                                                 : machine;
#endif
}

}  // namespace

double memory_limit() {
  static const double limit = installed_memory() / 2;
  return limit;
}

void require_memory(double bytes, std::string_view what, std::string_view remedy) {
  const auto gigabytes = [](double size) { return std::ceil(size / 1e8) / 10; };
  require(bytes <= memory_limit(), what, " would take ", gigabytes(bytes), " GB, and the limit is ",
          gigabytes(memory_limit()), " GB, half this machine's memory; ", remedy);
}

void* allocate_table(size_t bytes) {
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
