// Feature maps for callers who bring their own features.
#include <algorithm>

#include "features/checks.hpp"

namespace fastvfa {
namespace {

[[gnu::always_inline]] inline void check_values(std::span<const double> values) {
  check_dimensions(values, "a finite number within ±1e40", [](double x) { return is_usable(x); });
}

class DenseInput final : public Features {
 public:
  DenseInput(int64_t n, bool per_action) {
    require_between(n, 1, kMostActive, "n");
    traits_ = {.input = {InputSpec::Kind::array, {n}},
               .n_features = static_cast<int>(n),
               .layout = Layout::dense,
               .capacity = per_action ? 0 : static_cast<size_t>(n),
               .unit = false,
               .per_action = per_action,
               .verbatim = true};
  }

  void check(const Observation& obs) const override { check_values(obs.values); }

  int write(const Observation& obs, int32_t*, double* values) const override {
    check_values(obs.values);
    std::ranges::copy(obs.values, values);
    return static_cast<int>(obs.values.size());
  }

  void check_rows(const Rows& rows) const override {
    if (!surely_within(rows, kLargestNumber)) Features::check_rows(rows);
  }

  FeatureRows encode_rows(const Rows& rows, FeatureBuffer&) const override {
    check_rows(rows);
    return {rows, Layout::dense};
  }
};

class SparseInput final : public Features {
 public:
  explicit SparseInput(int64_t n) {
    require_between(n, 1, kMostFeatures, "n");
    traits_ = {.input = {InputSpec::Kind::sparse, {n}},
               .n_features = static_cast<int>(n),
               .layout = Layout::binary,
               .distinct = false,
               .unit = false};
  }

  void check(const Observation& obs) const override {
    require(obs.indices.size() <= kMostActive, "the observation has ", obs.indices.size(),
            " indices, and the limit is ", kMostActive);
    const uint32_t largest = largest_of(obs.indices);
    require(in_range(largest), "the observation holds index ", static_cast<int32_t>(largest),
            "; expected 0 to ", n_features() - 1);
    if (!obs.values.empty()) check_values(obs.values);
  }

  // Check the copy and not the original, in case another thread is writing to the caller's array.
  int write(const Observation& obs, int32_t* indices, double* values) const override {
    std::ranges::copy(obs.indices, indices);
    check({obs.values, {indices, obs.indices.size()}});
    std::ranges::copy(obs.values, values);
    return static_cast<int>(obs.indices.size());
  }

  void check_rows(const Rows& rows) const override {
    check_given(rows, largest_of({rows.indices, rows.entries()}));
  }

  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    FeatureRows encoded = room_for(rows, rows.width, room);
    uint32_t largest = 0;
    int32_t* __restrict copy = room.index_room();
    for (const uint32_t index : std::span(rows.indices, rows.entries())) {
      largest = std::max<uint32_t>(largest, *copy++ = index);
    }
    encoded.values = rows.values;
    encoded.bound = rows.bound;
    check_given(encoded, largest);
    return encoded;
  }

 private:
  void check_given(const Rows& rows, uint32_t largest) const {
    const bool plain =
        rows.entries() <= kMostActive && in_range(largest) && surely_within(rows, kLargestNumber);
    if (!plain) Features::check_rows(rows);
  }

  static uint32_t largest_of(std::span<const int32_t> indices) {
    uint32_t largest = 0;
    for (const uint32_t index : indices) largest = std::max(largest, index);
    return largest;
  }

  bool in_range(uint32_t index) const { return index < static_cast<uint32_t>(n_features()); }
};

}  // namespace

FeaturesPtr dense_input(int64_t n) { return std::make_shared<DenseInput>(n, false); }
FeaturesPtr action_input(int64_t n) { return std::make_shared<DenseInput>(n, true); }
FeaturesPtr sparse_input(int64_t n) { return std::make_shared<SparseInput>(n); }

}  // namespace fastvfa
