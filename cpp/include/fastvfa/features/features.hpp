// The interface of a feature map, and the vector that it fills.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "fastvfa/archive.hpp"
#include "fastvfa/observation.hpp"
#include "fastvfa/pacer.hpp"

namespace fastvfa {

enum class Layout : int32_t {
  binary,    // indices of ones
  weighted,  // indices and values
  dense,     // every value
};

class Features;

// An index that repeats adds up. The arrays may be longer than `count`.
struct FeatureVector {
  Layout layout = Layout::binary;
  int count = 0;
  bool settled = false;  // its layout and room suit every observation
  std::vector<int32_t> indices;
  std::vector<double> values;

  int32_t index(int at) const { return layout == Layout::dense ? at : indices[at]; }
  double value(int at) const { return layout == Layout::binary ? 1.0 : values[at]; }

  void make_room(size_t capacity) {
    if (indices.size() >= capacity) return;
    indices.resize(capacity);
    values.resize(capacity);
  }

  void add_to(double* dense) const;

  // `distinct` promises that no index repeats.
  double squared_norm(bool distinct) const {
    return distinct && layout == Layout::binary ? count : summed_squares(distinct);
  }

  // Whether the map could have written it.
  bool fits(const Features& map, int n_actions) const;

  bool operator==(const FeatureVector& other) const;
  void serialize(Archive& archive, const std::string& name, const Features& map, int n_actions);

 private:
  double summed_squares(bool distinct) const;
};

// Immutable, so learners and threads can share one.
class Features {
 public:
  struct Traits {
    InputSpec input;
    int n_features = 0;
    Layout layout = Layout::dense;
    size_t capacity = 0;      // room that `write` needs, beyond the size of a sparse observation
    bool distinct = true;     // no index repeats
    bool unit = true;         // no value is larger than 1
    bool per_action = false;  // one row of `n_features` for each action
  };

  virtual ~Features() = default;

  const Traits& traits() const { return traits_; }
  int n_features() const { return traits_.n_features; }

  // Throws where `write` would. The observation's size is the caller's to check.
  virtual void check(const Observation& obs) const = 0;

  // Fills the arrays that the layout uses, and returns how many entries it wrote.
  virtual int write(const Observation& obs, int32_t* indices, double* values) const = 0;

  Layout layout_of(const Observation& obs) const {
    return !obs.indices.empty() && !obs.values.empty() && !traits_.distinct ? Layout::weighted
                                                                            : traits_.layout;
  }

  size_t capacity_for(const Observation& obs) const {
    return traits_.capacity + obs.indices.size() + (traits_.per_action ? obs.values.size() : 0);
  }

  // `out` must only ever be used with this map.
  void encode(const Observation& obs, FeatureVector& out) const {
    if (!out.settled) shape_for(obs, out);
    out.count = write(obs, out.indices.data(), out.values.data());
  }

  // Adds into `out`: rows × n_features zeros.
  void dense_rows(const Observations& rows, double* out, Pacer& pacer) const;

  // For binary features: rows × `capacity_for` a row.
  void index_rows(const Observations& rows, int32_t* out, Pacer& pacer) const;

 protected:
  Traits traits_;

 private:
  void shape_for(const Observation& obs, FeatureVector& out) const;
};

using FeaturesPtr = std::shared_ptr<const Features>;

}  // namespace fastvfa
