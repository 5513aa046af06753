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
    require_between(static_cast<double>(n), 1, kMostActive, "n");
    traits_ = {.input = {InputSpec::Kind::array, {n}},
               .n_features = static_cast<int>(n),
               .layout = Layout::dense,
               .capacity = per_action ? 0 : static_cast<size_t>(n),
               .unit = false,
               .per_action = per_action};
  }

  void check(const Observation& obs) const override { check_values(obs.values); }

  int write(const Observation& obs, int32_t*, double* values) const override {
    check_values(obs.values);
    std::ranges::copy(obs.values, values);
    return static_cast<int>(obs.values.size());
  }
};

class SparseInput final : public Features {
 public:
  explicit SparseInput(int64_t n) {
    require_between(static_cast<double>(n), 1, kMostFeatures, "n");
    traits_ = {.input = {InputSpec::Kind::sparse, {n}},
               .n_features = static_cast<int>(n),
               .layout = Layout::binary,
               .distinct = false,
               .unit = false};
  }

  void check(const Observation& obs) const override {
    uint32_t largest = 0;
    for (const uint32_t index : obs.indices) largest = std::max(largest, index);
    check_with(obs, largest);
  }

  int write(const Observation& obs, int32_t* __restrict indices, double* values) const override {
    // Checked as they are copied, in case another thread is writing to the caller's array.
    uint32_t largest = 0;
    for (const uint32_t index : obs.indices)
      largest = std::max<uint32_t>(largest, *indices++ = index);
    check_with(obs, largest);
    std::ranges::copy(obs.values, values);
    return static_cast<int>(obs.indices.size());
  }

 private:
  [[gnu::always_inline]] void check_with(const Observation& obs, uint32_t largest) const {
    require(obs.indices.size() <= kMostActive, "the observation has ", obs.indices.size(),
            " indices, and the limit is ", kMostActive);
    require(largest < static_cast<uint32_t>(n_features()), "the observation holds index ",
            static_cast<int32_t>(largest), "; expected 0 to ", n_features() - 1);
    if (!obs.values.empty()) check_values(obs.values);
  }
};

}  // namespace

FeaturesPtr dense_input(int64_t n) { return std::make_shared<DenseInput>(n, false); }
FeaturesPtr action_input(int64_t n) { return std::make_shared<DenseInput>(n, true); }
FeaturesPtr sparse_input(int64_t n) { return std::make_shared<SparseInput>(n); }

}  // namespace fastvfa
