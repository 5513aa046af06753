// LSPI (Lagoudakis and Parr 2003) and fitted Q-iteration (Ernst, Geurts and Wehenkel 2005). Both
// bootstrap only from the actions that the data support in the next state.
#include <set>

#include "least_squares/average_reward.hpp"
#include "least_squares/greedy_policy.hpp"
#include "least_squares/iterating.hpp"

namespace fastvfa {
namespace {

// What both methods need for the average reward: where the episodes begin, and the rate.
class BatchControl : public IterativeBatchRule, public SolvedRates {
 public:
  using IterativeBatchRule::IterativeBatchRule;

  std::vector<double> solved_rates() const final {
    return options_.average_reward ? std::vector{solved_rate()} : std::vector<double>{};
  }

  void serialize(Archive& archive) final {
    IterativeBatchRule::serialize(archive);
    if (!options_.average_reward) return;
    serialize_rate(archive);
    std::vector<int64_t> none;
    archive.growing("rate.start_rows", leaves_out_rows(archive) ? none : starts_);
    const auto is_row = [&](int64_t row) { return row >= 0 && row < rows_->size(); };
    Archive::check(std::ranges::all_of(starts_, is_row), "rate.start_rows");
  }

 protected:
  // The rows whose states follow a termination. There are none if no transition restarts the task.
  std::span<const int64_t> restarts() const {
    for (int64_t row = 0; !starts_.empty() && row < rows_->size(); ++row) {
      if (rows_->discount(row) != 1) return starts_;
    }
    return {};
  }

  // What the default ridge pulls each weight towards. If a grid's unvisited tiles are worth zero
  // instead, the policy takes them for an escape from its costs. That makes an agent explore, but
  // nothing would correct it in a log.
  double level_of(const RowProblem& problem) const {
    return shape_.grid && !has_log_ ? 0 : problem.scales().level();
  }

  // Differential values can all be zero, and then a change relative to their size never gets small.
  double rounding() const {
    if (!options_.average_reward || rows_->size() == 0) return 0;
    return 1e-12 * Vector::Map(rows_->rewards().data(), rows_->size()).cwiseAbs().maxCoeff();
  }

 private:
  void add(const Transition& e, bool continues) final {
    IterativeBatchRule::add(e, continues);
    if (options_.average_reward && !continues && !resumed_) starts_.push_back(rows_->size() - 1);
  }

  void clear() final {
    IterativeBatchRule::clear();
    starts_.clear();
  }

  void merge_data(const SolvedOnDemand& other) final {
    const auto& same = static_cast<const BatchControl&>(other);
    require(same.options_.average_reward == options_.average_reward,
            "other must be another learner of the same kind");
    const int64_t earlier = rows_->size();
    IterativeBatchRule::merge_data(other);
    for (const int64_t row : same.starts_) starts_.push_back(earlier + row);
  }

  std::vector<int64_t> starts_;
};

class Lspi final : public BatchControl {
 public:
  using BatchControl::BatchControl;

 private:
  Solution solve(InterruptCheck& interrupts) const override {
    Solution solution(shape_);
    GreedyPolicy policy(*rows_, restarts(), solution, interrupts);
    const RowProblem evaluation = problem(policy.actions);
    const double level = options_.average_reward ? 0 : level_of(evaluation);
    const double noise = rounding();
    const Vector b = evaluation.b(level);
    Vector offsets = Vector::Zero(b.size()), best = offsets;
    double least_error = std::numeric_limits<double>::infinity();
    std::set<size_t> tried{policy.fingerprint()};
    solution.stop = iterate([&](int64_t earlier) {
      double rate = 0;
      if (options_.average_reward) {
        rate = evaluate_differential(evaluation, policy, b, offsets, interrupts);
      } else {
        evaluation.system(options_.solver, interrupts)->solve(b, offsets, interrupts);
      }
      const Vector weights = offsets.array() + level;
      const Vector before = policy.values;
      const bool changed = policy.improve(weights, interrupts);
      std::optional<Stop::Reason> reason;
      if (!changed || (earlier > 0 && converged(before, policy.values, noise))) {
        reason = Stop::Reason::converged;
      } else if (!tried.insert(policy.fingerprint()).second) {
        reason = Stop::Reason::cycle;
      }
      // If LSPI does not converge, its last policy need not be its best. Keep the weights with the
      // smallest squared Bellman error.
      const double error = policy.squared_error(weights, rate);
      if (reason == Stop::Reason::converged || !(error >= least_error)) {
        least_error = error;
        best = offsets;
        solution.rate = rate;
      }
      return reason;
    });
    solution.weights = rows_->expanded(best).array() + level;
    return solution;
  }

  // Solves for the policy's differential weights, as LSTD-Q does, and returns its rate.
  double evaluate_differential(const RowProblem& evaluation, const GreedyPolicy& policy,
                               const Vector& b, Vector& weights, InterruptCheck& interrupts) const {
    const Shape shape = rows_->shape();
    RateSums sums(shape, 0, 1);
    for (int64_t row = 0; row < rows_->size(); ++row, interrupts.tick()) {
      sums.add(rows_->sample(row, policy.actions[row], shape), nullptr);
    }
    for (int64_t at = 0; at < policy.n_starts(); ++at) sums.add_start(policy.start(at));
    if (sums.empty()) return 0;
    weights = differential_weights(evaluation, sums, b, options_.solver, interrupts);
    return sums.rate(0, weights);
  }
};

class FittedQ final : public BatchControl {
 public:
  using BatchControl::BatchControl;

 private:
  // With a full step, the differential values of a periodic task would oscillate for ever. A
  // shorter one is Schweitzer's aperiodicity transformation.
  static constexpr double kDifferentialStep = 0.75;

  Solution solve(InterruptCheck& interrupts) const override {
    Solution solution(shape_);
    GreedyPolicy policy(*rows_, restarts(), solution, interrupts);
    const std::vector<int32_t> none(rows_->size(), kNoAction);
    const RowProblem regression = problem(none);
    const std::unique_ptr<System> system = regression.system(options_.solver, interrupts);
    if (options_.average_reward) {
      iterate_differential(regression, *system, policy, solution, interrupts);
      return solution;
    }
    const double level = level_of(problem(policy.actions));
    Vector offsets = Vector::Zero(rows_->shape().size());

    // After k iterations, every k-step return lies in [low, high]. Clamping the bootstrap values to
    // that range keeps the regression's overshoots from compounding.
    double low = 0, high = 0;
    solution.stop = iterate([&](int64_t) {
      const Vector before = policy.values;
      double next_low = 0, next_high = 0;
      Vector b = Vector::Zero(offsets.size());
      regression.add_traced(b, [&](int64_t row, const Sample& s) {
        const double discount = rows_->discount(row);
        next_low = std::min(next_low, s.reward + discount * low);
        next_high = std::max(next_high, s.reward + discount * high);
        return s.reward + discount * std::clamp(before[row], low, high) - level * s.x.count;
      });
      low = next_low;
      high = next_high;
      system->solve(b, offsets, interrupts);
      policy.improve(offsets.array() + level, interrupts);
      return converged(before, policy.values);
    });
    solution.weights = rows_->expanded(offsets).array() + level;
    return solution;
  }

  // Relative value iteration. The rate is the mean TD error that there would be without it, so
  // taking it from the targets keeps the mean value near zero, where it began.
  void iterate_differential(const RowProblem& regression, System& system, GreedyPolicy& policy,
                            Solution& solution, InterruptCheck& interrupts) const {
    if (rows_->size() == 0) return;
    const Shape shape = rows_->shape();
    Vector weights = Vector::Zero(shape.size()), fitted = weights, visits = weights;
    regression.add_traced(visits, [](int64_t, const Sample&) { return 1.0; });
    const double count = static_cast<double>(rows_->size()), noise = rounding();
    // The ridge shifts all the values together, very slowly. That is not worth waiting for.
    const auto centred = [&]() -> Vector {
      Vector values = policy.values.array() - visits.dot(weights) / count;
      for (int64_t row = 0; row < rows_->size(); ++row) {
        if (policy.actions[row] == kNoAction) values[row] = 0;
      }
      return values;
    };

    // As with a discount, the bootstrap values are clamped to the range of the returns so far.
    const auto rewards = std::ranges::minmax(rows_->rewards());
    double low = 0, high = 0;
    Vector targets = Vector::Zero(rows_->size());
    solution.stop = iterate([&](int64_t) {
      const Vector before = centred();
      const double restart = policy.restart_value();
      for (int64_t row = 0; row < rows_->size(); ++row) {
        const double discount = rows_->discount(row);
        targets[row] =
            rows_->rewards()[row] +
            std::clamp(discount * policy.values[row] + (1 - discount) * restart, low, high);
      }
      solution.rate = (targets.sum() - visits.dot(weights)) / count;
      low += std::min(rewards.min - solution.rate, 0.0);
      high += std::max(rewards.max - solution.rate, 0.0);
      Vector b = Vector::Zero(shape.size());
      regression.add_traced(
          b, [&](int64_t row, const Sample&) { return targets[row] - solution.rate; });
      system.solve(b, fitted, interrupts);
      weights += kDifferentialStep * (fitted - weights);
      policy.improve(weights, interrupts);
      return converged(before, centred(), noise);
    });
    solution.weights = rows_->expanded(weights);
  }
};

template <class Method>
RulePtr make(FeaturesPtr features, int64_t n_actions, const IterationOptions& options) {
  auto method = std::make_shared<Method>(std::move(features), n_actions, options);
  check_solver(Shape::of(*method), options.solver);
  return method;
}

}  // namespace

RulePtr lspi(FeaturesPtr features, int64_t n_actions, const IterationOptions& options) {
  return make<Lspi>(std::move(features), n_actions, options);
}

RulePtr fitted_q(FeaturesPtr features, int64_t n_actions, const IterationOptions& options) {
  return make<FittedQ>(std::move(features), n_actions, options);
}

}  // namespace fastvfa
