// GTD2(λ), TDC(λ) and Greedy-GQ(λ) (Maei 2011), and TDRC (Ghiassian and others 2020):
//
//   h += β(δz − (h·x)x − κh)
//   w += α(δz − γ(1 − λ)(h·z)x′), where GTD2 has (h·x)x in place of δz
//
// The terms h·z and κh involve every weight. To touch only the active features, h·z and z·z are
// updated recursively, and the shrinkage of h is kept as one scalar factor.
#include "fastvfa/rules/rules.hpp"
#include "rules/linear_rule.hpp"

namespace fastvfa {
namespace {

template <class Store>
class GradientTd final : public LinearRule<Store>, public SecondaryWeights {
 public:
  static constexpr bool kLearnsAtOnce = true;

  GradientTd(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
             const GradientOptions& gradient)
      : LinearRule<Store>(std::move(features), n_actions, options), options_(gradient), h_(*this) {
    if (gradient.beta) gradient.beta->checked(kLargestNumber, "beta");
    require_between(gradient.regularization, 0, kLargestNumber, "regularization");
  }

  void prefetch(const FeatureVector& x) const override {
    this->store_.prefetch(x);
    h_.prefetch(x);
  }

  double learn(const Transition& e) override {
    Store& w = this->store_;
    const double lam = this->lam_, decay = this->decay_for(e);
    const bool traced = lam > 0, tdc = options_.kind == GradientOptions::Kind::tdc;
    w.decay(decay);
    h_.decay(decay);
    const double usual = this->step_size(e, decay), alpha = share_ * usual;
    const double beta = options_.beta ? options_.beta->at(e.step) : usual;
    // A relative step size shrinks as the features grow, so κ is scaled by their mean square to
    // keep the regularisation equally strong.
    const bool sized = this->step_sizer_.is_relative() && !this->features()->traits().unit;
    const double unit = sized ? this->step_sizer_.mean_norm() / std::max(e.x.count, 1) : 1;
    const double kappa = share_ < 1 ? 0 : options_.regularization;
    const double shrink = 1 - std::min(beta * kappa * unit, 1.0);

    const auto [scaled, earlier] = h_.products(e.x, e.action);
    const double hx = this->guard_.checked(factor_ * scaled, e), hz = decay * hz_ + e.rho * hx;
    const double value =
        traced && tdc ? w.add_trace(e.x, e.action, e.rho) : w.products(e.x, e.action).weights;
    const double error = this->guard_.checked(this->target_of(e) - value, e);

    if (std::abs(error) > kAlarmingError * this->guard_.scale()) [[unlikely]] {
      slow_down(std::abs(error) / (kAlarmingError * this->guard_.scale()), e);
    }

    if (traced && tdc) {
      w.step(alpha * error);
    } else {
      w.add_weights(e.x, e.action, alpha * (tdc ? e.rho * error : hx));
    }
    if (e.discount != 0 && lam < 1) {
      w.add_weights(*e.next_x, e.next_greedy_action, -alpha * e.discount * (1 - lam) * hz);
    }

    shrink_secondary(shrink);
    if (traced) {
      h_.add_trace(e.x, e.action, e.rho);
      const double zx = h_.products(e.x, e.action).trace;
      zz_ = decay * decay * zz_ + e.rho * (earlier + zx);
      check_trace(zz_);
      hz_ = shrink * hz + beta * (error * zz_ - hx * zx);
      h_.step(beta * error / factor_);
    }
    h_.add_weights(e.x, e.action, beta * ((traced ? 0 : e.rho * error) - hx) / factor_);
    this->decay_ = e.discount * lam;
    return error;
  }

  double last_alpha() const { return share_ * LinearRule<Store>::last_alpha(); }
  double step_size_at(int64_t step) const override {
    return share_ * LinearRule<Store>::step_size_at(step);
  }

  void end_episode() override {
    LinearRule<Store>::end_episode();
    h_.decay(0);
    hz_ = zz_ = 0;
  }

  std::any take_episode() override {
    return Episode{LinearRule<Store>::take_episode(), h_.take_trace(), zz_};
  }

  void put_episode(std::any& any) override {
    auto& episode = std::any_cast<Episode&>(any);
    LinearRule<Store>::put_episode(episode.primary);
    hz_ = factor_ * h_.put_trace(episode.trace);
    zz_ = episode.zz;
  }

  void serialize_episode(Archive& archive, std::any& any) override {
    auto& episode = Rule::episode_in<Episode>(archive, any);
    LinearRule<Store>::serialize_episode(archive, episode.primary);
    archive.within("secondary.", [&] { h_.serialize_trace(archive, episode.trace); });
    archive.scalar("secondary.zz", episode.zz);
  }

  void reset() override {
    if (this->guard_.has_seen_values()) h_.reset();
    factor_ = share_ = 1;
    end_episode();
    LinearRule<Store>::reset();
  }

  void get_secondary(std::span<double> out) const override {
    h_.get_weights(out);
    for (double& weight : out) weight *= factor_;
  }

  void set_secondary(std::span<const double> weights) override {
    end_episode();
    h_.set_weights(weights);
    factor_ = 1;
    this->guard_.observe_assigned(weights);
  }

  void serialize(Archive& archive) override {
    LinearRule<Store>::serialize(archive);
    archive.within("secondary.", [&] { h_.serialize(archive); });
    archive.scalar("secondary.factor", factor_);
    archive.scalar("secondary.hz", hz_);
    archive.scalar("secondary.zz", zz_);
    archive.scalar("secondary.share", share_);
    Archive::check(share_ > 0 && share_ <= 1, "secondary.share");
    Archive::check(factor_ >= kLeastFactor && factor_ <= 1, "secondary.factor");
  }

 private:
  static constexpr double kLeastFactor = 1e-120;
  static constexpr double kAlarmingError = 200;  // times the largest reward or assigned value

  struct Episode {
    std::any primary;
    typename Store::Trace trace;
    double zz;
  };

  // Convergence is proved only if w moves much more slowly than h, and κ is small, but that is
  // needlessly slow for most problems. So the default step sizes start equal. An alarming error
  // ends the regularisation, and α falls to a quarter each time that the error doubles. An
  // episode's last transition is no sign, since its error may be a whole value.
  [[gnu::noinline]] void slow_down(double alarm, const Transition& e) {
    const bool is_default = !options_.beta && this->step_sizer_.is_relative();
    if (is_default && e.discount != 0 && alarm * alarm * share_ > 1) share_ /= 4;
  }

  void shrink_secondary(double shrink) {
    factor_ *= shrink;
    if (factor_ < kLeastFactor) h_.scale_weights(std::exchange(factor_, 1));
  }

  GradientOptions options_;
  Store h_;  // holds h / factor_
  double factor_ = 1, hz_ = 0, zz_ = 0;
  double share_ = 1;  // of the default α
};

}  // namespace

RulePtr gradient_td(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                    const GradientOptions& gradient) {
  return on_store<GradientTd>(std::move(features), n_actions, options, gradient);
}

}  // namespace fastvfa
