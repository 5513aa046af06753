#include "fastvfa/networks/log_support.hpp"

#include <algorithm>
#include <utility>

namespace fastvfa {
namespace {

// An action is unsupported where its probability is below this share of the likeliest action's.
constexpr float kLeastShare = 0.02f;

}  // namespace

LogSupport::LogSupport(const NetworkInput& input, int n_actions, uint64_t seed)
    : n_actions_(n_actions),
      classifier_(native_q_network(input, n_actions, {.hidden = {32}, .seed = seed}, 10)) {}

std::span<const uint8_t> LogSupport::learn(const std::byte* rows,
                                           std::span<const int32_t> actions) {
  scores_.resize(actions.size() * n_actions_);
  lacking_.resize(scores_.size());
  classifier_->values_to_train(rows, actions.size(), scores_.data());
  // Replace each logit by the gradient of the mean cross-entropy, (softmax − one-hot) / n.
  for (size_t i = 0; i < actions.size(); ++i) {
    const std::span row(&scores_[i * n_actions_], n_actions_);
    const float greatest = std::ranges::max(row);
    float sum = 0;
    for (float& score : row) sum += score = std::exp(std::max(score - greatest, -20.0f));
    for (size_t a = 0; a < n_actions_; ++a) {
      const bool taken = std::cmp_equal(a, actions[i]);
      lacking_[i * n_actions_ + a] = !taken && row[a] < kLeastShare;
      row[a] = (row[a] / sum - taken) / static_cast<float>(actions.size());
    }
  }
  classifier_->descend(scores_.data(), 1e-3, 1);
  return lacking_;
}

void LogSupport::serialize(Archive& archive) {
  archive.within("support.", [&] { classifier_->serialize(archive); });
}

}  // namespace fastvfa
