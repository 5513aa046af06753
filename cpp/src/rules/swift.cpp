// SwiftTD (Javed, Sharifnassab and Sutton 2024) and Swift-Sarsa (Javed and Sutton 2025). This is
// true online TD(λ) with a step size for each weight, adapted by meta-gradient descent, and a bound
// on how far one step may move a value. h is the derivative of a weight with respect to its log
// step size. p and z̄ are the auxiliary traces that the meta-gradient needs.
#include <array>
#include <numeric>
#include <utility>

#include "base/exponential.hpp"
#include "fastvfa/base/running_magnitude.hpp"
#include "fastvfa/rules/rules.hpp"
#include "rules/centered.hpp"
#include "rules/divergence_guard.hpp"
#include "rules/steady_features.hpp"
#include "stores/store.hpp"
#include "stores/swift_store.hpp"

namespace fastvfa {
namespace {

class Swift final : public Rule, public PerWeightStepSizes, SwiftFields {
  using Lanes = Eigen::Array<double, SwiftStore::kLanes, 1>;

 public:
  Swift(FeaturesPtr features, int64_t n_actions, const SwiftOptions& options)
      : Rule(std::move(features), n_actions),
        options_(options),
        store_(n_weights()),
        guard_(*this) {
    require_between(options.lam, 0, 1, "lam");
    require_between(options.meta_step.value_or(0), 0, kLargestNumber, "meta_step");
    require_between(options.bound, 1e-100, kLargestNumber, "bound");
    require_between(options.decay, 1e-10, 1, "decay");
    require_between(options.cutoff, 0, 1, "cutoff");
    require_between(options.min_alpha, 1e-100, options.bound, "min_alpha");
    if (options.alpha) require_between(*options.alpha, options.min_alpha, kLargestNumber, "alpha");
    traits_.target = Target::sampled;
    traits_.multi_step = traits_.has_trace = traits_.true_online = options.lam > 0;
    traits_.thread_safe_values = traits_.has_td_errors = true;
    traits_.lam = options.lam;
  }

  void values(const FeatureVector& x, double* out) override {
    for (int action = 0; action < n_actions(); ++action) {
      double sum = 0;
      for_each(x, action,
               [&](int32_t place, double value) { sum += value * store_.weight(place); });
      out[action] = sum;
    }
  }

  void prefetch(const FeatureVector& x) const override {
    for_each(x, 0, [&](int32_t place, double) { store_.prefetch(place); });
  }

  double learn(const Transition& e) override {
    const bool fresh = decay_ * e.trace_ratio == 0;
    decay_traces(decay_ * e.trace_ratio);
    const auto [value, overlap, rate, norm] = gather(e);
    const double error = guard_.checked(
        level().centered(e.reward, e.discount) + e.discount * e.next_value - value, e);
    const double shift = fresh ? 0 : value - e.prior_value;
    check_trace(std::abs(overlap));
    // Importance ratios also inflate the older part of the trace, so the bound allows for the
    // largest recent inflation.
    visits_ = decay_ * visits_ + 1;
    weighted_visits_ = e.trace_ratio * decay_ * weighted_visits_ + e.rho;
    trace_inflation_ = std::max({kPeakMemory * trace_inflation_, weighted_visits_ / visits_, 1.0});
    squared_error_magnitude_.observe(error * error);
    add_to_traces(e.rho, overlap, trace_inflation_ * rate, shift);
    decay_ = e.discount * options_.lam;
    last_rate_ = std::min(rate, options_.bound / trace_inflation_);
    last_norm_ = norm;
    // The step sizes are not linear in the TD error, so their update waits for any revision.
    pending_error_ = e.may_be_revised ? error : 0;
    step<true>(error + shift, error - pending_error_);
    for (const Active& active : active_) store_.entry(active.slot)[kH] += active.h_change;
    return error;
  }

  // The one step size that would move the state's value as far as its weights' own do.
  double step_size_at(int64_t) const override { return last_rate_ / last_norm_; }

  void revise(double correction) override {
    step<false>(correction, std::exchange(pending_error_, 0) + correction);
  }

  void end_episode() override {
    if (pending_error_ != 0) revise(0);
    decay_ = 0;
    decay_traces(0);
  }

  std::any take_episode() override {
    Episode episode{{}, decay_, scale_};
    episode.traces.reserve(store_.size());
    for (int slot = 0; slot < store_.size(); ++slot) {
      auto& [place, numbers] = episode.traces.emplace_back();
      place = store_.place(slot);
      for (int field = kOldH; field < kFields; ++field)
        numbers[field - kOldH] = store_.entry(slot)[field];
    }
    end_episode();
    return episode;
  }

  void put_episode(std::any& any) override {
    const auto& episode = std::any_cast<Episode&>(any);
    for (const auto& [place, numbers] : episode.traces) {
      const auto entry = store_.entry(store_.slot_of(place, initial_alpha_));
      for (int field = kOldH; field < kFields; ++field) entry[field] = numbers[field - kOldH];
    }
    decay_ = episode.decay;
    scale_ = episode.scale;
    fading_.resize(store_.blocks().size());
    std::iota(fading_.begin(), fading_.end(), 0);
  }

  void serialize_episode(Archive& archive, std::any& any) override {
    auto& episode = episode_in<Episode>(archive, any);
    auto& traces = episode.traces;
    std::vector<int32_t> places;
    for (const auto& trace : traces) places.push_back(trace.first);
    archive.growing("places", places);
    traces.resize(places.size());
    for (size_t at = 0; at < places.size(); ++at) {
      Archive::check(static_cast<size_t>(traces[at].first = places[at]) < n_weights(), "places");
    }
    constexpr size_t kWidth = kFields - kOldH;
    archive.scattered("traces", traces.size() * kWidth, [&](size_t at) -> double& {
      return traces[at / kWidth].second[at % kWidth];
    });
    archive.scalar("decay", episode.decay);
    archive.scalar("scale", episode.scale);
    Archive::check(episode.scale > 0, "scale");
  }

  void reset() override {
    end_episode();
    if (initial_alpha_ > 0 || guard_.has_seen_values()) store_.reset();
    guard_.reset();
    squared_error_magnitude_ = RunningMagnitude();
    steady_ = {};
    initial_alpha_ = 0;
    unit_ = trace_inflation_ = 1;
  }

  void get_weights(std::span<double> out) override {
    for (size_t at = 0; at < out.size(); ++at) out[at] = store_.weight(at);
  }

  void add_to_weights(std::span<const double> direction, std::span<const double> amounts) override {
    for (size_t at = 0; at < n_weights(); ++at) {
      store_.add_to_weight(at, amounts[0] * direction[at / columns()]);
    }
  }

  void get_step_sizes(std::span<double> out) const override {
    const double first =
        options_.alpha.value_or(initial_alpha_ > 0 ? initial_alpha_ : options_.bound / 2);
    for (size_t at = 0; at < out.size(); ++at)
      out[at] = store_.alpha(at) > 0 ? store_.alpha(at) : first;
  }

  void set_weights(std::span<const double> weights) override {
    end_episode();
    store_.set_weights(weights);
    guard_.observe_assigned(weights);
  }

  void serialize(Archive& archive) override {
    store_.serialize(archive);
    guard_.serialize(archive);
    archive.scalar("td.decay", decay_);
    archive.scalar("swift.scale", scale_);
    archive.scalar("swift.first_alpha", initial_alpha_);
    archive.scalar("swift.owed_error", pending_error_);
    archive.scalar("swift.unit", unit_);
    archive.scalar("swift.visits", visits_);
    archive.scalar("swift.weighted_visits", weighted_visits_);
    archive.scalar("swift.swelling", trace_inflation_);
    squared_error_magnitude_.serialize(archive, "swift.error");
    steady_.serialize(archive, n_weights());
    archive.growing("swift.fading", fading_);
    Archive::check(
        scale_ > 0 && std::ranges::is_sorted(fading_) &&
            (fading_.empty() || (fading_[0] >= 0 && fading_.back() < std::ssize(store_.blocks()))),
        "swift.fading");
  }

 private:
  // The default meta step size, relative to the mean squared TD error, and the most that one such
  // step may change ln α. If it did not fall, noise would walk the step sizes to their limits.
  static constexpr Schedule kMetaStep{1e-3, 1e-5, 50'000, Schedule::Shape::harmonic};
  static constexpr double kMetaDelay = 1000, kLargestExponent = 0.1;
  // The most that a steady feature's step size may be, as a share of the initial one.
  static constexpr Schedule kSteadyShare{1, 0.1, 1000, Schedule::Shape::harmonic};

  struct Active {
    int slot;
    double x, boost, h_change;
  };

  struct Episode {
    std::vector<std::pair<int32_t, std::array<double, kFields - kOldH>>> traces;
    double decay, scale;
  };

  struct Sums {
    double value, overlap, rate, norm;  // w·x, z·x, Σαx² and Σx²
  };

  // Calls `visit(index of the weight, value of the feature)`.
  template <class Visit>
  [[gnu::always_inline]] void for_each(const FeatureVector& x, int action, Visit visit) const {
    const int width = columns(), n = features()->n_features();
    if (x.layout == Layout::binary) {
      for (int i = 0; i < x.count; ++i) visit(x.indices[i] * width + action, 1.0);
    } else if (width < n_actions()) {
      for (int i = 0; i < n; ++i) visit(i, x.values[action * n + i]);
    } else {
      for (int i = 0; i < x.count; ++i) visit(x.index(i) * width + action, x.values[i]);
    }
  }

  void decay_traces(double decay) {
    scale_ *= decay;
    if (scale_ == 0) store_.retire_all();
    // Retiring moves the last entry into the freed slot. Going backwards, that entry has already
    // been checked.
    for (; !fading_.empty(); fading_.pop_back()) {
      const int first = fading_.back() * SwiftStore::kLanes;
      for (int slot = std::min(first + SwiftStore::kLanes, store_.size()); slot-- > first;) {
        const auto entry = store_.entry(slot);
        if (std::abs(entry[kZ]) * scale_ <= entry[kNegligible]) store_.retire(slot);
      }
    }
    if (scale_ > 1e-30 && scale_ < 1e30) return;
    for (auto& block : store_.blocks()) {
      for (const auto trace : {kZ, kP, kBarZ}) block[trace] *= scale_;
    }
    scale_ = 1;
  }

  // The entry of `active_` for this slot, or null if it has none.
  Active* active_in(size_t slot) {
    const size_t at = slot < listed_at_.size() ? listed_at_[slot] : active_.size();
    return at < active_.size() && active_[at].slot == int(slot) ? &active_[at] : nullptr;
  }

  // Lists in `active_` the weights that the transition touches, merging repeated indices.
  Sums gather(const Transition& e) {
    if (initial_alpha_ == 0) choose_initial_alpha(e);
    active_.clear();
    const bool boosted = e.x.layout != Layout::binary && !boosts().empty();
    for_each(e.x, e.action, [&](int32_t place, double x) {
      if (x == 0) return;
      const size_t slot = store_.slot_of(place, initial_alpha_);
      if (slot >= listed_at_.size()) listed_at_.resize(2 * slot + 1);
      if (Active* earlier = active_in(slot)) return void(earlier->x += x);
      listed_at_[slot] = active_.size();
      active_.push_back({int(slot), x, boosted ? boosts()[place / columns()] : 1, 0});
    });
    if (!steady_.places().empty()) slow_steady_features(e.step);
    Sums sums{};
    for (const auto& [slot, x, boost, _] : active_) {
      const auto entry = store_.entry(slot);
      sums.value += entry[kWeight] * x;
      sums.overlap += entry[kZ] * x;
      sums.rate += entry[kAlpha] * boost * x * x;
      sums.norm += boost * x * x;
    }
    sums.overlap *= scale_;
    return sums;
  }

  // The default initial step size is bound / (2x·x), for the first x that is not zero.
  void choose_initial_alpha(const Transition& e) {
    double norm = 0, active = 0;
    for_each(e.x, e.action, [&](int32_t, double x) {
      norm += x * x;
      active += x != 0;
    });
    const bool unit = features()->traits().unit;
    norm = std::max(norm, unit ? 1 : 1e-80);
    if (!options_.alpha && !unit && active > 0) unit_ = norm / active;
    initial_alpha_ = options_.alpha.value_or(active > 0 ? options_.bound / 2 / norm : 0);
    if (options_.alpha || options_.meta_step || n_actions() > 1) return;
    for_each(e.x, e.action, [&](int32_t place, double x) { steady_.add(place, x); });
  }

  // A bias lowers the TD errors by following any that last a few steps. So its step size would rise
  // to the bound, and the other weights' would die out, while the horizon magnifies its noise. Once
  // the level is following the mean error, a feature that has barely changed gets smaller steps.
  void slow_steady_features(int64_t step) {
    steady_.observe([&](int32_t place) {
      const Active* active = active_in(store_.live_slot(place));
      return active ? active->x : 0;
    });
    if (level().value + level().moved == 0) return;
    for (const int32_t place : steady_.places()) {
      double& alpha = store_.entry(store_.live_slot(place))[kAlpha];
      alpha = std::min(alpha, initial_alpha_ * kSteadyShare.at(step));
    }
  }

  void add_to_traces(double rho, double overlap, double rate, double shift) {
    const bool overshoots = rate > options_.bound;
    // By default, one outlier does not wipe out its weight's step size.
    const double most_decays = options_.alpha ? kLargestNumber : 100;
    const double damping = rho * (overshoots ? options_.bound / rate : 1), unit = 1 / scale_;
    for (auto& [slot, x, boost, h_change] : active_) {
      const auto e = store_.entry(slot);
      const double increment = damping * e[kAlpha] * boost * x;
      if (overshoots) {
        e[kH] = e[kOldH] = e[kBarZ] = 0;
        const double square = boost * x * x;
        const double decay = square == unit_
                                 ? options_.decay
                                 : std::pow(options_.decay, std::min(square / unit_, most_decays));
        e[kAlpha] = std::max(e[kAlpha] * decay, options_.min_alpha / unit_);
      }
      e[kZ] += unit * increment * (1 - overlap);
      e[kP] += unit * rho * x * e[kOldH];
      e[kBarZ] += unit * increment * (1 - overlap - x * scale_ * e[kBarZ]);
      e[kNegligible] = std::max(options_.cutoff * std::abs(increment), 1e-200);
      e[kWeight] -= increment * shift;
      h_change =
          -x * (e[kOldH] * (scale_ * e[kZ] - increment) + e[kH] * increment) - increment * shift;
    }
  }

  [[gnu::noinline]] static Lanes exp_of(Lanes exponent) { return exponent.exp(); }

  // Moves the weights by `amount`·z, and takes a meta-gradient step on the step sizes for `error`.
  template <bool kNewTransition>
  void step(double amount, double error) {
    const double meta_step = options_.meta_step.value_or(
        kMetaStep.after(std::max(squared_error_magnitude_.count() - kMetaDelay, 0.0)) /
        squared_error_magnitude_.get());
    const double limit = options_.meta_step ? kLargestNumber : kLargestExponent;
    const double along = amount * scale_, meta = meta_step / unit_ * error * scale_;
    const double next_scale = scale_ * decay_, least = options_.min_alpha / unit_,
                 most = options_.bound / unit_;
    const std::span blocks = store_.blocks();
    if (kNewTransition) fading_.resize(blocks.size());
    size_t n_fading = 0;
    for (size_t at = 0; at < blocks.size(); ++at) {
      SwiftStore::Block& b = blocks[at];
      b[kWeight] += along * b[kZ];
      if (kNewTransition) b[kOldH] = b[kH];
      b[kH] += along * b[kBarZ];
      const Lanes exponent = (meta * b[kP] / b[kAlpha]).min(limit).max(-limit);
      const bool is_small = limit <= kLargestExponent || size_of(exponent) <= kLargestExponent;
      const Lanes growth = is_small ? Lanes(exponent.unaryExpr(ExpOfSmall())) : exp_of(exponent);
      b[kAlpha] = (b[kAlpha] * growth).min(most).max(least);
      if (!kNewTransition) continue;
      fading_[n_fading] = static_cast<int32_t>(at);
      n_fading += (b[kZ].abs() * next_scale - b[kNegligible]).minCoeff() <= 0;
    }
    if (kNewTransition) fading_.resize(n_fading);
  }

  SwiftOptions options_;
  SwiftStore store_;
  DivergenceGuard guard_;
  double decay_ = 0, scale_ = 1, initial_alpha_ = 0, pending_error_ = 0;
  double unit_ = 1;  // x² of a typical active feature, from the first transition
  double last_rate_ = 0, last_norm_ = 0;
  double visits_ = 0, weighted_visits_ = 0, trace_inflation_ = 1;
  RunningMagnitude squared_error_magnitude_;
  std::vector<int32_t> fading_;  // blocks with a trace that the next decay makes negligible
  std::vector<Active> active_;
  SteadyFeatures steady_;
  std::vector<size_t> listed_at_;  // where each slot was last put in `active_`
};

}  // namespace

RulePtr swift_td(FeaturesPtr features, int64_t n_actions, const SwiftOptions& options) {
  return on_centered_features(std::make_shared<Swift>(std::move(features), n_actions, options));
}

}  // namespace fastvfa
