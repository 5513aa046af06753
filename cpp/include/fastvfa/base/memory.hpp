// Large allocations: refused early if they cannot fit, and on huge pages if they can.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace fastvfa {

// The bytes that Linux's control groups, version 1 or 2, allow this process, or infinity. `root`
// goes in front of /proc and /sys.
double control_group_limit(const std::string& root);

// What one allocation may take: half the memory of the machine or its container.
double memory_limit();

// Refuses before allocating, since a system that overcommits would kill the process instead.
void require_memory(double bytes, std::string_view what, std::string_view remedy);

// A hint that the memory will be read soon. The address need not be valid.
inline void prefetch([[maybe_unused]] const void* base, [[maybe_unused]] size_t offset = 0) {
#if defined(__GNUC__)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
  asm volatile("");  // or GCC deletes a loop that does nothing but prefetch
#endif
}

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

// An array that is read at scattered places, where small pages would miss the TLB each time.
template <class T>
using Table = std::vector<T, TableAllocator<T>>;

struct FreeTable {
  size_t bytes;
  void operator()(std::byte* table) const { free_table(table, bytes); }
};

// A table that is left untouched, so that it takes memory only as it is filled.
using Block = std::unique_ptr<std::byte[], FreeTable>;

inline Block allocate_block(size_t bytes) {
  return {static_cast<std::byte*>(allocate_table(bytes)), {bytes}};
}

}  // namespace fastvfa
