#include "least_squares/grouped_products.hpp"

#include <bit>
#include <numeric>

namespace fastvfa {
namespace {

// These limits keep the queue under about 20 MB.
constexpr size_t kMostGroupedVectors = 1 << 16, kMostGroupedIndices = 1 << 21,
                 kMostGroupedPairs = 1 << 19;

constexpr int32_t kEmptySlot = -1;

}  // namespace

// Returns the slot that holds the number of `x`, or else the empty one where it belongs.
size_t GroupedProducts::slot_of(const Terms& x) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = x.hash() & mask;
  while (slots_[slot] != kEmptySlot && !x.same_positions(vector(slots_[slot]))) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void GroupedProducts::rebuild_slots() {
  slots_.assign(std::bit_ceil(4 * squares_.size() + 64), kEmptySlot);
  for (int32_t number = 0; number < n_vectors(); ++number) slots_[slot_of(vector(number))] = number;
}

int32_t GroupedProducts::number_of(const Terms& x) {
  if (3 * squares_.size() >= slots_.size()) rebuild_slots();
  int32_t& number = slots_[slot_of(x)];
  if (number == kEmptySlot) {
    number = n_vectors();
    for (int i = 0; i < x.count; ++i) {
      indices_.push_back(static_cast<int32_t>(x.first + x.indices[i]));
    }
    offsets_.push_back(static_cast<int32_t>(indices_.size()));
    squares_.push_back(0);
  }
  return number;
}

void GroupedProducts::add_pair(int32_t left, int32_t right, double scale) {
  if (left == right) {
    squares_[right] += scale;
    return;
  }
  lefts_.push_back(left);
  rights_.push_back(right);
  scales_.push_back(scale);
}

bool GroupedProducts::push(const OuterProduct& product) {
  const int32_t right = number_of(product.right);
  // A left side is nearly always the right side of this product or of the one before.
  const auto left = [&](const Terms& x) {
    if (&x == &product.right) return right;
    return latest_ >= 0 && x.same_positions(vector(latest_)) ? latest_ : number_of(x);
  };
  add_pair(left(product.first), right, product.first_scale);
  if (product.second_scale != 0) add_pair(left(product.second), right, product.second_scale);
  latest_ = right;
  ++products_;
  return squares_.size() >= kMostGroupedVectors || indices_.size() >= kMostGroupedIndices ||
         scales_.size() >= kMostGroupedPairs;
}

void GroupedProducts::clear() {
  for (auto* numbers : {&indices_, &lefts_, &rights_}) numbers->clear();
  for (auto* numbers : {&squares_, &scales_}) numbers->clear();
  offsets_.resize(1);
  std::ranges::fill(slots_, kEmptySlot);
  latest_ = -1;
  products_ = 0;
}

void GroupedProducts::add_to(MatrixRef a, SparseProducts& queue) const {
  // A counting sort by the right side, which leaves each entry of `ends` at the end of its group.
  std::vector<int32_t> ends(n_vectors() + 1), lefts(lefts_.size());
  std::vector<double> scales(scales_.size());
  for (const int32_t right : rights_) ++ends[right + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (size_t pair = 0; pair < rights_.size(); ++pair) {
    const int32_t to = ends[rights_[pair]]++;
    lefts[to] = lefts_[pair];
    scales[to] = scales_[pair];
  }

  std::vector<double> sums(a.rows()), values(a.rows());
  std::vector<int32_t> listed_for(a.rows(), -1), listed(a.rows() + 1);
  for (int32_t right = 0, pair = 0; right < n_vectors(); ++right) {
    int count = 0;
    const auto add_left = [&](int32_t left, double scale) {
      vector(left).for_each([&](int64_t at, double) {
        sums[at] += scale;
        listed[count] = static_cast<int32_t>(at);
        count += std::exchange(listed_for[at], right) != right;
      });
    };
    if (squares_[right] != 0) add_left(right, squares_[right]);
    for (; pair < ends[right]; ++pair) add_left(lefts[pair], scales[pair]);
    for (int i = 0; i < count; ++i) values[i] = std::exchange(sums[listed[i]], 0);
    const Terms sum{count, listed.data(), values.data()};
    if (count > 0 && queue.push({sum, 1, {}, 0, vector(right)}, 0)) queue.add_to(a);
  }
  queue.add_to(a);
}

void GroupedProducts::serialize(Archive& archive, int64_t size) {
  archive.growing("indices", indices_);
  archive.growing("offsets", offsets_);
  archive.growing("squares", squares_);
  archive.growing("lefts", lefts_);
  archive.growing("rights", rights_);
  archive.growing("scales", scales_);
  archive.bounded("products", products_, 1, int64_t{1} << 62);
  if (!archive.loading()) return;
  Archive::check(offsets_.size() == squares_.size() + 1 && offsets_[0] == 0 &&
                     std::ranges::is_sorted(offsets_) && offsets_.back() == std::ssize(indices_) &&
                     lefts_.size() == scales_.size() && rights_.size() == scales_.size() &&
                     all_within(indices_, 0, size) && all_within(lefts_, 0, n_vectors()) &&
                     all_within(rights_, 0, n_vectors()),
                 "equations.waiting");
  latest_ = -1;
  rebuild_slots();
}

}  // namespace fastvfa
