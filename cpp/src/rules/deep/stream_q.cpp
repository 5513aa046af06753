#include "fastvfa/rules/stream_q.hpp"

#include "rules/deep/traced_network.hpp"

namespace fastvfa {
namespace {

class StreamQ final : public TracedNetwork {
 public:
  StreamQ(const NetworkInput& input, const Branches& branches, const NetworkOptions& network,
          const TdOptions& options, double averaging)
      : TracedNetwork(input, branches, network, {options.alpha, options.lam, {}, Target::greatest}),
        learning_rate_(options.alpha.schedule),
        averaging_(averaging),
        average_(parameters_),
        peaks_(layers_.zeros()),
        values_(n_actions()),
        shares_(n_actions()) {
    require_between(averaging, 1, 1e6, "averaging");
    // Setting a trace aside only swaps two arrays, so a stream's transitions need not wait.
    traits_.has_trace = false;
  }

  double learn(const Transition& e) override {
    // The next state was valued under the old normalisation, so this one is too.
    online_values(e.x, values_.data());
    const float unit = layers_.normalizer().output();
    guard_.observe_reward(unit);
    const double error =
        guard_.checked(target_of(e) - branches().mean(values_.data(), e.entries()), e);
    std::ranges::fill(shares_, 0.0f);
    for (const int entry : std::span(e.entries(), branches().count())) {
      shares_[entry] = unit / static_cast<float>(branches().count());
    }
    layers_.backward(parameters_, shares_.data(), gradient_);
    observe(e);
    rescale(e);

    // The error holds values in the old unit, and a reward that may be far beyond it.
    const double scale = std::max(std::abs(unit), std::abs(layers_.normalizer().output()));
    if (unit != 0) {
      step(static_cast<float>(decay_for(e)),
           static_cast<float>(std::clamp(error / scale, -kLargestError, kLargestError)),
           static_cast<float>(learning_rate_.at(e.step)));
    }
    decay_ = e.discount * lam_;
    return error;
  }

  void end_episode() override {
    TracedNetwork::end_episode();
    returns_.sum = 0;
  }

  std::any take_episode() override {
    Episode episode{std::move(trace_), decay_, returns_.sum};
    trace_.clear();
    end_episode();
    return episode;
  }

  void put_episode(std::any& any) override {
    auto& episode = std::any_cast<Episode&>(any);
    if (!episode.trace.empty()) trace_ = std::move(episode.trace);
    decay_ = episode.decay;
    returns_.sum = episode.sum;
    in_episode_ = true;
  }

  void serialize_episode(Archive& archive, std::any& any) override {
    auto& episode = episode_in<Episode>(archive, any);
    if (episode.trace.empty()) episode.trace = layers_.zeros();
    layers_.serialize(archive, "trace", episode.trace);
    archive.scalar("decay", episode.decay);
    archive.scalar("sum", episode.sum);
  }

  double step_size_at(int64_t step) const override { return learning_rate_.at(step); }

  void reset() override {
    TracedNetwork::reset();
    start_afresh();
    returns_ = {};
    reward_size_ = RunningMagnitude();
  }

  void set_weights(std::span<const double> weights) override {
    TracedNetwork::set_weights(weights);
    start_afresh();
  }

  void serialize(Archive& archive) override {
    trace_.resize(parameters_.size());
    TracedNetwork::serialize(archive);
    archive.count("averaged", averaged_);
    layers_.serialize(archive, "network.average", average_);
    layers_.serialize(archive, "network.peaks", peaks_);
    reward_size_.serialize(archive, "reward");
    archive.records("returns", std::span(&returns_, 1));
  }

 private:
  static constexpr double kLargestError = 1e6;
  // With no discount, the sum over an endless episode would grow for ever.
  static constexpr double kLargestDiscount = 0.99;
  static constexpr float kPeakDecay = 0.99995f;

  struct Episode {
    Parameters trace;
    double decay, sum;
  };

  // The discounted sum of the episode's rewards so far, and its running statistics.
  struct Returns {
    double sum = 0, count = 0, mean = 0, squares = 0;
  };

  const Parameters& reported() const override { return average_; }

  void start_afresh() {
    average_ = parameters_;
    averaged_ = 0;
    peaks_ = layers_.zeros();
  }

  // z ← γλz + ∇q. Each weight then moves by α·δz over the recent peak of its own |δz|.
  void step(float decay, float error, float alpha) {
    trace_.resize(parameters_.size());
    float *weights = parameters_.data(), *average = average_.data();
    float *trace = trace_.data(), *peaks = peaks_.data();
    const float* gradient = gradient_.data();
    const auto kept = static_cast<float>(1 - averaging_share(averaged_++, averaging_));
    for (size_t at = 0, size = parameters_.size(); at < size; at += kPiece) {
      const Piece z = without_denormals(decay * piece_at(trace + at) + piece_at(gradient + at));
      const Piece change = error * z;
      const Piece peak = (kPeakDecay * piece_at(peaks + at)).max(change.abs()).max(1e-8f);
      piece_at(trace + at) = z;
      piece_at(peaks + at) = peak;
      const Piece moved = piece_at(weights + at) + alpha * change / peak;
      piece_at(weights + at) = moved;
      piece_at(average + at) = without_denormals(moved + kept * (piece_at(average + at) - moved));
    }
  }

  // The network's outputs are in units of the spread of the rewards' discounted sum. Where rewards
  // are rare, that is tiny, so it is kept up to their own size.
  void rescale(const Transition& e) {
    Returns& r = returns_;
    r.sum = std::min(e.discount, kLargestDiscount) * r.sum + e.reward - level().rate;
    const double deviation = r.sum - r.mean;
    r.mean += deviation / ++r.count;
    r.squares += deviation * (r.sum - r.mean);
    reward_size_.observe(e.reward);
    if (reward_size_.count() == 0) return;
    layers_.normalizer().set_output(std::max(std::sqrt(r.squares / r.count), reward_size_.get()));
  }

  Schedule learning_rate_;
  double averaging_;
  int64_t averaged_ = 0;
  Parameters average_, peaks_;
  Returns returns_;
  RunningMagnitude reward_size_;
  std::vector<double> values_;
  std::vector<float> shares_;
};

}  // namespace

RulePtr stream_q(const NetworkInput& input, const Branches& branches, const NetworkOptions& network,
                 const TdOptions& options, double averaging) {
  options.alpha.schedule.checked(1e3, "learning_rate");
  return std::make_shared<StreamQ>(input, branches, network, options, averaging);
}

}  // namespace fastvfa
