// The features of one observation: a view of them, and room to keep them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fastvfa/base/archive.hpp"

namespace fastvfa {

enum class Layout : int32_t {
  binary,    // indices of ones
  weighted,  // indices and values
  dense,     // every value
};

class Features;

// An index that repeats adds up.
struct FeatureVector {
  Layout layout = Layout::binary;
  int count = 0;
  const int32_t* indices = nullptr;
  const double* values = nullptr;

  int32_t index(int at) const { return layout == Layout::dense ? at : indices[at]; }
  double value(int at) const { return layout == Layout::binary ? 1.0 : values[at]; }

  void add_to(double* dense) const;

  // `distinct` promises that no index repeats.
  double squared_norm(bool distinct) const {
    return distinct && layout == Layout::binary ? count : summed_squares(distinct);
  }

  bool operator==(const FeatureVector& other) const;

  // A hash that equal vectors share. It is never zero, and files rely on it staying the same.
  int64_t digest() const;

 private:
  double summed_squares(bool distinct) const;
};

class FeatureBuffer : public FeatureVector {
 public:
  // A map may write this many entries past its last, so that it can store whole packets.
  static constexpr size_t kSlack = 32;

  FeatureBuffer() = default;
  FeatureBuffer(FeatureBuffer&&) = default;

  void make_room(size_t capacity) {
    if (index_room_.size() < capacity + kSlack) grow(capacity + kSlack);
  }
  int32_t* index_room() { return index_room_.data(); }
  double* value_room() { return value_room_.data(); }

  void assign(const FeatureVector& x);

  void serialize(Archive& archive, const std::string& name, const Features& map, int n_actions);

 private:
  friend class Features;

  void grow(size_t size);

  bool shaped_ = false;  // its layout and room suit every observation
  std::vector<int32_t> index_room_;
  std::vector<double> value_room_;
};

}  // namespace fastvfa
