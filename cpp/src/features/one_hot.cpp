// Table lookup.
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
  }

  void check(const Observation& obs) const override { index_of(obs); }

  int write(const Observation& obs, int32_t* indices, double*) const override {
    *indices = index_of(obs);
    return 1;
  }

 private:
  int32_t index_of(const Observation& obs) const {
    double index = 0;
    for (size_t d = 0; d < counts_.size(); ++d) {
      const double offset = obs.values[d] - start_[d];
      require(offset >= 0 && offset < counts_[d] && offset == static_cast<int32_t>(offset),
              "dimension ", d, " of the observation is ", obs.values[d],
              "; expected an integer from ", start_[d], " to ", start_[d] + counts_[d] - 1);
      index = index * counts_[d] + offset;
    }
    return static_cast<int32_t>(index);
  }

  std::vector<double> counts_, start_;
};

}  // namespace

FeaturesPtr one_hot(const std::vector<int64_t>& shape, const std::vector<int64_t>& counts,
                    const std::vector<int64_t>& start) {
  return std::make_shared<OneHot>(shape, counts, start);
}

}  // namespace fastvfa
