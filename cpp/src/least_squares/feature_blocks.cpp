#include "least_squares/feature_blocks.hpp"

#include <array>
#include <tuple>

namespace fastvfa {
namespace {

// A locality-sensitive key: vectors that share their first few features in this order sort
// together. With tile coding, the first picks a tile, and each of the others cuts it by another
// tiling. They are spread over the vector because adjacent tilings cut in nearly the same places.
uint64_t locality_key(const Terms& x) {
  struct Cut {
    int sixteenths, bits;
  };
  constexpr Cut kCuts[] = {{8, 8}, {4, 6}, {12, 4}, {2, 4}, {10, 4}, {6, 4}, {14, 4}, {1, 4}};
  if (x.count == 0) return 0;
  uint64_t key = x.first + x.indices[0];
  for (const auto [sixteenths, bits] : kCuts) {
    const auto index = static_cast<uint32_t>(x.indices[int64_t{x.count} * sixteenths / 16]);
    key = key << bits | index * 0x9E3779B1u >> (32 - bits);
  }
  return key;
}

bool same_vector(const Terms& x, const Terms& y) {
  if (!x.same_positions(y) || !x.values != !y.values) return false;
  return !x.values || std::equal(x.values, x.values + x.count, y.values);
}

// For each set of eight lanes, a 1 in those lanes and a 0 in the others.
alignas(64) constexpr auto kLaneMasks = [] {
  std::array<std::array<double, 8>, 256> masks{};
  for (int lanes = 0; lanes < 256; ++lanes) {
    for (int lane = 0; lane < 8; ++lane) masks[lanes][lane] = lanes >> lane & 1;
  }
  return masks;
}();

}  // namespace

void sort_keys(std::vector<SortKey>& keys) {
  std::sort(keys.begin(), keys.end(), [](const SortKey& a, const SortKey& b) {
    if (a.key != b.key) return a.key < b.key;
    return std::tie(a.tie_break, a.item) < std::tie(b.tie_break, b.item);
  });
}

// Where a weight is: its latest entry, and its column. Each is −1 until it has one.
struct FeatureBlocks::Places {
  int64_t entry = -1, column = -1;
};

FeatureBlocks::FeatureBlocks(int64_t count, const std::function<Terms(int64_t)>& vector,
                             const Scales& scales, std::vector<int32_t>& rows,
                             InterruptCheck& interrupts) {
  std::vector<SortKey> keys(count);
  double entries = 0, entry_bytes = 5;
  for (int64_t item = 0; item < count; ++item, interrupts.tick()) {
    const Terms x = vector(item);
    keys[item] = {locality_key(x), x.hash(), static_cast<uint32_t>(item)};
    entries += x.count;
    if (x.values) entry_bytes = 13;
  }
  require_memory(entries * entry_bytes + 64.0 * static_cast<double>(count), "the iterative solver",
                 "fit fewer rows, or fewer active features");
  sort_keys(keys);

  // Reserved memory that is never written costs nothing, and growing would copy the arrays.
  column_.reserve(static_cast<size_t>(entries));
  lanes_.reserve(static_cast<size_t>(entries));
  rows.resize(count);
  std::vector<Places> places(scales.n_weights());
  Terms last;
  int32_t row = -1;
  // The vectors are now in no order in memory, so a batch of them is fetched ahead.
  std::array<Terms, 32> batch;
  for (int64_t first = 0; first < count; first += std::ssize(batch), interrupts.tick()) {
    const int64_t size = std::min<int64_t>(std::ssize(batch), count - first);
    for (int64_t i = 0; i < size; ++i) {
      batch[i] = vector(keys[first + i].item);
      for (const size_t offset : {0, 64, 128}) prefetch(batch[i].indices, offset);
    }
    for (int64_t i = 0; i < size; ++i) {
      if (row < 0 || !same_vector(batch[i], last)) {
        add_row(last = batch[i], ++row % kLanes, scales, places);
      }
      rows[keys[first + i].item] = row;
    }
  }
  starts_.push_back(std::ssize(column_));
}

void FeatureBlocks::add_row(const Terms& x, int lane, const Scales& scales,
                            std::vector<Places>& places) {
  if (lane == 0) starts_.push_back(std::ssize(column_));
  nonzeros_ += x.count;
  const int64_t start = starts_.back();
  const auto bit = static_cast<uint8_t>(1 << lane);
  for (int i = 0; i < x.count; ++i) {
    const int64_t weight = x.first + x.indices[i];
    const double value = x.values ? x.values[i] : 1;
    auto& [entry, column] = places[weight];
    // An index that repeats within a vector needs an entry for each time.
    if (entry >= start && !(lanes_[entry] & bit) && value == (value_.empty() ? 1 : value_[entry])) {
      lanes_[entry] |= bit;
      continue;
    }
    if (column < 0) {
      if (!scales.seen(weight)) continue;
      column = std::ssize(columns_);
      columns_.push_back(weight);
    }
    entry = std::ssize(column_);
    if (value != 1 || !value_.empty()) {
      value_.resize(entry, 1.0);
      value_.push_back(value);
    }
    column_.push_back(static_cast<uint32_t>(column));
    lanes_.push_back(bit);
  }
}

void FeatureBlocks::multiply(const double* weights, double* values) const {
  value_.empty() ? multiply<false>(weights, values) : multiply<true>(weights, values);
}

template <bool kWeighted>
void FeatureBlocks::multiply(const double* weights, double* values) const {
  namespace simd = Eigen::internal;
  using Packet = simd::packet_traits<double>::type;
  constexpr int kWidth = simd::packet_traits<double>::size, kPackets = kLanes / kWidth;
  // Several sums, so that each multiply-add need not wait for the last.
  constexpr int kSums = kPackets > 2 ? 2 : 4;
  for (size_t block = 0; block + 1 < starts_.size(); ++block, values += kLanes) {
    Packet sums[kSums][kPackets];
    for (auto& sum : sums) {
      for (Packet& packet : sum) packet = simd::pset1<Packet>(0);
    }
    const auto add = [&](auto& sum, int64_t entry) {
      const double weight = weights[column_[entry]];
      const Packet term = simd::pset1<Packet>(kWeighted ? weight * value_[entry] : weight);
      const double* mask = kLaneMasks[lanes_[entry]].data();
      for (int j = 0; j < kPackets; ++j) {
        sum[j] = simd::pmadd(term, simd::pload<Packet>(mask + j * kWidth), sum[j]);
      }
    };
    int64_t entry = starts_[block];
    const int64_t end = starts_[block + 1];
    for (; entry + kSums <= end; entry += kSums) {
      for (int i = 0; i < kSums; ++i) add(sums[i], entry + i);
    }
    for (; entry < end; ++entry) add(sums[0], entry);
    for (int j = 0; j < kPackets; ++j) {
      for (int i = 1; i < kSums; ++i) sums[0][j] = simd::padd(sums[0][j], sums[i][j]);
      simd::pstoreu(values + j * kWidth, sums[0][j]);
    }
  }
}

void FeatureBlocks::add_transposed(const double* amounts, double* __restrict sum) const {
  const uint32_t* column = column_.data();
  const uint8_t* lanes = lanes_.data();
  for (size_t block = 0; block + 1 < starts_.size(); ++block, amounts += kLanes) {
    // The total of every subset of the eight amounts, as in the method of the Four Russians.
    alignas(64) double totals[1 << kLanes];
    // The first few are written as vectors, since reading a vector of fresh scalar stores stalls.
    using Eight = Eigen::Array<double, 8, 1>;
    Eight::Map(totals) = amounts[0] * Eight::Map(kLaneMasks[0b10101010].data()) +
                         amounts[1] * Eight::Map(kLaneMasks[0b11001100].data()) +
                         amounts[2] * Eight::Map(kLaneMasks[0b11110000].data());
#pragma GCC unroll 8
    for (int lane = 3; lane < kLanes; ++lane) {
      const double amount = amounts[lane];
      for (int set = 0; set < 1 << lane; ++set) totals[(1 << lane) + set] = totals[set] + amount;
    }

    const int64_t first = starts_[block], end = starts_[block + 1];
    if (value_.empty()) {
#pragma GCC unroll 4
      for (int64_t at = first; at < end; ++at) sum[column[at]] += totals[lanes[at]];
    } else {
      for (int64_t at = first; at < end; ++at) sum[column[at]] += value_[at] * totals[lanes[at]];
    }
  }
}

}  // namespace fastvfa
