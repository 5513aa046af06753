// The concatenation of feature maps, and the constant feature that is often one of its parts.
#include <Eigen/Core>
#include <algorithm>

#include "features/checks.hpp"
#include "features/tilings.hpp"

namespace fastvfa {
namespace {

class Bias final : public FiniteInputFeatures {
 public:
  Bias() {
    traits_ = {
        .input = {}, .n_features = 1, .layout = Layout::binary, .capacity = 1, .constant = {0, 1}};
  }

  int write(const Observation& obs, int32_t* indices, double*) const override {
    check(obs);
    *indices = 0;
    return 1;
  }
};

class Concat final : public Features {
 public:
  explicit Concat(std::vector<FeaturesPtr> parts) : parts_(std::move(parts)) {
    require(!parts_.empty(), "Concat needs at least one feature map");
    bool all_binary = true, all_active = true;
    double total = 0;
    for (const auto& part : parts_) {
      const Traits& traits = part->traits();
      require(!traits.per_action, "Concat cannot hold ActionInput; add columns to its matrix");
      require(traits.distinct || traits_.distinct, "Concat can hold only one SparseInput");
      share_input(traits.input);
      all_binary &= traits.layout == Layout::binary;
      all_active &= traits.layout == Layout::dense || (traits.n_features == 1 && traits.distinct);
      if (traits_.constant.count == 0 && total < kMostFeatures) {
        traits_.constant = traits.constant;
        traits_.constant.first += static_cast<int>(total);
      }
      total += traits.n_features;
      traits_.capacity += traits.capacity;
      traits_.distinct &= traits.distinct;
      traits_.unit &= traits.unit;
    }
    traits_.n_features = checked_count(total, kMostFeatures, "use fewer");
    checked_count(static_cast<double>(traits_.capacity), 4 * kMostActive, "use fewer dense ones");
    traits_.layout = all_binary ? Layout::binary : all_active ? Layout::dense : Layout::weighted;
  }

  void check(const Observation& obs) const override {
    for (const auto& part : parts_) part->check(obs);
  }

  void check_rows(const Rows& rows) const override {
    for (const auto& part : parts_) part->check_rows(rows);
  }

  int write(const Observation& obs, int32_t* indices, double* values) const override {
    const Layout layout = layout_of(obs);
    int count = 0, offset = 0;
    for (const auto& part : parts_) {
      const int written = part->write(obs, indices + count, values + count);
      const Layout own = part->layout_of(obs);
      if (own == Layout::binary && layout != Layout::binary) {
        std::fill_n(values + count, written, 1.0);
      }
      if (own != Layout::dense) {
        // Whole SIMD vectors are quickest, and their last lanes land in the buffer's slack.
        for (int i = 0; offset > 0 && i < written; i += 8) {
          Eigen::Array<int32_t, 8, 1>::Map(indices + count + i) += offset;
        }
      } else if (layout != Layout::dense) {
        std::iota(indices + count, indices + count + written, offset);
      }
      count += written;
      offset += part->n_features();
    }
    return count;
  }

 private:
  void share_input(const InputSpec& input) {
    InputSpec& shared = traits_.input;
    if (shared.kind == InputSpec::Kind::any) shared = input;
    require(input.kind == InputSpec::Kind::any ||
                (input.kind == shared.kind && input.size() == shared.size()),
            "the parts of Concat all see the whole observation, so they must take the same one; "
            "got parts for ",
            shared.size(), " and ", input.size(), " dimensions",
            input.kind == shared.kind ? "" : ", only one of them sparse");
  }

  std::vector<FeaturesPtr> parts_;
};

}  // namespace

FeaturesPtr bias() { return std::make_shared<Bias>(); }

FeaturesPtr concat(std::vector<FeaturesPtr> parts) {
  const auto map = std::make_shared<Concat>(parts);
  // An agent's default features are a few tile coders, which are much quicker as one.
  const FeaturesPtr joined = joined_tile_coders(parts, map->traits());
  return joined ? joined : map;
}

}  // namespace fastvfa
