// Which instruction levels this processor runs.
#pragma once

#if defined(_M_X64)
#include <intrin.h>
#endif

// 0 for the baseline, 1 for AVX2 and 2 for AVX-512, each with the extensions that came with it.
inline int processor_level() {
#if defined(_M_X64)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](unsigned long long bits, unsigned wanted) {
    return (bits & wanted) == wanted;
  };
  if (!has(basic[2], 0x08001000) || !has(extended[1], 0x128) || !has(_xgetbv(0), 0x06)) return 0;
  return has(extended[1], 0xC0030000) && has(_xgetbv(0), 0xE6) ? 2 : 1;
#elif defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  return avx2 ? 1 + avx512 : 0;
#else
  return 0;
#endif
}
