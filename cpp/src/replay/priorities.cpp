#include "fastvfa/replay/priorities.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <limits>

namespace fastvfa {
namespace {

// A node's children fill one cache line.
constexpr int kChildBits = 3, kChildren = 1 << kChildBits;
using Children = Eigen::Map<const Eigen::Array<double, kChildren, 1>, Eigen::Aligned64>;

constexpr double kNoMass = std::numeric_limits<double>::infinity();

size_t whole_nodes(size_t count) { return (count + kChildren - 1) / kChildren * kChildren; }

// Raises each value to a power. Padding to whole SIMD vectors makes a result independent of its
// position in the array.
void raise_to(Table<double>& values, double exponent) {
  values.resize(whole_nodes(values.size()), 1);
  Eigen::Map<Eigen::ArrayXd, Eigen::Aligned64> all(values.data(), values.size());
  if (exponent == 0) all.setOnes();
  if (exponent != 0 && exponent != 1) all = (exponent * all.log()).exp() * all.sign();
}

// Returns the child whose range of mass contains `target`, and makes `target` relative to it.
[[gnu::always_inline]] inline int descend(const double* children, double& target) {
  double before[kChildren + 1] = {0};
  int child = 0;
  for (int i = 0; i < kChildren; ++i) {
    before[i + 1] = before[i] + children[i];
    child += before[i + 1] <= target;
  }
  // Rounding can carry a target past the end, which belongs to the last child with any mass.
  if (child == kChildren) [[unlikely]] {
    while (children[--child] == 0) continue;
  }
  target -= before[child];
  return child;
}

}  // namespace

Priorities::Priorities(int64_t capacity, const PriorityOptions& options) : options_(options) {
  require_between(options.alpha, 0, 4, "alpha");
  require_between(options.eps, 0, kLargestNumber, "eps");
  for (size_t count = capacity;; count = whole_nodes(count) / kChildren) {
    least_.emplace_back(sums_.empty() ? 0 : whole_nodes(count), kNoMass);
    sums_.emplace_back(whole_nodes(count), 0.0);
    if (count == 1 && sums_.size() > 1) break;
  }
}

[[gnu::always_inline]] inline void Priorities::refresh(size_t level, int64_t node) {
  const Children sums(&sums_[level - 1][node * kChildren]);
  sums_[level][node] = sums.sum();
  if (level > 1) {
    least_[level][node] = Children(&least_[level - 1][node * kChildren]).minCoeff();
  } else if ((least_[level][node] = sums.minCoeff()) == 0) {
    least_[level][node] = (sums > 0).select(sums, kNoMass).minCoeff();
  }
}

void Priorities::set_mass(int64_t index, double mass) {
  sums_[0][index] = mass;
  for (size_t level = 1; level < sums_.size(); ++level) refresh(level, index >>= kChildBits);
}

void Priorities::add(int64_t first, int64_t count) {
  if (count == 1) return set_mass(first, greatest_);
  std::fill_n(&sums_[0][first], count, greatest_);
  int64_t last = first + count - 1;
  for (size_t level = 1; level < sums_.size(); ++level) {
    first >>= kChildBits;
    last >>= kChildBits;
    for (int64_t node = first; node <= last; ++node) refresh(level, node);
  }
}

void Priorities::copy(const Priorities& other, int64_t other_index, int64_t index) {
  greatest_ = other.greatest_;
  set_mass(index, other.sums_[0][other_index]);
}

void Priorities::update(std::span<const int64_t> indices, const double* priorities) {
  scratch_.resize(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    const double priority = priorities[i];
    require(priority >= 0 && priority <= kLargestNumber, "priorities[", i, "] is ", priority,
            "; expected a number from 0 to 1e40, such as the absolute TD error");
    scratch_[i] = priority + options_.eps;
    prefetch(&sums_[0][indices[i]]);
    prefetch(&least_[1][indices[i] >> kChildBits]);
  }
  raise_to(scratch_, options_.alpha);
  for (size_t i = 0; i < indices.size(); ++i) {
    sums_[0][indices[i]] = scratch_[i];
    greatest_ = std::max(greatest_, scratch_[i]);
  }
  for (size_t level = 1; level < sums_.size(); ++level) {
    // Near the root there are fewer nodes than updated leaves, so refresh every node instead.
    const size_t nodes = sums_[level - 1].size() / kChildren;
    for (size_t i = 0; i < std::min(nodes, indices.size()); ++i) {
      refresh(level, nodes <= indices.size() ? i : indices[i] >> (kChildBits * level));
    }
  }
}

void Priorities::draw(std::span<int64_t> indices, float* weights, double beta, Random& random) {
  require_between(beta, 0, 1, "beta");
  const double total = sums_.back()[0], least = least_.back()[0];
  require(total > 0, "every priority is zero, so no row can be sampled; set eps above zero");
  scratch_.resize(indices.size());
  for (double& target : scratch_) target = random.uniform() * total;
  std::ranges::fill(indices, 0);

  // All the samples descend one level together, so that their cache misses overlap.
  for (size_t level = sums_.size() - 1; level-- > 0;) {
    const double *sums = sums_[level].data(), *below = sums_[level - (level > 0)].data();
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t first = indices[i] * kChildren;
      indices[i] = first + descend(sums + first, scratch_[i]);
      if (level > 0) prefetch(below + indices[i] * kChildren);
    }
  }
  for (size_t i = 0; i < indices.size(); ++i) scratch_[i] = least / sums_[0][indices[i]];
  raise_to(scratch_, beta);
  for (size_t i = 0; i < indices.size(); ++i) weights[i] = static_cast<float>(scratch_[i]);
}

void Priorities::serialize(Archive& archive, int64_t size) {
  const std::span masses(sums_[0].data(), size);
  archive.fixed("priorities", masses);
  archive.scalar("priorities.greatest", greatest_);
  if (!archive.loading()) return;
  const auto possible = [&](double mass) { return mass >= 0 && mass <= greatest_; };
  Archive::check(greatest_ >= 1 && greatest_ < 1e200 && std::ranges::all_of(masses, possible),
                 "priorities");
  std::fill(sums_[0].begin() + size, sums_[0].end(), 0);
  for (size_t level = 1; level < sums_.size(); ++level) {
    for (size_t node = 0; node < sums_[level - 1].size() / kChildren; ++node) refresh(level, node);
  }
}

}  // namespace fastvfa
