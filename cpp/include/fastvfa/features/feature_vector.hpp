// The features of one observation: a view of them, and a buffer that owns them.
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

// If an index appears more than once, its values add up.
struct FeatureVector {
  Layout layout = Layout::binary;
  int count = 0;
  const int32_t* indices = nullptr;
  const double* values = nullptr;

  int32_t index(int at) const { return layout == Layout::dense ? at : indices[at]; }
  double value(int at) const { return layout == Layout::binary ? 1.0 : values[at]; }

  // Another view of the same features. Passing that to a call which is not inlined lets this one
  // stay in registers.
  FeatureVector copy() const { return {layout, count, indices, values}; }

  // dense += x
  void add_to(double* dense) const;

  // x·x. With `distinct`, the caller promises that no index repeats, which is quicker.
  double squared_norm(bool distinct) const {
    return distinct && layout == Layout::binary ? count : copy().summed_squares(distinct);
  }

  bool operator==(const FeatureVector& other) const;

  // A hash that is never zero. Saved files hold it, so the function must not change.
  int64_t digest() const;

 private:
  double summed_squares(bool distinct) const;
};

class FeatureBuffer : public FeatureVector {
 public:
  // A map may write this many entries past its last, so that it can store whole SIMD vectors.
  static constexpr size_t kSlack = 32;

  FeatureBuffer() = default;
  FeatureBuffer(FeatureBuffer&&) = default;

  // Makes sure that the arrays can take `capacity` entries.
  void make_room(size_t capacity) {
    if (index_room_.size() < capacity + kSlack) grow(capacity + kSlack);
  }
  int32_t* index_room() { return index_room_.data(); }
  double* value_room() { return value_room_.data(); }

  void assign(const FeatureVector& x);

  // On loading, throws if `map` could not have produced the saved features.
  void serialize(Archive& archive, const std::string& name, const Features& map, int n_actions);

 private:
  friend class Features;

  void grow(size_t size);

  bool shaped_ = false;  // the layout and capacity suit any observation of its map
  std::vector<int32_t> index_room_;
  std::vector<double> value_room_;
};

}  // namespace fastvfa
