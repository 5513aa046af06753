#include "fastvfa/features/feature_vector.hpp"

#include <algorithm>
#include <utility>

#include "fastvfa/features/features.hpp"

namespace fastvfa {

void FeatureVector::add_to(double* dense) const {
  if (layout == Layout::dense) {
    for (int i = 0; i < count; ++i) dense[i] += values[i];
  } else {
    for (int i = 0; i < count; ++i) dense[indices[i]] += value(i);
  }
}

bool FeatureVector::operator==(const FeatureVector& other) const {
  if (count != other.count) return false;
  for (int i = 0; i < count; ++i) {
    if (index(i) != other.index(i) || value(i) != other.value(i)) return false;
  }
  return true;
}

int64_t FeatureVector::digest() const {
  uint64_t hash = 0;
  for (int i = 0; i < count; ++i) {
    // Adding zero gives −0 the bits of +0, to which it is equal.
    hash = Random(hash ^ static_cast<uint64_t>(index(i))).bits();
    hash = Random(hash ^ std::bit_cast<uint64_t>(value(i) + 0.0)).bits();
  }
  return static_cast<int64_t>(hash | 1);
}

[[gnu::noinline]] void FeatureBuffer::grow(size_t size) {
  value_room_.resize(size);
  values = value_room();
  index_room_.resize(size);
  indices = index_room();
}

[[gnu::noinline]] void FeatureBuffer::assign(const FeatureVector& x) {
  make_room(x.count);
  shaped_ = false;
  layout = x.layout;
  count = x.count;
  if (layout != Layout::dense) std::copy_n(x.indices, count, index_room());
  if (layout != Layout::binary) std::copy_n(x.values, count, value_room());
}

void FeatureBuffer::serialize(Archive& archive, const std::string& name, const Features& map,
                              int n_actions) {
  archive.bounded(name + ".layout", layout, 0, 2);
  const bool indexed = layout != Layout::dense, valued = layout != Layout::binary;
  std::vector<int32_t> used_indices(indices, indices + (indexed ? count : 0));
  std::vector<double> used_values(values, values + (valued ? count : 0));
  archive.growing(name + ".indices", used_indices);
  archive.growing(name + ".values", used_values);
  if (!archive.loading()) return;
  shaped_ = false;

  count = static_cast<int>(indexed ? used_indices.size() : used_values.size());
  Archive::check(!valued || std::ssize(used_values) == count, name);
  make_room(std::max(used_indices.size(), used_values.size()));
  std::ranges::copy(used_indices, index_room());
  std::ranges::copy(used_values, value_room());
  Archive::check(map.can_produce(*this, n_actions), name);
}

[[gnu::noinline]] double FeatureVector::summed_squares(bool distinct) const {
  double norm = 0;
  if (distinct || layout == Layout::dense ||
      std::adjacent_find(indices, indices + count, std::greater_equal<>()) == indices + count) {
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

}  // namespace fastvfa
