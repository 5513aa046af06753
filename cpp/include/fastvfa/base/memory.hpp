// Large allocations. They are checked against the memory limit, and use huge pages where possible.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace fastvfa {

// The memory limit in bytes that Linux cgroups (version 1 or 2) set for this process, or infinity.
// `root` is put in front of /proc and /sys, so that tests can supply their own files.
double control_group_limit(const std::string& root);

// The most bytes that one allocation may take: half the memory of the machine or its container.
double memory_limit();

// Throws std::invalid_argument if `bytes` exceeds the limit. Call it before allocating, since a
// system that overcommits memory would kill the process instead of reporting a failure.
void require_memory(double bytes, std::string_view what, std::string_view remedy);

// A hint that the memory will be read soon. The address need not be valid.
inline void prefetch([[maybe_unused]] const void* base, [[maybe_unused]] size_t offset = 0) {
#if defined(__GNUC__)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
  asm volatile("");  // or GCC deletes a loop that does nothing but prefetch
#endif
}

// Allocates memory that is aligned to a cache line, or if it is large, to a huge page.
void* allocate_table(size_t bytes);
void free_table(void* table, size_t bytes);

template <class T>
struct TableAllocator {
  using value_type = T;

  TableAllocator() = default;
  template <class Other>
  explicit TableAllocator(const TableAllocator<Other>&) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_table(count * sizeof(T))); }
  void deallocate(T* table, size_t count) { free_table(table, count * sizeof(T)); }
  bool operator==(const TableAllocator&) const = default;
};

// A vector for random access. Huge pages save it from a TLB miss on nearly every read.
template <class T>
using Table = std::vector<T, TableAllocator<T>>;

struct FreeTable {
  size_t bytes;
  void operator()(std::byte* table) const { free_table(table, bytes); }
};

// Uninitialised memory, whose pages the system supplies only as they are first written.
using Block = std::unique_ptr<std::byte[], FreeTable>;

// A block that a file can be written from, or read into, even if its owner lets go of it meanwhile.
using SharedBlock = std::shared_ptr<std::byte[]>;

inline Block allocate_block(size_t bytes) {
  return {static_cast<std::byte*>(allocate_table(bytes)), {bytes}};
}

}  // namespace fastvfa
