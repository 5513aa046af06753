// A table over listed states, which finds them by hashing.
#include <algorithm>
#include <bit>

#include "features/checks.hpp"

namespace fastvfa {
namespace {

class Lookup final : public FiniteInputFeatures {
 public:
  Lookup(const std::vector<int64_t>& shape, std::vector<double> states,
         const std::vector<int64_t>& ordered)
      : states_(std::move(states)) {
    const InputSpec input{InputSpec::Kind::array, shape};
    width_ = input.size();
    require(width_ > 0 && !states_.empty() && states_.size() % width_ == 0,
            "states must hold at least one state, of at least one number");
    for (const double value : states_) require_usable(value, "each number in states");
    count_ = checked_count(static_cast<double>(states_.size() / width_), kMostActive, "list fewer");
    traits_ = {.input = input, .n_features = count_ + 1, .layout = Layout::binary, .capacity = 1};
    traits_.constant = {0, n_features()};
    fill_slots();
    if (!ordered.empty()) sort_for_search(ordered);
  }

  int write(const Observation& obs, int32_t* indices, double*) const override {
    *indices = index_of(obs.values.data(), width_);
    return 1;
  }

  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    const FeatureRows encoded = room_for(rows, 1, room);
    int32_t* indices = room.index_room();
    // With one dimension, a constant width lets the compiler drop the inner loops.
    for (size_t at = 0; at < rows.count; ++at) {
      indices[at] = rows.width == 1 ? index_of(rows.values + at, 1)
                                    : index_of(rows.values + at * rows.width, rows.width);
    }
    return encoded;
  }

 private:
  struct Axis {
    size_t dimension;
    double scale;  // one over the range of the listed values
  };

  const double* state(int32_t index) const { return &states_[index * width_]; }

  // Returns the slot that holds this state, or else the empty one where it would go.
  [[gnu::always_inline]] size_t slot_of(const double* values, size_t width) const {
    uint64_t hash = 0;
    for (size_t d = 0; d < width; ++d) {
      hash ^= std::bit_cast<uint64_t>(values[d] + 0.0);  // Adding zero turns −0 into 0.
      hash = (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15u;
    }
    size_t slot = hash >> shift_;
    while (slots_[slot] != count_ &&
           !std::equal(values, values + width, &states_[slots_[slot] * width])) {
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  [[gnu::always_inline]] int32_t index_of(const double* values, size_t width) const {
    const int32_t index = slots_[slot_of(values, width)];
    return index != count_ ? index : index_of_unlisted(values);
  }

  // A collision costs a mispredicted branch, so a small table is kept very sparse.
  void fill_slots() {
    const size_t count = count_, least = std::max(2 * count, std::min(32 * count, size_t{1} << 16));
    slots_.assign(std::bit_ceil(least), count_);
    shift_ = 64 - std::countr_zero(slots_.size());
    for (int32_t index = 0; index < count_; ++index) {
      int32_t& slot = slots_[slot_of(state(index), width_)];
      require(slot == count_, "states ", slot, " and ", index,
              " are equal as float64 numbers; expected each state once");
      slot = index;
    }
  }

  void sort_for_search(const std::vector<int64_t>& ordered) {
    check_named_dimensions(ordered, width_, "ordered");
    std::vector<bool> is_ordered(width_);
    for (const int64_t d : ordered) is_ordered[d] = true;
    for (size_t d = 0; d < width_; ++d) {
      double low = states_[d], high = low;
      for (int32_t index = 0; index < count_; ++index) {
        low = std::min(low, state(index)[d]);
        high = std::max(high, state(index)[d]);
      }
      is_ordered[d] ? axes_.push_back({d, high - low > 1e-100 ? 1 / (high - low) : 1})
                    : labels_.push_back(d);
    }
    sorted_.resize(count_);
    std::iota(sorted_.begin(), sorted_.end(), 0);
    std::ranges::stable_sort(sorted_,
                             [&](int32_t a, int32_t b) { return precedes(state(a), state(b)); });
  }

  // Orders states by their labels, and then by the first ordered dimension.
  bool precedes(const double* a, const double* b) const {
    for (const size_t d : labels_) {
      if (a[d] != b[d]) return a[d] < b[d];
    }
    return a[axes_[0].dimension] < b[axes_[0].dimension];
  }

  // Searches outwards from where the state would be sorted, until the labels change or the first
  // ordered dimension alone is farther away than the nearest state so far.
  [[gnu::noinline]] int32_t index_of_unlisted(const double* values) const {
    check({.values = {values, width_}});
    const auto middle = std::ranges::partition_point(
        sorted_, [&](int32_t index) { return precedes(state(index), values); });
    int32_t nearest = count_;
    double least = kNoBound;
    const auto consider = [&](int32_t index) {
      const double* listed = state(index);
      const auto squared_gap = [&](const Axis& axis) {
        const double gap = (values[axis.dimension] - listed[axis.dimension]) * axis.scale;
        return std::min(gap * gap, 1e200);
      };
      const auto same = [&](size_t d) { return listed[d] == values[d]; };
      if (!std::ranges::all_of(labels_, same) || squared_gap(axes_[0]) >= least) return false;
      double distance = 0;
      for (const Axis& axis : axes_) distance += squared_gap(axis);
      if (distance < least) nearest = index;
      least = std::min(least, distance);
      return true;
    };
    for (auto at = middle; at != sorted_.begin() && consider(*(at - 1));) --at;
    for (auto at = middle; at != sorted_.end() && consider(*at);) ++at;
    return nearest;
  }

  std::vector<double> states_;
  size_t width_;
  int32_t count_;  // also the index of the spare feature, and the mark of an empty slot
  int shift_;
  std::vector<int32_t> slots_;

  // These are empty unless some dimension is ordered.
  std::vector<size_t> labels_;
  std::vector<Axis> axes_;
  std::vector<int32_t> sorted_;
};

}  // namespace

FeaturesPtr lookup(const std::vector<int64_t>& shape, std::vector<double> states,
                   const std::vector<int64_t>& ordered) {
  return std::make_shared<Lookup>(shape, std::move(states), ordered);
}

}  // namespace fastvfa
