// A table of encoded transitions, one per row, for methods that make many passes over them.
//
// A state is stored once, although it ends one transition and starts the next. Sparse features are
// renumbered in the order that they first appear, so that the work depends on how many were visited
// and not on how many exist.
#pragma once

#include <vector>

#include "least_squares/terms.hpp"

namespace fastvfa {

// A transition without its two states.
struct RowFields {
  int action;
  double reward, discount, rho;
  int next_action;
  Mask next_mask;
};

class EncodedRows {
 public:
  explicit EncodedRows(const Shape& shape);

  // `next` is not read if the discount is zero. `continues` says that `state` is the last
  // transition's next state.
  void add(const Terms& state, const Terms* next, const RowFields& row, bool continues);
  void merge(const EncodedRows& other);

  int64_t size() const { return std::ssize(reward_); }

  // The shape of the weights over the renumbered features.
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
  const std::vector<double>& rewards() const { return reward_; }
  double discount(int64_t row) const { return discount_[row]; }
  bool continues(int64_t row) const { return row < size() && continues_[row]; }
  const std::vector<int32_t>& next_actions() const { return next_action_; }
  Mask next_mask(int64_t row) const {
    return masks_.empty() ? nullptr : masks_.data() + row * full_.actions;
  }

  // `expanded` maps weights from the renumbered features to the original ones, and `compacted` maps
  // them back.
  const Shape& full_shape() const { return full_; }
  std::span<const int32_t> original_features() const { return original_; }
  Vector expanded(const Vector& weights) const;
  Vector compacted(const Vector& weights) const;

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
  std::vector<int32_t> number_, original_;  // original index → new index, and the reverse

  std::vector<int64_t> offsets_{0};
  std::vector<int32_t> indices_;
  std::vector<double> values_;  // empty while all are 1

  std::vector<int64_t> state_;  // each transition's state; its next state is stored right after
  std::vector<int32_t> action_, next_action_;
  std::vector<double> reward_, discount_, rho_;
  std::vector<uint8_t> continues_, masks_;  // `masks_` is empty until a transition has one
};

}  // namespace fastvfa
