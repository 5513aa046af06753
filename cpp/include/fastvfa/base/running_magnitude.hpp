// The running mean of the absolute values, for rules that must work whatever the rewards' units.
#pragma once

#include "fastvfa/base/archive.hpp"

namespace fastvfa {

class RunningMagnitude {
 public:
  explicit RunningMagnitude(double first = 1) : size_(first) {}

  double get() const { return size_; }
  double count() const { return count_; }

  // Adds a number to the mean. Zeros are skipped, since they say nothing about the scale.
  void observe(double number) {
    if (number == 0) return;
    const double share = 1 / ++count_;
    size_ = std::max((1 - share) * size_ + share * std::abs(number), kLeast);
  }

  // Replaces the mean, which keeps the weight that it had against later numbers.
  void set(double size) { size_ = size; }

  void serialize(Archive& archive, const std::string& name) {
    archive.scalar(name + ".size", size_);
    archive.scalar(name + ".count", count_);
    Archive::check(count_ >= 0, name);
  }

 private:
  static constexpr double kLeast = 1e-20;

  double size_, count_ = 0;
};

}  // namespace fastvfa
