#include "least_squares/average_reward.hpp"

namespace fastvfa {

RateSums::RateSums(const Shape& shape, double lam, int outputs)
    : lam_(lam),
      visits_(Vector::Zero(shape.size())),
      drops_(visits_),
      starts_(visits_),
      rewards_(Vector::Zero(outputs)) {}

void RateSums::add_start(const Terms& x) {
  x.add_to(starts_.data(), 1);
  ++episodes_;
}

void RateSums::add(const Sample& s, const double* rewards) {
  const double trace = s.rho * (1 + (s.continues ? carried_ : 0));
  carried_ = s.discount * lam_ * trace;
  s.x.add_to(visits_.data(), s.rho);
  s.x.add_to(drops_.data(), trace);
  if (s.discount != 0) s.next.add_to(drops_.data(), -s.discount * trace);
  for (int64_t k = 0; k < rewards_.size(); ++k) {
    rewards_[k] += trace * (rewards ? rewards[k] : s.reward);
  }
  weight_ += s.rho;
  steps_ += trace;
  endings_ += trace * (1 - s.discount);
}

void RateSums::merge(const RateSums& other) {
  visits_ += other.visits_;
  drops_ += other.drops_;
  starts_ += other.starts_;
  rewards_ += other.rewards_;
  weight_ += other.weight_;
  steps_ += other.steps_;
  endings_ += other.endings_;
  episodes_ += other.episodes_;
}

void RateSums::serialize(Archive& archive) {
  archive.fixed("rate.visits", span_of(visits_));
  archive.fixed("rate.drops", span_of(drops_));
  archive.fixed("rate.starts", span_of(starts_));
  archive.fixed("rate.rewards", span_of(rewards_));
  archive.scalar("rate.weight", weight_);
  archive.scalar("rate.steps", steps_);
  archive.scalar("rate.endings", endings_);
  archive.scalar("rate.episodes", episodes_);
  archive.scalar("rate.carried", carried_);
}

double RateSums::rate(int output, const Eigen::Ref<const Vector>& weights) const {
  return empty() ? 0 : (rewards_[output] - drops().dot(weights)) / steps_;
}

RateSums RateSums::renumbered(const std::function<Vector(const Vector&)>& renumber) const {
  RateSums copy = *this;
  for (Vector* sum : {&copy.visits_, &copy.drops_, &copy.starts_}) *sum = renumber(*sum);
  return copy;
}

TraceSums::TraceSums(const RowProblem& problem) : TraceSums(problem.rows.shape().size()) {
  problem.add_traced(all, [](int64_t, const Sample&) { return 1.0; });
  problem.add_traced(endings, [](int64_t, const Sample& s) { return 1 - s.discount; });
}

void TraceSums::add(const Sample& s, const Equations& equations, double lam) {
  const Terms trace = lam > 0 ? equations.trace() : s.x;
  const double scale = equations.trace_scale();
  trace.add_to(all.data(), scale);
  if (s.discount != 1) trace.add_to(endings.data(), scale * (1 - s.discount));
}

void TraceSums::merge(const TraceSums& other) {
  all += other.all;
  endings += other.endings;
}

void TraceSums::serialize(Archive& archive) {
  archive.fixed("rate.traces", span_of(all));
  archive.fixed("rate.ending_traces", span_of(endings));
}

DifferentialProblem::DifferentialProblem(const RateSums& sums, const TraceSums& traces)
    : mean_(sums.visits_ / sums.weight_),
      weight_(sums.weight_),
      trace_shares_(traces.all / sums.steps_),
      rewards_(sums.rewards_),
      correction_{Matrix(mean_.size(), 3), Matrix(mean_.size(), 3)} {
  correction_.left << -trace_shares_, -traces.endings, sums.visits_;
  correction_.right << sums.drops(), sums.mean_start(), mean_;
}

// The third outer product is a penalty on the mean value. If the features can represent a constant,
// the penalty costs nothing, and picks the solution whose values average zero. Otherwise the
// equations already have one solution, and the Sherman–Morrison formula takes the penalty out
// again.
double DifferentialProblem::penalty_factor(const Vector& constant, const Scales& scales,
                                           double accuracy) const {
  // These weights give a mean value of 1 as nearly as the equations allow. If they can give 1 in
  // every state, only the ridge holds them back.
  const double reached = mean_.dot(constant), shortfall = 1 - reached;
  double ridge_cost = 0;
  for (int64_t at = 0; at < constant.size(); ++at) {
    ridge_cost += scales.ridge(at) * constant[at] * constant[at] / weight_;
  }
  // For a true constant, shortfall·reached is about the ridge's cost. It is a few times more where
  // the ridge shrinks some weights much more than others.
  const bool has_constant =
      std::abs(shortfall) <= accuracy || std::abs(shortfall * reached) < 10 * ridge_cost;
  return has_constant ? 0 : 1 / shortfall;
}

Matrix DifferentialProblem::weights(Matrix b, System& system, const Scales& scales, double accuracy,
                                    InterruptCheck& interrupts) const {
  Vector constant = Vector::Zero(mean_.size());
  system.solve(weight_ * mean_, constant, interrupts);
  const double factor = penalty_factor(constant, scales, accuracy);
  for (int64_t k = 0; k < b.cols(); ++k, interrupts.tick()) {
    Vector solution = Vector::Zero(mean_.size());
    system.solve(b.col(k) - rewards_[k] * trace_shares_, solution, interrupts);
    b.col(k) = solution + factor * mean_.dot(solution) * constant;
  }
  return b;
}

Matrix differential_weights(RowProblem problem, const RateSums& sums, Matrix b, Solver solver,
                            InterruptCheck& interrupts) {
  const DifferentialProblem differential(sums, TraceSums(problem));
  problem.correction = &differential.correction();
  const auto system = problem.system(solver, interrupts);
  const double accuracy = iterates(problem.rows.shape(), solver)
                              ? 20 * problem.tolerance
                              : DifferentialProblem::kDirectAccuracy;
  return differential.weights(std::move(b), *system, problem.scales(), accuracy, interrupts);
}

}  // namespace fastvfa
