// LSPI (Lagoudakis and Parr 2003) and fitted Q-iteration (Ernst, Geurts and Wehenkel 2005). Both
// bootstrap only from the actions that the data support in the next state.
#include <set>
#include <string_view>
#include <tuple>

#include "least_squares/iterating.hpp"

namespace fastvfa {
namespace {

// The best supported action in each transition's next state, and its value.
class GreedyPolicy {
 public:
  GreedyPolicy(const EncodedRows& rows, Solution& solution, InterruptCheck& interrupts)
      : actions(rows.size(), kNoAction),
        values(Vector::Zero(rows.size())),
        rows_(rows),
        shape_(rows.shape()),
        allowed_(rows.size() * shape_.actions) {
    solution.support = Support(rows, interrupts);
    for (int64_t row = 0; row < rows.size(); ++row, interrupts.tick()) {
      if (rows.discount(row) == 0) continue;
      uint8_t* allowed = &allowed_[row * shape_.actions];
      const Mask legal = rows.next_mask(row);
      solution.support.allow(rows.next_state(row), legal, allowed);
      // Starting from the logged policy makes the first evaluation on-policy, and so stable.
      const int logged = rows.continues(row + 1) ? rows.action(row + 1) : rows.action(row);
      actions[row] =
          allowed[logged]
              ? logged
              : static_cast<int>(std::max_element(allowed, allowed + shape_.actions) - allowed);
    }
    std::vector<double> lacks(shape_.actions);
    std::ranges::fill(solution.unsupported, 0);
    for (int64_t row = 0; row < rows.size(); ++row, interrupts.tick()) {
      solution.support.lack_of_support(rows.state(row), lacks.data());
      for (int a = 0; a < shape_.actions; ++a) solution.unsupported[a] += lacks[a] > 0;
    }
    for (double& share : solution.unsupported)
      share /= static_cast<double>(std::max<int64_t>(rows.size(), 1));
  }

  // Makes the policy greedy for these weights, and returns whether any action changed.
  bool improve(const Vector& weights, InterruptCheck& interrupts) {
    bool changed = false;
    for (int64_t row = 0; row < rows_.size(); ++row, interrupts.tick()) {
      if (actions[row] == kNoAction) continue;
      const Terms next = rows_.next_state(row);
      const int held = actions[row];
      const auto value = [&](int action) { return next.at(action, shape_).dot(weights.data()); };
      std::tie(actions[row], values[row]) =
          improved_action(held, shape_.actions, &allowed_[row * shape_.actions], value);
      changed |= actions[row] != held;
    }
    return changed;
  }

  // Σ (r + γ·max q′ − q)²
  double squared_error(const Vector& weights) const {
    double sum = 0;
    for (int64_t row = 0; row < rows_.size(); ++row) {
      const Sample s = rows_.sample(row, actions[row], shape_);
      sum += std::pow(s.reward + s.discount * values[row] - s.x.dot(weights.data()), 2);
    }
    return sum;
  }

  size_t fingerprint() const {
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(actions.data()), actions.size() * sizeof(int32_t)});
  }

  std::vector<int32_t> actions;
  Vector values;

 private:
  const EncodedRows& rows_;
  Shape shape_;
  std::vector<uint8_t> allowed_;
};

class Lspi final : public IterativeBatchRule {
 public:
  using IterativeBatchRule::IterativeBatchRule;

 private:
  Solution solve(InterruptCheck& interrupts) const override {
    Solution solution(shape_);
    GreedyPolicy policy(*rows_, solution, interrupts);
    const RowProblem evaluation = problem(policy.actions);
    const double level = evaluation.scales().level();
    const Vector b = evaluation.b(level);
    Vector offsets = Vector::Zero(b.size()), best = offsets;
    double least_error = std::numeric_limits<double>::infinity();
    std::set<size_t> tried{policy.fingerprint()};
    solution.stop = iterate([&](int64_t earlier) {
      evaluation.system(options_.solver, interrupts)->solve(b, offsets, interrupts);
      const Vector weights = offsets.array() + level;
      const Vector before = policy.values;
      const bool changed = policy.improve(weights, interrupts);
      std::optional<Stop::Reason> reason;
      if (!changed || (earlier > 0 && converged(before, policy.values))) {
        reason = Stop::Reason::converged;
      } else if (!tried.insert(policy.fingerprint()).second) {
        reason = Stop::Reason::cycle;
      }
      // If LSPI does not converge, its last policy need not be its best. Keep the weights with the
      // smallest squared Bellman error.
      const double error = policy.squared_error(weights);
      if (reason == Stop::Reason::converged || !(error >= least_error)) {
        least_error = error;
        best = offsets;
      }
      return reason;
    });
    solution.weights = rows_->expanded(best).array() + level;
    return solution;
  }
};

class FittedQ final : public IterativeBatchRule {
 public:
  using IterativeBatchRule::IterativeBatchRule;

 private:
  Solution solve(InterruptCheck& interrupts) const override {
    Solution solution(shape_);
    GreedyPolicy policy(*rows_, solution, interrupts);
    const std::vector<int32_t> none(rows_->size(), kNoAction);
    const RowProblem regression = problem(none);
    const std::unique_ptr<System> system = regression.system(options_.solver, interrupts);
    const double level = problem(policy.actions).scales().level();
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
