// Preloaded by test_memory.py, to count calls to malloc. glibc only.
#include <cstddef>

extern "C" {

void* __libc_malloc(size_t size);
long allocations = 0;

void* malloc(size_t size) {
  ++allocations;
  return __libc_malloc(size);
}
}
