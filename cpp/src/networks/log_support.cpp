#include "fastvfa/networks/log_support.hpp"

#include <algorithm>
#include <utility>

namespace fastvfa {
namespace {

// An action is unsupported where its probability is below this share of the likeliest action's.
constexpr float kLeastShare = 0.02f;

}  // namespace

LogSupport::LogSupport(const NetworkInput& input, const Branches& branches, uint64_t seed)
    : branches_(branches),
      classifier_(
          native_q_network(input, branches.n_values(), {.hidden = {32}, .seed = seed}, 10)) {}

std::span<const uint8_t> LogSupport::learn(const std::byte* rows, std::span<const int32_t> actions,
                                           size_t stride) {
  const size_t count = actions.size() / stride, width = branches_.n_values();
  scores_.resize(count * width);
  lacking_.resize(scores_.size());
  classifier_->values_to_train(rows, count, scores_.data());
  // Replace each logit by the gradient of the mean cross-entropy, (softmax − one-hot) / n.
  for (size_t i = 0; i < count; ++i) {
    float* row = &scores_[i * width];
    for (int branch = 0; branch < branches_.count(); ++branch) {
      const std::span logits(row + branches_.start(branch), row + branches_.end(branch));
      const float greatest = std::ranges::max(logits);
      float sum = 0;
      for (float& score : logits) sum += score = std::exp(std::max(score - greatest, -20.0f));
      for (int entry = branches_.start(branch); entry < branches_.end(branch); ++entry) {
        const bool taken = entry == actions[i * stride + branch];
        lacking_[i * width + entry] = !taken && row[entry] < kLeastShare;
        row[entry] = (row[entry] / sum - taken) / static_cast<float>(count);
      }
    }
  }
  classifier_->descend(scores_.data(), 1e-3, 1);
  return lacking_;
}

void LogSupport::serialize(Archive& archive) {
  archive.within("support.", [&] { classifier_->serialize(archive); });
}

}  // namespace fastvfa
