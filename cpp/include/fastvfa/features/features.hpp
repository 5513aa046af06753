// The interface of a feature map.
#pragma once

#include <cstdint>
#include <memory>

#include "fastvfa/base/observation.hpp"
#include "fastvfa/features/feature_vector.hpp"

namespace fastvfa {

// The features of a few observations, end to end.
struct FeatureRows : Rows {
  Layout layout = Layout::binary;

  FeatureVector row(size_t at) const {
    const size_t first = start(at);
    return {layout, static_cast<int>(start(at + 1) - first),
            layout == Layout::dense ? nullptr : indices + first,
            layout == Layout::binary ? nullptr : values + first};
  }
};

// A feature map is immutable, so learners and threads can share one.
class Features {
 public:
  // A run of features that sum to `sum` in every state, so that equal weights on them give a
  // constant. `count` is zero if the map knows of none.
  struct Constant {
    int first = 0, count = 0;
    double sum = 1;
  };

  struct Traits {
    InputSpec input;
    int n_features = 0;
    Layout layout = Layout::dense;
    size_t capacity = 0;      // entries that `write` needs, besides a sparse observation's own
    bool distinct = true;     // no index repeats
    bool unit = true;         // no absolute value exceeds 1
    bool per_action = false;  // one row of `n_features` for each action
    bool verbatim = false;    // the features are the observation itself
    bool grid = false;        // it is a single tiling, so that each state is in just one tile
    Constant constant{};
  };

  virtual ~Features() = default;

  const Traits& traits() const { return traits_; }
  int n_features() const { return traits_.n_features; }

  // Throws std::invalid_argument if `write` would. The caller must check the observation's size.
  virtual void check(const Observation& obs) const = 0;

  // Writes the features to whichever arrays the layout uses, and returns the number of entries.
  // Each array needs `capacity_for(obs)` entries plus `FeatureBuffer::kSlack`. Throws
  // std::invalid_argument if the observation is invalid.
  virtual int write(const Observation& obs, int32_t* indices, double* values) const = 0;

  bool takes_indices() const { return traits_.input.kind == InputSpec::Kind::sparse; }

  // The layout of the features. For sparse input, it depends on whether the indices have values.
  Layout layout_with(bool values) const {
    return values && takes_indices() ? Layout::weighted : traits_.layout;
  }
  Layout layout_of(const Observation& obs) const { return layout_with(!obs.values.empty()); }

  size_t capacity_for(const Observation& obs) const {
    return traits_.capacity + obs.indices.size() + (traits_.per_action ? obs.values.size() : 0);
  }

  // Calls `write`, growing `out` as needed. `out` must not be shared with another map.
  void encode(const Observation& obs, FeatureBuffer& out) const {
    if (!out.shaped_) shape_for(obs, out);
    out.count = write(obs, out.index_room(), out.value_room());
  }

  // Calls `check` on each of one or more rows. A map overrides it where a batch is quicker.
  virtual void check_rows(const Rows& rows) const;
  // Encodes one or more rows, and throws as `write` does. The result points into `room` or into
  // `rows`. A map overrides it where a batch is quicker.
  virtual FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const;

  // The part of a state's features that one action's value is made from.
  FeatureVector of_action(const FeatureVector& x, int action) const {
    if (!traits_.per_action) return x;
    return {Layout::dense, n_features(), nullptr, x.values + size_t(action) * n_features()};
  }

  // Whether `x` has a valid layout and indices for this map. It guards against damaged files.
  bool can_produce(const FeatureVector& x, int n_actions) const;

 protected:
  // Grows `room` to hold these rows' features, and views it as rows of `width` entries.
  FeatureRows room_for(const Rows& rows, size_t width, FeatureBuffer& room) const;

  Traits traits_;

 private:
  void shape_for(const Observation& obs, FeatureBuffer& out) const;
};

using FeaturesPtr = std::shared_ptr<const Features>;

}  // namespace fastvfa
