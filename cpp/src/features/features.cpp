#include "fastvfa/features/features.hpp"

#include <algorithm>
#include <utility>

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

  count = static_cast<int>(indexed ? used_indices.size() : used_values.size());
  Archive::check(!valued || std::ssize(used_values) == count, name);
  make_room(std::max(used_indices.size(), used_values.size()));
  std::ranges::copy(used_indices, indices.begin());
  std::ranges::copy(used_values, values.begin());
  Archive::check(fits(map, n_actions), name);
}

bool FeatureVector::fits(const Features& map, int n_actions) const {
  const Features::Traits& traits = map.traits();
  if (count < 0 || count > std::ssize(indices)) return false;
  if (traits.layout == Layout::dense) {
    return layout == Layout::dense &&
           count == int64_t{traits.n_features} * (traits.per_action ? n_actions : 1);
  }
  uint32_t largest = 0;
  for (int i = 0; i < count; ++i) largest = std::max<uint32_t>(largest, indices[i]);
  return largest < static_cast<uint32_t>(traits.n_features) &&
         (traits.input.kind == InputSpec::Kind::sparse
              ? layout == Layout::binary || layout == Layout::weighted
              : layout == traits.layout && count > 0);
}

double FeatureVector::summed_squares(bool distinct) const {
  const auto first = indices.begin(), last = first + count;
  double norm = 0;
  if (distinct || layout == Layout::dense ||
      std::adjacent_find(first, last, std::greater_equal<>()) == last) {
    if (layout == Layout::binary) return count;
    for (int i = 0; i < count; ++i) norm += values[i] * values[i];
    return norm;
  }
  thread_local std::vector<std::pair<int32_t, double>> sorted;
  sorted.clear();
  for (int i = 0; i < count; ++i) sorted.emplace_back(indices[i], value(i));
  std::ranges::sort(sorted);
  double run = 0;
  for (int i = 0; i < count; ++i) {
    run += sorted[i].second;
    if (i + 1 == count || sorted[i + 1].first != sorted[i].first)
      norm += std::pow(std::exchange(run, 0), 2);
  }
  return norm;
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
