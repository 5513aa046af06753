// The TD step, written once for every trace, target and store.
#include "fastvfa/td/td.hpp"

#include <algorithm>

#include "td/dense_store.hpp"
#include "td/sparse_store.hpp"

namespace fastvfa {
namespace {

// A TD error this many times the largest reward or assigned value is divergence.
constexpr double kDivergence = 1e8;

// An accumulating trace may pile up this many visits before a relative step size shrinks.
constexpr double kSafeVisits = 10;

template <class Store>
class Td final : public TdEstimator {
 public:
  Td(FeaturesPtr features, int64_t n_actions, const TdOptions& options)
      : TdEstimator(std::move(features), n_actions), options_(options), store_(*this) {
    require_between(options.lam, 0, 1, "lam");
    set_alpha(options.alpha);
  }

  void set_alpha(const StepSize& alpha) override {
    alpha.schedule.checked(kLargestNumber, "alpha");
    options_.alpha = alpha;
  }

  Target target() const override { return options_.target; }
  bool multi_step() const override { return options_.lam > 0; }
  void values(const FeatureVector& x, double* out) override { store_.values(x, out); }
  void prefetch(const FeatureVector& x) const override { store_.prefetch(x); }

  double learn(const Experience& e) override {
    // A step is linear in its target, so a late correction gives what the right target would have.
    if (e.revision != 0) store_.step(state_.last_step * e.revision);

    const bool cut = options_.target == Target::greatest && !e.was_greedy;
    const double decay = cut ? 0 : state_.decay * e.rho;
    store_.decay(decay);
    const double alpha = step_size(e, decay);
    const double target = e.reward + e.discount * e.next_value;
    double error;

    if (options_.lam == 0 && !e.may_be_revised) {
      error = checked(target - store_.products(e.x, e.action).weights, e);
      store_.add_weights(e.x, e.action, alpha * e.rho * error);
    } else if (options_.trace == Trace::dutch) {
      // α lives inside this trace, which keeps it exact under a schedule.
      const auto [value, overlap] = store_.products(e.x, e.action);
      const double rate = alpha * e.rho, shift = decay == 0 ? 0 : value - e.prior_value;
      error = checked(target - value, e);
      check_trace(std::abs(rate * (1 - overlap)));
      store_.add_trace(e.x, e.action, rate * (1 - overlap));
      store_.add_weights(e.x, e.action, -rate * shift);
      store_.step(error + shift);
      state_.last_step = 1;
    } else {
      const double value = options_.trace == Trace::replacing
                               ? store_.replace_trace(e.x, e.action, e.rho)
                               : store_.add_trace(e.x, e.action, e.rho);
      error = checked(target - value, e);
      store_.step(alpha * error);
      state_.last_step = alpha;
    }
    state_.decay = e.discount * options_.lam;
    return error;
  }

  void end_episode() override {
    store_.decay(0);
    state_.decay = 0;
  }

  void reset() override {
    store_.reset();
    state_ = {};
  }

  void get_weights(std::span<double> out) override { store_.get_weights(out); }

  void set_weights(std::span<const double> weights) override {
    store_.set_weights(weights);
    state_.decay = 0;
    state_.largest_assigned = Eigen::ArrayXd::Map(weights.data(), weights.size()).abs().maxCoeff();
  }

  void serialize(Archive& archive) override {
    store_.serialize(archive);
    archive.scalar("td.decay", state_.decay);
    archive.scalar("td.last_step", state_.last_step);
    archive.scalar("td.visits", state_.visits);
    archive.scalar("td.reach", state_.reach);
    archive.scalar("td.largest_value", state_.largest_value);
    archive.scalar("td.largest_assigned", state_.largest_assigned);
  }

 private:
  double step_size(const Experience& e, double decay) {
    const double scheduled = options_.alpha.schedule.at(e.step);
    if (!options_.alpha.relative) return scheduled;
    // `reach` bounds how far a unit step has ever moved a prediction. It only grows, so the step
    // size settles and does not bias the fixed point.
    state_.visits = options_.trace == Trace::accumulating ? decay * state_.visits + e.rho : e.rho;
    const double pile = std::max({1.0, e.rho, state_.visits * (1 / kSafeVisits)});
    state_.reach = std::max(state_.reach, pile * store_.squared_norm(e.x, e.action));
    return scheduled / state_.reach;
  }

  double checked(double error, const Experience& e) {
    state_.largest_value = std::max(state_.largest_value, std::abs(e.reward));
    if (!(std::abs(error) <= kDivergence * state_.largest_value)) [[unlikely]] {
      check_against_assigned(error, e);
    }
    return error;
  }

  // What assigned weights are worth depends on the features that meet them.
  [[gnu::noinline]] void check_against_assigned(double error, const Experience& e) {
    const double size = std::sqrt(std::max(store_.squared_norm(e.x, e.action), 1.0));
    state_.largest_value = std::max(state_.largest_value, state_.largest_assigned * size);
    if (std::abs(error) <= kDivergence * state_.largest_value) return;
    throw DivergenceError(message(
        "learning diverged at step ", e.step, ": the TD error is ", error,
        ", while no reward or assigned value passes ", state_.largest_value,
        ". The likely cause is a step size too large for these features, or off-policy updates; "
        "lower alpha or lam, or learn on-policy"));
  }

  struct State {
    double decay = 0;      // γλ of the last row, applied when the next one arrives
    double last_step = 0;  // what a unit of the last TD error moved the weights by, along z
    double visits = 0, reach = 1e-80;
    double largest_value = 0, largest_assigned = 0;
  };

  TdOptions options_;
  Store store_;
  State state_;
};

}  // namespace

std::shared_ptr<TdEstimator> td_estimator(FeaturesPtr features, int64_t n_actions,
                                          const TdOptions& options) {
  if (features->traits().layout == Layout::dense) {
    return std::make_shared<Td<DenseStore>>(std::move(features), n_actions, options);
  }
  return std::make_shared<Td<SparseStore>>(std::move(features), n_actions, options);
}

}  // namespace fastvfa
