#include "fastvfa/errors.hpp"

#include <algorithm>
#include <fstream>

#if defined(_WIN32)
#define NOMINMAX
#include <windows.h>
#else
#include <unistd.h>
#endif

namespace fastvfa {
namespace {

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

}  // namespace fastvfa
