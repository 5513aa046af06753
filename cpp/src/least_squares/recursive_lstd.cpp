// Recursive LSTD(λ) (Xu, He and Hu 2002): k = Pz / (1 + dᵀPz), w += k(r − dᵀw), P −= k·dᵀP.
//
// A and b are accumulated too. P is recomputed from them when a denominator vanishes, when a
// feature grows too large for its ridge, and at growing intervals to remove rounding error.
#include "least_squares/delayed_inverse.hpp"
#include "least_squares/equations.hpp"
#include "least_squares/recursive_rate.hpp"

namespace fastvfa {
namespace {

class RecursiveLstd final : public Rule, public SolvedRates {
 public:
  RecursiveLstd(FeaturesPtr features, double lam, Ridge ridge, bool average_reward)
      : Rule(std::move(features), 1),
        shape_(Shape::of(*this)),
        lam_(lam),
        ridge_(ridge),
        average_reward_(average_reward) {
    require_between(lam, 0, 1, "lam");
    if (ridge) require_between(*ridge, 1e-40, kLargestNumber, "ridge");
    Equations::require_room(shape_, 5);
    traits_.multi_step = lam > 0;
    traits_.thread_safe_values = true;
    reset();
  }

  void values(const FeatureVector& x, double* out) override {
    const Terms terms = Terms::of(x);
    *out = terms.dot(weights().data()) + level() * terms.dot(state_->pull.data());
  }

  std::vector<double> solved_rates() const override {
    return state_->rate ? std::vector{state_->rate->rate()} : std::vector<double>{};
  }

  double learn(const Transition& e) override {
    State& s = *state_;
    const Sample sample{Terms::of(e.x), e.discount == 0 ? Terms{} : Terms::of(*e.next_x),
                        e.reward,       e.discount,
                        e.rho,          s.decay != 0};
    const int overlap_before = s.equations.scales().overlap();
    const double level_before = level(), differential_error = s.rate ? s.rate->error(sample) : 0;
    s.equations.add(sample);
    if (s.rate) s.rate->add(sample, s.equations);
    const Sample step = s.rate ? s.rate->anchored(sample) : sample;
    const auto difference = [&](const Vector& v) {
      return step.x.dot(v.data()) - step.discount * step.next.dot(v.data());
    };
    const double error = e.reward - difference(s.weights), pull_error = -difference(s.pull);
    s.has_log |= e.source == Source::log;
    s.stale |= s.rows > 0 && s.equations.scales().overlap() != overlap_before;
    follow_ridge(sample.x);
    if (++s.rows == s.next_refresh) {
      s.next_refresh *= 4;
      s.stale = true;
    }
    if (!s.stale) {
      // The previous gain equals P·z for the previous trace, so z itself is never needed.
      s.gain *= s.decay;
      s.gain += s.inverse.times(sample.x);
      const double overlap = e.rho * difference(s.gain);
      s.gain *= e.rho / (1 + overlap);
      s.stale = !(std::abs(1 + overlap) > 1e-6) || !is_usable(error * s.gain.cwiseAbs().sum());
    }
    if (s.stale) {
      refresh(sample.x);
    } else {
      s.weights += error * s.gain;
      s.pull += pull_error * s.gain;
      if (s.rate) s.rate->update(sample, step, s.inverse.last_product(), s.gain);
      s.inverse.update(s.gain, step);
    }
    if (s.rate && !s.stale) s.rate->solve(s.weights, s.equations.scales());
    s.decay = e.discount * lam_;
    return s.rate ? differential_error : error + level_before * pull_error;
  }

  void end_episode() override { take_episode(); }

  // No trace is kept across a change of stream, only the fact that the episode has begun.
  std::any take_episode() override {
    state_->decay = 0;
    return state_->rate && state_->rate->exchange_in_episode(false);
  }

  void put_episode(std::any& episode) override {
    const bool* begun = std::any_cast<bool>(&episode);
    if (state_->rate) state_->rate->exchange_in_episode(begun && *begun);
  }

  void serialize_episode(Archive& archive, std::any& episode) override {
    archive.flag("begun", episode_in<bool>(archive, episode));
  }

  void reset() override {
    if (!state_ || state_->rows > 0 || state_->stale)
      state_.emplace(shape_, lam_, ridge_, features()->traits().unit, average_reward_);
  }

  void get_weights(std::span<double> out) override {
    Vector::Map(out.data(), out.size()) = weights() + level() * state_->pull;
  }

  // The assigned weights hold until the next transition, which solves for them again.
  void set_weights(std::span<const double> weights) override {
    std::ranges::copy(weights, this->weights().begin());
    state_->pull.setZero();
    state_->stale = true;
  }

  void serialize(Archive& archive) override {
    archive.flag("has_log", state_->has_log);
    if (!archive.leaves_out(state_->has_log)) return state_->serialize(archive);
    // The delayed inverse holds the latest transitions, so it is not saved. The next transition
    // recomputes it from the sums.
    State copy = *state_;
    copy.equations = copy.equations.without_rows(copy.decay != 0);
    copy.inverse = DelayedInverse(shape_);
    copy.gain.setZero();
    if (copy.rate) copy.rate->drop_anchor();
    copy.stale = true;
    copy.serialize(archive);
  }

 private:
  struct State {
    State(const Shape& shape, double lam, Ridge ridge, bool unit, bool average_reward)
        : equations(shape, lam, ridge, unit),
          inverse(shape),
          weights(Vector::Zero(shape.size())),
          gain(weights),
          pull(Vector::Ones(shape.size())),
          ridges(weights),
          next_refresh(8 * shape.size()) {
      if (average_reward) rate.emplace(shape, lam);
    }

    void serialize(Archive& archive) {
      equations.serialize(archive);
      inverse.serialize(archive);
      archive.fixed("weights", span_of(weights));
      archive.fixed("pull", span_of(pull));
      archive.fixed("gain", span_of(gain));
      archive.fixed("ridges", span_of(ridges));
      archive.scalar("decay", decay);
      archive.count("rows", rows);
      archive.bounded("next_refresh", next_refresh, 1, int64_t{1} << 60);
      archive.flag("stale", stale);
      if (rate) rate->serialize(archive);
    }

    Equations equations;
    DelayedInverse inverse;
    Vector weights, gain;
    Vector pull;    // the derivative of the weights with respect to `Scales::level`
    Vector ridges;  // the ridge that `inverse` includes; 0 marks an unseen feature, which has 1
    double decay = 0;
    int64_t rows = 0, next_refresh;
    bool stale = false;  // `inverse` must be recomputed from the sums
    bool has_log = false;
    std::optional<RecursiveRate> rate;  // for the average reward
  };

  // The weights, apart from the pull of the level. Differential values have no level.
  Vector& weights() { return state_->rate ? state_->rate->weights : state_->weights; }
  double level() const { return state_->rate ? 0 : state_->equations.scales().level(); }

  void follow_ridge(const Terms& x) {
    State& s = *state_;
    const Scales& scales = s.equations.scales();
    x.for_each([&](int64_t at, double) {
      if (!scales.seen(at)) return;
      const double wanted = scales.ridge(at);
      if (s.ridges[at] == 0) s.inverse.scale_column(at, 1 / (s.ridges[at] = wanted));
      s.stale |= wanted > 1e4 * s.ridges[at];
    });
  }

  // Recomputes P and the weights from A and b. If A is singular, the weights stay as they are and
  // the next transition tries again. `x` is the latest state.
  void refresh(const Terms& x) {
    State& s = *state_;
    const Scales& scales = s.equations.scales();
    Matrix a = s.equations.a();
    const Vector row_sums = a.rowwise().sum();
    Vector sizes(shape_.size());
    for (int64_t at = 0; at < shape_.size(); ++at) {
      s.ridges[at] = scales.seen(at) ? scales.ridge(at) + scales.floor(a(at, at)) : 0;
      a(at, at) += scales.seen(at) ? s.ridges[at] : 1;
      sizes[at] = scales.size(at);
    }
    if (s.rate) s.rate->anchor(x, a);
    const Factorization factors(std::move(a), sizes);
    if (factors.singular()) return;
    s.weights = factors.solve(s.equations.b());
    s.pull = 1 - factors.solve(row_sums).array();
    s.gain = lam_ > 0 ? factors.solve(s.equations.trace_scale() * s.equations.trace().dense())
                      : Vector::Zero(shape_.size());
    if (s.rate) s.rate->restart(factors);
    s.inverse.assign(factors.inverse());
    s.stale = false;
  }

  Shape shape_;
  double lam_;
  Ridge ridge_;
  bool average_reward_;
  std::optional<State> state_;
};

}  // namespace

RulePtr recursive_lstd(FeaturesPtr features, double lam, Ridge ridge, bool average_reward) {
  return std::make_shared<RecursiveLstd>(std::move(features), lam, ridge, average_reward);
}

}  // namespace fastvfa
