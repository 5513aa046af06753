// The TD step, written once for every trace, target and store.
#include "fastvfa/td/td.hpp"

#include <algorithm>
#include <limits>

#include "td/dense_store.hpp"
#include "td/sparse_store.hpp"

namespace fastvfa {
namespace {

// A state that lingers piles visits into its trace, and one step then moves its value by
// α·visits·‖x‖² times the error. Past 2 that diverges.
constexpr double kLargestOvershoot = 1.5;

constexpr double kNormWindow = 1000;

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
    const bool per_visit = alpha.kind == StepSize::Kind::per_visit;
    const Features::Traits& traits = features()->traits();
    require(
        !per_visit || (traits.layout == Layout::binary && traits.capacity == 1 && traits.distinct),
        "a step size per visit needs table-lookup features");
    // The trace holds a step size per visit, so it does not outlive one.
    if (per_visit != !tallies_.empty()) end_episode();
    tallies_.resize(per_visit ? n_weights() : 0);
    options_.alpha = alpha;
  }

  Target target() const override { return options_.target; }
  bool multi_step() const override { return options_.lam > 0; }
  void values(const FeatureVector& x, double* out) override { store_.values(x, out); }
  void prefetch(const FeatureVector& x) const override { store_.prefetch(x); }

  double learn(const Experience& e) override {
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
      // A step size that belongs to the state travels in its trace.
      const bool own = options_.alpha.kind == StepSize::Kind::per_visit;
      const double amount = own ? alpha * e.rho : e.rho;
      const double value = options_.trace == Trace::replacing
                               ? store_.replace_trace(e.x, e.action, amount)
                               : store_.add_trace(e.x, e.action, amount);
      error = checked(target - value, e);
      state_.last_step = own ? 1 : alpha;
      store_.step(state_.last_step * error);
    }
    if (!tallies_.empty()) count_error(error, e);
    state_.decay = e.discount * options_.lam;
    return error;
  }

  // A step is linear in its target, so a late correction gives what the right target would have.
  void revise(double shortfall) override { store_.step(state_.last_step * shortfall); }

  void end_episode() override {
    store_.decay(0);
    state_.decay = 0;
  }

  void reset() override {
    // A new learner is usually fitted at once, and its weights are already zero.
    if (state_.largest_value > 0 || state_.largest_assigned > 0) store_.reset();
    store_.decay(0);
    state_ = {};
    std::ranges::fill(tallies_, 0);
  }

  void get_weights(std::span<double> out) override { store_.get_weights(out); }

  void set_weights(std::span<const double> weights) override {
    store_.set_weights(weights);
    state_.decay = 0;
    state_.largest_assigned = Eigen::ArrayXd::Map(weights.data(), weights.size()).abs().maxCoeff();
  }

  void serialize(Archive& archive) override {
    store_.serialize(archive);
    archive.fixed("td.tallies", std::span(tallies_));
    Archive::check(std::ranges::all_of(tallies_, [](int32_t count) { return count >= 0; }),
                   "td.tallies");
    archive.scalar("td.decay", state_.decay);
    archive.scalar("td.last_step", state_.last_step);
    archive.scalar("td.visits", state_.visits);
    archive.scalar("td.most_visits", state_.most_visits);
    archive.scalar("td.norms", state_.norms);
    archive.scalar("td.usual_norm", state_.usual_norm);
    archive.scalar("td.recent_norm", state_.recent_norm);
    archive.scalar("td.largest_value", state_.largest_value);
    archive.scalar("td.largest_assigned", state_.largest_assigned);
  }

 private:
  double step_size(const Experience& e, double decay) {
    const auto& [schedule, kind] = options_.alpha;
    if (kind == StepSize::Kind::absolute) return schedule.at(e.step);
    const double scheduled = schedule.at(kind == StepSize::Kind::per_visit ? tally(e) / 2 : e.step);

    // The scale is a slow mean, so that an outlier neither stalls learning nor biases it. The cap
    // looks at the features that are still in the trace.
    const double norm = std::max(store_.squared_norm(e.x, e.action), least_norm_);
    state_.usual_norm += (norm - state_.usual_norm) * (1 / std::min(++state_.norms, kNormWindow));
    state_.recent_norm = std::max(norm, std::min(decay, 1.0) * state_.recent_norm);
    state_.visits = options_.trace == Trace::accumulating ? decay * state_.visits + e.rho : e.rho;
    state_.most_visits = std::max(state_.most_visits, state_.visits);
    return std::min(scheduled / state_.usual_norm,
                    kLargestOvershoot / (state_.most_visits * state_.recent_norm));
  }

  // Twice the number of times that this weight's error has changed sign, plus its last sign.
  int32_t& tally(const Experience& e) { return tallies_[e.x.indices[0] * columns() + e.action]; }

  // Errors of one sign mean that the value is still on its way, so they do not shrink its step
  // (Kesten 1958).
  void count_error(double error, const Experience& e) {
    int32_t& count = tally(e);
    if (error == 0 || (error < 0) == (count & 1) || count > std::numeric_limits<int32_t>::max() - 4)
      return;
    count = (count + 2) ^ 1;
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
    double visits = 0, most_visits = 1;
    double norms = 0, usual_norm = 0, recent_norm = 0;
    double largest_value = 0, largest_assigned = 0;
  };

  TdOptions options_;
  Store store_;
  State state_;
  double least_norm_ = features()->traits().unit ? 1 : 1e-80;
  std::vector<int32_t> tallies_;  // only for a step size per visit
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
