// Transitions as their features, kept for methods that go over them many times.
//
// A state is stored once, though it ends one row and starts the next. Sparse features are
// renumbered as they are first seen, so the work follows what was visited and not the table's size.
#pragma once

#include <vector>

#include "least_squares/terms.hpp"

namespace fastvfa {

// A row, less its states.
struct RowFields {
  int action;
  double reward, discount, rho;
  int next_action;
  Mask next_mask;
};

class EncodedRows {
 public:
  explicit EncodedRows(const Shape& shape);

  // `next` is null after termination.
  void add(const Terms& state, const Terms* next, const RowFields& row, bool continues);
  void merge(const EncodedRows& other);

  int64_t size() const { return std::ssize(reward_); }

  // In the renumbered features.
  Shape shape() const;
  Terms state(int64_t row) const { return stored(state_[row]); }
  Terms next_state(int64_t row) const { return stored(state_[row] + 1); }
  Sample sample(int64_t row, int next_action, const Shape& shape) const {
    const double discount = next_action == kNoAction ? 0 : discount_[row];
    return {.x = state(row).at(action_[row], shape),
            .next = discount == 0 ? Terms{} : next_state(row).at(next_action, shape),
            .reward = reward_[row],
            .discount = discount,
            .rho = rho_[row],
            .continues = continues_[row] != 0};
  }

  int action(int64_t row) const { return action_[row]; }
  double discount(int64_t row) const { return discount_[row]; }
  bool continues(int64_t row) const { return row < size() && continues_[row]; }
  const std::vector<int32_t>& next_actions() const { return next_action_; }
  Mask next_mask(int64_t row) const {
    return masks_.empty() ? nullptr : masks_.data() + row * full_.actions;
  }

  // Between the numberings.
  const Shape& full_shape() const { return full_; }
  std::span<const int32_t> original_features() const { return original_; }
  Vector expanded(const Vector& weights) const;
  Vector reduced(const Vector& weights) const;

  void serialize(Archive& archive);

 private:
  Terms stored(int64_t state) const {
    const int64_t first = offsets_[state];
    return {static_cast<int>(offsets_[state + 1] - first),
            full_.dense ? nullptr : indices_.data() + first,
            values_.empty() ? nullptr : values_.data() + first};
  }

  void add_state(const Terms& state);
  void check_loaded() const;

  Shape full_;
  std::vector<int32_t> number_, original_;  // of each feature, and of each number

  std::vector<int64_t> offsets_{0};
  std::vector<int32_t> indices_;
  std::vector<double> values_;  // empty while all are 1

  std::vector<int64_t> state_;  // a row's next state is the one after
  std::vector<int32_t> action_, next_action_;
  std::vector<double> reward_, discount_, rho_;
  std::vector<uint8_t> continues_, masks_;  // no masks while no row has had one
};

}  // namespace fastvfa
