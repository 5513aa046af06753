#include "fastvfa/features/trends.hpp"

namespace fastvfa {

void FeatureTrends::observe(const double* x) {
  if (latest_.empty()) {
    latest_.assign(x, x + n_features_);
    rises_ = falls_ = std::vector<double>(n_features_);
  }
  for (size_t at = 0; at < n_features_; ++at) {
    rises_[at] += x[at] > latest_[at];
    falls_[at] += x[at] < latest_[at];
    latest_[at] = x[at];
  }
}

std::vector<int32_t> FeatureTrends::trending() const {
  constexpr double kLeastChanges = 16;
  std::vector<int32_t> found;
  for (size_t at = 0; at < latest_.size(); ++at) {
    if (rises_[at] * falls_[at] == 0 && rises_[at] + falls_[at] >= kLeastChanges) {
      found.push_back(static_cast<int32_t>(at));
    }
  }
  return found;
}

void FeatureTrends::serialize(Archive& archive) {
  archive.growing("latest", latest_);
  archive.growing("rises", rises_);
  archive.growing("falls", falls_);
  Archive::check((latest_.empty() || latest_.size() == n_features_) &&
                     rises_.size() == latest_.size() && falls_.size() == latest_.size(),
                 "trends.latest");
}

}  // namespace fastvfa
