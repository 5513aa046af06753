// A first-in, first-out queue in contiguous memory.
#pragma once

#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"

namespace fastvfa {

template <class T>
class Queue {
 public:
  size_t size() const { return items_.size() - first_; }
  T& operator[](size_t at) { return items_[first_ + at]; }

  void push(const T* items, size_t count = 1) {
    if (first_ > 8 * size() + 1024) compact();
    items_.insert(items_.end(), items, items + count);
  }

  // Removes `count` items and points to them. They are valid until the next push.
  const T* pop(size_t count = 1) { return items_.data() + (first_ += count) - count; }

  void serialize(Archive& archive, const std::string& name) {
    compact();
    archive.growing(name, items_);
  }

 private:
  void compact() {
    items_.erase(items_.begin(), items_.begin() + first_);
    first_ = 0;
  }

  std::vector<T> items_;
  size_t first_ = 0;
};

}  // namespace fastvfa
