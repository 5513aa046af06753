// Linear regression by SAGA (Defazio, Bach and Lacoste-Julien 2014), in the sparse form of Leblond,
// Pedregosa and Lacoste-Julien (2017). Remembering each sample's last error cancels the variance of
// the stochastic gradient, so a constant step size converges to the exact solution.
#include "least_squares/iterating.hpp"

namespace fastvfa {
namespace {

class ReplayRegression final : public IterativeBatchRule {
 public:
  ReplayRegression(FeaturesPtr features, const IterationOptions& options, const Random& random)
      : IterativeBatchRule(std::move(features), 1, options), random_(random) {}

  void serialize(Archive& archive) override {
    IterativeBatchRule::serialize(archive);
    archive.generator("replay.generator", random_);
  }

 private:
  Solution solve(InterruptCheck& interrupts) const override {
    const Shape shape = rows_->shape();
    const int64_t rows = rows_->size();
    const auto sample = [&](int64_t row) { return rows_->sample(row, kNoAction, shape); };
    const Scales scales = problem(std::vector<int32_t>(rows, kNoAction)).scales();
    const double level = scales.level();

    // For each weight: its ridge, 1 / the number of samples that use it, and a step size that makes
    // up for its feature's scale.
    Vector ridge(shape.size()), share = Vector::Zero(shape.size()), steps(shape.size());
    for (int64_t row = 0; row < rows; ++row)
      sample(row).x.for_each([&](int64_t at, double) { ++share[at]; });
    share = share.cwiseMax(1).cwiseInverse();
    for (int64_t at = 0; at < shape.size(); ++at) {
      ridge[at] = scales.ridge(at);
      steps[at] = 1 / (scales.size(at) * scales.size(at));
    }
    double smoothness = 1e-300;
    for (int64_t row = 0; row < rows; ++row) {
      double curvature = 0, penalty = 0;
      sample(row).x.for_each([&](int64_t at, double value) {
        curvature += steps[at] * value * value;
        penalty = std::max(penalty, steps[at] * ridge[at] * share[at]);
      });
      smoothness = std::max(smoothness, curvature + penalty);
    }
    steps /= 3 * smoothness;

    Solution solution(shape_);
    Random random = random_;
    Vector weights = Vector::Zero(shape.size()), gradient = weights;
    Vector errors = Vector::Zero(rows), fitted = errors;
    solution.stop = iterate([&](int64_t) {
      // A short pass could not show convergence, so each has at least 10,000 draws.
      for (int64_t draw = 0; rows > 0 && draw < std::max<int64_t>(rows, 10000);
           ++draw, interrupts.tick()) {
        const int64_t row = random.below(rows);
        const Sample s = sample(row);
        const double error = s.x.dot(weights.data()) + level * s.x.count - s.reward;
        const double change = error - std::exchange(errors[row], error);
        s.x.for_each([&](int64_t at, double value) {
          weights[at] -=
              steps[at] * (change * value + share[at] * (gradient[at] + ridge[at] * weights[at]));
          gradient[at] += change * value;
        });
      }
      const Vector before = fitted;
      for (int64_t row = 0; row < rows; ++row) fitted[row] = sample(row).x.dot(weights.data());
      return converged(before, fitted);
    });
    solution.weights = rows_->expanded(weights).array() + level;
    return solution;
  }

  Random random_;
};

}  // namespace

RulePtr replay_regression(FeaturesPtr features, const IterationOptions& options,
                          const Random& random) {
  return std::make_shared<ReplayRegression>(std::move(features), options, random);
}

}  // namespace fastvfa
