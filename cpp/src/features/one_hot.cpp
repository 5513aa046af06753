// Table lookup.
#include <algorithm>

#include "features/checks.hpp"

namespace fastvfa {
namespace {

class OneHot final : public Features {
 public:
  OneHot(const std::vector<int64_t>& shape, const std::vector<int64_t>& counts,
         const std::vector<int64_t>& start)
      : counts_(counts.begin(), counts.end()), start_(start.begin(), start.end()) {
    const InputSpec input{InputSpec::Kind::array, shape};
    require(!counts.empty() && counts.size() == input.size() && start.size() == input.size(),
            "n and start must have the same shape, with at least one entry");
    double total = 1;
    for (size_t d = 0; d < counts_.size(); ++d) {
      require_between(counts_[d], 1, kMostFeatures, "n");
      require_between(start_[d], -1e15, 1e15, "start");
      total *= counts_[d];
    }
    traits_ = {.input = input,
               .n_features = checked_count(total, kMostFeatures, "use a hashed TileCoder"),
               .layout = Layout::binary,
               .capacity = 1};
    traits_.constant = {0, n_features()};
  }

  void check(const Observation& obs) const override { index_of(obs); }

  int write(const Observation& obs, int32_t* indices, double*) const override {
    *indices = index_of(obs);
    return 1;
  }

  void check_rows(const Rows& rows) const override {
    FeatureBuffer room;
    encode_rows(rows, room);
  }

  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    const FeatureRows encoded = room_for(rows, 1, room);
    int32_t* indices = room.index_room();
    std::fill_n(indices, rows.count, 0);
    bool whole = true;
    for (size_t d = 0; d < counts_.size(); ++d) {
      // With one dimension, a constant stride lets the compiler vectorise the loop.
      whole &= rows.width == 1 ? add_digits(rows.values, rows.count, 1, d, indices)
                               : add_digits(rows.values + d, rows.count, rows.width, d, indices);
    }
    if (!whole) Features::check_rows(rows);
    return encoded;
  }

 private:
  // Clamps an offset to an integer in [0, count), without a branch and even for NaN. The offset is
  // valid if and only if that leaves it unchanged.
  static int32_t digit_of(double offset, double count) {
    const double floored = offset > 0 ? offset : 0;
    return static_cast<int32_t>(floored < count - 1 ? floored : count - 1);
  }

  int32_t index_of(const Observation& obs) const {
    int32_t index = 0;
    for (size_t d = 0; d < counts_.size(); ++d) {
      if (add_digits(&obs.values[d], 1, 1, d, &index)) continue;
      refuse_dimension(d, obs.values[d], "an integer from ", start_[d], " to ",
                       start_[d] + counts_[d] - 1);
    }
    return index;
  }

  // Appends dimension d to each row's index as a mixed-radix digit. Returns whether all were valid.
  [[gnu::always_inline]] bool add_digits(const double* values, size_t rows, size_t stride, size_t d,
                                         int32_t* __restrict indices) const {
    const double start = start_[d], count = counts_[d];
    int64_t wrong = 0;
    for (size_t at = 0; at < rows; ++at) {
      const double offset = values[at * stride] - start;
      const int32_t digit = digit_of(offset, count);
      wrong += digit != offset;
      indices[at] = indices[at] * static_cast<int32_t>(count) + digit;
    }
    return wrong == 0;
  }

  std::vector<double> counts_, start_;
};

}  // namespace

FeaturesPtr one_hot(const std::vector<int64_t>& shape, const std::vector<int64_t>& counts,
                    const std::vector<int64_t>& start) {
  return std::make_shared<OneHot>(shape, counts, start);
}

}  // namespace fastvfa
