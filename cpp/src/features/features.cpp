#include "fastvfa/features/features.hpp"

#include <algorithm>

#include "fastvfa/features/maps.hpp"

namespace fastvfa {

InputSpec checked_input(const Bounds& bounds) {
  const InputSpec input{InputSpec::Kind::array, bounds.shape};
  require(
      input.size() > 0 && bounds.low.size() == input.size() && bounds.high.size() == input.size(),
      "low and high must have the same shape, with at least one dimension");
  for (size_t d = 0; d < input.size(); ++d) {
    const double low = bounds.low[d], high = bounds.high[d];
    // Spaces write float32's maximum where they mean no bound.
    require(std::abs(low) < 1e38 && std::abs(high) < 1e38, "dimension ", d,
            " has unusable bounds, low ", low, " and high ", high,
            "; expected the finite range that its values take");
    require(high - low > 1e-200, "dimension ", d, " has low ", low, " and high ", high,
            "; expected low < high");
  }
  return input;
}

void FeatureVector::add_to(double* dense) const {
  if (layout == Layout::dense) {
    for (int i = 0; i < count; ++i) dense[i] += values[i];
  } else {
    for (int i = 0; i < count; ++i) dense[indices[i]] += value(i);
  }
}

bool FeatureVector::operator==(const FeatureVector& other) const {
  const auto same = [&](const auto& a, const auto& b) {
    return std::equal(a.begin(), a.begin() + count, b.begin());
  };
  return layout == other.layout && count == other.count &&
         (layout == Layout::dense || same(indices, other.indices)) &&
         (layout == Layout::binary || same(values, other.values));
}

void FeatureVector::serialize(Archive& archive, const std::string& name, const Features& map,
                              int n_actions) {
  archive.bounded(name + ".layout", layout, 0, 2);
  const bool indexed = layout != Layout::dense, valued = layout != Layout::binary;
  std::vector<int32_t> used_indices(indices.begin(), indices.begin() + (indexed ? count : 0));
  std::vector<double> used_values(values.begin(), values.begin() + (valued ? count : 0));
  archive.growing(name + ".indices", used_indices);
  archive.growing(name + ".values", used_values);
  if (!archive.loading()) return;
  settled = false;

  const auto in_range = [&](int32_t at) { return at >= 0 && at < map.n_features(); };
  Archive::check(std::ranges::all_of(used_indices, in_range) &&
                     (layout != Layout::weighted || used_indices.size() == used_values.size()),
                 name);
  count = static_cast<int>(indexed ? used_indices.size() : used_values.size());
  const Features::Traits& traits = map.traits();
  const int64_t dense_count = int64_t{traits.n_features} * (traits.per_action ? n_actions : 1);
  Archive::check(traits.input.kind == InputSpec::Kind::sparse
                     ? indexed
                     : layout == traits.layout && (indexed ? count > 0 : count == dense_count),
                 name);
  make_room(std::max(used_indices.size(), used_values.size()));
  std::ranges::copy(used_indices, indices.begin());
  std::ranges::copy(used_values, values.begin());
}

void Features::shape_for(const Observation& obs, FeatureVector& out) const {
  out.make_room(capacity_for(obs));
  out.layout = layout_of(obs);
  out.settled = traits_.input.kind != InputSpec::Kind::sparse && !traits_.per_action;
}

void Features::dense_rows(const Observations& rows, double* out, Pacer& pacer) const {
  FeatureVector x;
  for_each_row(rows, pacer, [&](size_t at, const Observation& obs) {
    encode(obs, x);
    x.add_to(out + at * n_features());
  });
}

void Features::index_rows(const Observations& rows, int32_t* out, Pacer& pacer) const {
  for_each_row(rows, pacer,
               [&](size_t, const Observation& obs) { out += write(obs, out, nullptr); });
}

}  // namespace fastvfa
