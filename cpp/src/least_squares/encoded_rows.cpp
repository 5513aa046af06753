#include "least_squares/encoded_rows.hpp"

namespace fastvfa {

EncodedRows::EncodedRows(const Shape& shape)
    : full_(shape), number_(shape.dense ? 0 : shape.features, -1) {}

Shape EncodedRows::shape() const {
  Shape shape = full_;
  if (!shape.dense) shape.features = std::max(static_cast<int>(original_.size()), 1);
  return shape;
}

void EncodedRows::add(const Terms& state, const Terms* next, const RowFields& row, bool continues) {
  if (size() % 4096 == 0) {
    require_memory(4.0 * indices_.size() + 8.0 * values_.size() + 64.0 * size(), "the encoded rows",
                   "fit fewer rows, or fewer active features");
  }
  continues = continues && size() > 0 && discount_.back() != 0;
  if (!continues) add_state(state);
  state_.push_back(std::ssize(offsets_) - 2);
  if (row.discount != 0) add_state(*next);
  action_.push_back(row.action);
  next_action_.push_back(row.next_action);
  reward_.push_back(row.reward);
  discount_.push_back(row.discount);
  rho_.push_back(row.rho);
  continues_.push_back(continues);
  if (row.next_mask || !masks_.empty()) masks_.resize(size() * full_.actions, 1);
  if (row.next_mask) std::copy_n(row.next_mask, full_.actions, masks_.end() - full_.actions);
}

void EncodedRows::add_state(const Terms& state) {
  const int64_t first = offsets_.back();
  offsets_.push_back(first + state.count);
  for (int i = 0; !full_.dense && i < state.count; ++i) {
    int32_t& number = number_[state.indices[i]];
    if (number < 0) {
      number = static_cast<int32_t>(original_.size());
      original_.push_back(state.indices[i]);
    }
    indices_.push_back(number);
  }
  if (state.values || !values_.empty()) values_.resize(offsets_.back(), 1.0);
  if (state.values) std::copy_n(state.values, state.count, values_.begin() + first);
}

void EncodedRows::merge(const EncodedRows& other) {
  std::vector<int32_t> buffers[2];
  const auto original = [&](Terms terms, std::vector<int32_t>& buffer) {
    if (full_.dense) return terms;
    buffer.resize(terms.count);
    for (int i = 0; i < terms.count; ++i) buffer[i] = other.original_[terms.indices[i]];
    terms.indices = buffer.data();
    return terms;
  };
  for (int64_t row = 0; row < other.size(); ++row) {
    const Terms next =
        other.discount(row) == 0 ? Terms{} : original(other.next_state(row), buffers[1]);
    add(original(other.state(row), buffers[0]), &next,
        {other.action_[row], other.reward_[row], other.discount_[row], other.rho_[row],
         other.next_action_[row], other.next_mask(row)},
        other.continues(row));
  }
}

Vector EncodedRows::expanded(const Vector& weights) const {
  if (full_.dense) return weights;
  Matrix full = Matrix::Zero(full_.features, full_.columns);
  const auto given = Matrix::Map(weights.data(), shape().features, full_.columns);
  for (size_t i = 0; i < original_.size(); ++i) full.row(original_[i]) = given.row(i);
  return full.reshaped();
}

Vector EncodedRows::compacted(const Vector& weights) const {
  if (full_.dense) return weights;
  Matrix compact = Matrix::Zero(shape().features, full_.columns);
  const auto given = Matrix::Map(weights.data(), full_.features, full_.columns);
  for (size_t i = 0; i < original_.size(); ++i) compact.row(i) = given.row(original_[i]);
  return compact.reshaped();
}

void EncodedRows::serialize(Archive& archive) {
  archive.growing("rows.features", original_);
  archive.growing("rows.offsets", offsets_);
  archive.growing("rows.indices", indices_);
  archive.growing("rows.values", values_);
  archive.growing("rows.state", state_);
  archive.growing("rows.action", action_);
  archive.growing("rows.next_action", next_action_);
  archive.growing("rows.reward", reward_);
  archive.growing("rows.discount", discount_);
  archive.growing("rows.rho", rho_);
  archive.growing("rows.continues", continues_);
  archive.growing("rows.masks", masks_);
  if (!archive.loading()) return;
  check_loaded();
  for (int32_t number = 0; const int32_t feature : original_) {
    Archive::check(std::exchange(number_[feature], number++) < 0, "rows");
  }
}

void EncodedRows::check_loaded() const {
  const size_t rows = reward_.size();
  Archive::check(
      state_.size() == rows && action_.size() == rows && next_action_.size() == rows &&
          discount_.size() == rows && rho_.size() == rows && continues_.size() == rows &&
          (masks_.empty() || masks_.size() == rows * full_.actions) && !offsets_.empty() &&
          offsets_[0] == 0 && std::ranges::is_sorted(offsets_) &&
          std::ssize(indices_) == (full_.dense ? 0 : offsets_.back()) &&
          (std::ssize(values_) == offsets_.back() || (values_.empty() && !full_.dense)) &&
          all_within(original_, 0, std::ssize(number_)) &&
          all_within(indices_, 0, std::ssize(original_)) && all_within(action_, 0, full_.actions) &&
          all_within(next_action_, kNoAction, full_.actions),
      "rows");
  for (size_t row = 0; row < rows; ++row) {
    Archive::check(
        state_[row] >= 0 && state_[row] < std::ssize(offsets_) - 1 - (discount_[row] != 0), "rows");
  }
  const int64_t width = static_cast<int64_t>(full_.features) * (full_.shared() ? full_.actions : 1);
  for (size_t state = 0; full_.dense && state < offsets_.size(); ++state) {
    Archive::check(offsets_[state] == static_cast<int64_t>(state) * width, "rows");
  }
}

}  // namespace fastvfa
