// The features of one state and action, as the least-squares code sees them.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "fastvfa/rules/rule.hpp"
#include "least_squares/linear_algebra.hpp"

namespace fastvfa {

// A vector of weights holds one block of `features` for each of its `columns`.
struct Shape {
  int features = 0, columns = 1, actions = 1;
  bool dense = false;
  bool grid = false;  // as in `Features::Traits`

  static Shape of(const Rule& owner) {
    return {owner.features()->n_features(), owner.columns(), owner.n_actions(),
            owner.features()->traits().layout == Layout::dense, owner.features()->traits().grid};
  }

  int64_t size() const { return static_cast<int64_t>(features) * columns; }
  bool shared() const { return columns < actions; }
};

// A view of a feature vector, positioned within the vector of all the weights.
struct Terms {
  int count = 0;
  const int32_t* indices = nullptr;  // null if dense
  const double* values = nullptr;    // null if all are 1
  int64_t first = 0;                 // where its action's block starts

  static Terms of(const FeatureVector& x) {
    return {x.count, x.layout == Layout::dense ? nullptr : x.indices,
            x.layout == Layout::binary ? nullptr : x.values};
  }

  // Given a state's features, returns those of one action in that state.
  Terms at(int action, const Shape& shape) const {
    const int64_t offset = static_cast<int64_t>(action) * shape.features;
    const bool shared = shape.shared();
    return {shared ? shape.features : count, indices, values + (shared ? offset : 0),
            shared ? 0 : offset};
  }

  // Calls `visit(position in the weights, value)`.
  template <class Visit>
  [[gnu::always_inline]] void for_each(Visit visit) const {
    if (!values) {
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) visit(first + indices[i], 1.0);
    } else if (indices) {
      for (int i = 0; i < count; ++i) visit(first + indices[i], values[i]);
    } else {
      for (int i = 0; i < count; ++i) visit(first + i, values[i]);
    }
  }

  [[gnu::always_inline]] double dot(const double* weights) const {
    if (values && !indices) return dense().dot(Vector::Map(weights + first, count));
    // Four sums, so that each addition need not wait for the last.
    double a = 0, b = 0, c = 0, d = 0;
    int i = 0;
    for (weights += first; !values && i + 4 <= count; i += 4) {
      a += weights[indices[i]];
      b += weights[indices[i + 1]];
      c += weights[indices[i + 2]];
      d += weights[indices[i + 3]];
    }
    for (; i < count; ++i) a += (values ? values[i] : 1) * weights[indices[i]];
    return (a + b) + (c + d);
  }

  void add_to(double* __restrict sum, double amount) const {
    for_each([&](int64_t at, double value) { sum[at] += amount * value; });
  }

  Eigen::Map<const Vector> dense() const { return {values, count}; }

  // These two are for sparse vectors, and ignore the values. Neither has a branch in its loop, so
  // both vectorise.
  bool same_positions(const Terms& other) const {
    if (count != other.count) return false;
    const auto shift = static_cast<uint32_t>(first - other.first);
    uint32_t differences = 0;
    for (int i = 0; i < count; ++i) differences |= indices[i] + shift - other.indices[i];
    return differences == 0;
  }

  uint32_t hash() const {
    uint32_t sum = 0;
    for (int i = 0; i < count; ++i) {
      const uint32_t mixed = (static_cast<uint32_t>(first) + indices[i]) * 0x9E3779B1u;
      sum += (mixed ^ mixed >> 15) * 0x85EBCA6Bu;
    }
    return sum ^ sum >> 16;
  }
};

// Whether every one of the numbers is at least `low`, and less than `end`.
inline bool all_within(std::span<const int32_t> numbers, int64_t low, int64_t end) {
  return std::ranges::all_of(numbers,
                             [&](int64_t number) { return number >= low && number < end; });
}

// An owning copy of `Terms`.
class KeptTerms {
 public:
  void assign(const Terms& terms) {
    indices_.assign(terms.indices, terms.indices + (terms.indices ? terms.count : 0));
    values_.assign(terms.values, terms.values + (terms.values ? terms.count : 0));
    first_ = terms.first;
  }

  Terms view() const {
    return {static_cast<int>(std::max(indices_.size(), values_.size())),
            indices_.empty() ? nullptr : indices_.data(),
            values_.empty() ? nullptr : values_.data(), first_};
  }

  void serialize(Archive& archive, const std::string& name, const Shape& shape) {
    archive.growing(name + ".indices", indices_);
    archive.growing(name + ".values", values_);
    archive.bounded(name + ".first", first_, 0, shape.size() - shape.features);
    const size_t width = shape.dense ? shape.features : indices_.size();
    const auto in_range = [&](int32_t at) {
      return !shape.dense && at >= 0 && at < shape.features;
    };
    Archive::check(std::ranges::all_of(indices_, in_range) && first_ % shape.features == 0 &&
                       (values_.empty() || values_.size() == width),
                   name);
  }

 private:
  std::vector<int32_t> indices_;
  std::vector<double> values_;
  int64_t first_ = 0;
};

// One transition, as it enters the equations.
struct Sample {
  Terms x, next;  // `next` is not read if the discount is zero
  double reward = 0, discount = 0, rho = 1;
  bool continues = false;  // its state is the previous transition's next state
};

inline std::span<double> span_of(Vector& vector) {
  return {vector.data(), static_cast<size_t>(vector.size())};
}

}  // namespace fastvfa
