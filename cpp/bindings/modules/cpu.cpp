// Tells which instruction levels this processor runs, before any of them is loaded.
#include <pybind11/pybind11.h>

#if defined(_M_X64)
#include <intrin.h>
#endif

namespace {

bool has_avx2() {
#if defined(_M_X64)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  constexpr int kFmaAndSavedRegisters = 1 << 12 | 1 << 27, kAvx2 = 1 << 5;
  return (basic[2] & kFmaAndSavedRegisters) == kFmaAndSavedRegisters && (extended[1] & kAvx2) &&
         (_xgetbv(0) & 6) == 6;
#elif defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  pybind11::list levels;
  levels.append("baseline");
  if (has_avx2()) levels.append("avx2");
  module.attr("levels") = pybind11::tuple(levels);
}
