#include "least_squares/recursive_rate.hpp"

#include <Eigen/LU>

namespace fastvfa {
namespace {

// The inverse starts at 1/ridge, so until it is refreshed it can be this much in error.
constexpr double kRecursionAccuracy = 1e-5;

}  // namespace

RecursiveRate::RecursiveRate(const Shape& shape, double lam)
    : weights(Vector::Zero(shape.size())),
      shape_(shape),
      lam_(lam),
      sums_(shape, lam, 1),
      traces_(shape.size()),
      solved_traces_(weights),
      solved_endings_(weights),
      solved_visits_(weights) {}

void RecursiveRate::add(const Sample& s, const Equations& equations) {
  if (!exchange_in_episode(true)) sums_.add_start(s.x);
  // While no transition has had any weight, M does not depend on c.
  if (sums_.empty()) anchor_.assign(s.x);
  sums_.add(s, nullptr);
  traces_.add(s, equations, lam_);
}

Sample RecursiveRate::anchored(const Sample& s) {
  next_indices_.clear();
  next_values_.assign(shape_.dense ? shape_.features : 0, 0);
  const auto append = [&](const Terms& terms, double scale) {
    if (shape_.dense) return terms.add_to(next_values_.data(), scale);
    terms.for_each([&](int64_t at, double value) {
      next_indices_.push_back(static_cast<int32_t>(at));
      next_values_.push_back(scale * value);
    });
  };
  append(s.next, s.discount);
  append(anchor_.view(), -1);
  Sample result = s;
  result.discount = 1;
  result.next = next_values_.empty()
                    ? Terms{}
                    : Terms{static_cast<int>(next_values_.size()),
                            shape_.dense ? nullptr : next_indices_.data(), next_values_.data()};
  return result;
}

void RecursiveRate::update(const Sample& s, const Sample& anchored, const Vector& column,
                           const Vector& gain) {
  const auto follow = [&](Vector& solved, double reward) {
    solved += (reward - anchored.x.dot(solved.data()) + anchored.next.dot(solved.data())) * gain;
  };
  follow(solved_traces_, 1);
  follow(solved_endings_, 1 - s.discount);
  if (lam_ == 0) return void(solved_visits_ = solved_traces_);
  solved_visits_ += s.rho * column;
  follow(solved_visits_, 0);
}

void RecursiveRate::anchor(const Terms& x, Matrix& a) {
  anchor_.assign(x);
  x.for_each([&](int64_t at, double value) { a.col(at) += value * traces_.all; });
}

void RecursiveRate::restart(const Factorization& factors) {
  solved_traces_ = factors.solve(traces_.all);
  solved_endings_ = factors.solve(traces_.endings);
  solved_visits_ = factors.solve(sums_.visits());
}

void RecursiveRate::solve(const Vector& solved_b, const Scales& scales) {
  if (sums_.empty()) return;
  const DifferentialProblem problem(sums_, traces_);
  const Matrix& right = problem.correction().right;
  const Vector shares = solved_traces_ / sums_.steps();
  // The first outer product also takes Σe·cᵀ out again.
  const auto project = [&](const Vector& v) {
    return Eigen::Vector3d(right.col(0).dot(v) + sums_.steps() * anchor_.view().dot(v.data()),
                           right.col(1).dot(v), right.col(2).dot(v));
  };
  Eigen::Matrix3d capacitance;
  capacitance << -project(shares), -project(solved_endings_), project(solved_visits_);
  const Eigen::Matrix3d inverse = (capacitance + Eigen::Matrix3d::Identity()).inverse();
  const auto corrected = [&](const Vector& v) -> Vector {
    const Eigen::Vector3d parts = inverse * project(v);
    return v + parts[0] * shares + parts[1] * solved_endings_ - parts[2] * solved_visits_;
  };

  const Vector constant = corrected(solved_visits_);
  Vector found = corrected(solved_b - sums_.rewards(0) * shares);
  const double factor = problem.penalty_factor(constant, scales, kRecursionAccuracy);
  found += factor * right.col(2).dot(found) * constant;
  if (is_usable(found.cwiseAbs().sum())) weights = std::move(found);
}

double RecursiveRate::error(const Sample& s) const {
  return s.reward - rate() + s.discount * s.next.dot(weights.data()) +
         (s.discount == 1 ? 0 : (1 - s.discount) * sums_.mean_start().dot(weights)) -
         s.x.dot(weights.data());
}

void RecursiveRate::serialize(Archive& archive) {
  sums_.serialize(archive);
  traces_.serialize(archive);
  anchor_.serialize(archive, "rate.anchor", shape_);
  archive.fixed("rate.weights", span_of(weights));
  archive.fixed("rate.solved_traces", span_of(solved_traces_));
  archive.fixed("rate.solved_endings", span_of(solved_endings_));
  archive.fixed("rate.solved_visits", span_of(solved_visits_));
  archive.flag("rate.in_episode", in_episode_);
}

}  // namespace fastvfa
