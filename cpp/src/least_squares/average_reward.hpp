// What LSTD(λ) needs, besides A and b, to solve for differential values and the reward rate r̄.
//
// With δ = r − r̄ + x′·w − x·w, the equations are Σ eδ = 0 and Σ e₀δ = 0. Here e is the eligibility
// trace, and e₀ is the trace that a constant feature would have, which at λ = 0 is ρ. The second
// equation gives r̄ in terms of w, and putting that into the first changes A by one outer product.
//
// A transition that terminates is taken to lead to the mean features of the episodes' first states,
// which is a second outer product. A third one settles the constant that is left undetermined.
#pragma once

#include <functional>

#include "least_squares/equations.hpp"
#include "least_squares/row_system.hpp"

namespace fastvfa {

// The sums that involve e₀ and not e.
class RateSums {
 public:
  RateSums(const Shape& shape, double lam, int outputs);

  // Records the features with which an episode begins.
  void add_start(const Terms& x);
  // `rewards` has one for each output. If it is null, they all get the sample's.
  void add(const Sample& s, const double* rewards);
  void merge(const RateSums& other);
  void serialize(Archive& archive);

  // Whether no transition has had any weight.
  bool empty() const { return weight_ == 0; }

  const Vector& visits() const { return visits_; }
  Vector mean_start() const { return starts_ / std::max(episodes_, 1.0); }
  double steps() const { return steps_; }
  double rewards(int output) const { return rewards_[output]; }

  // One output's r̄, given its weights.
  double rate(int output, const Eigen::Ref<const Vector>& weights) const;

  // Returns these sums for another numbering of the weights. `renumber` converts one vector.
  RateSums renumbered(const std::function<Vector(const Vector&)>& renumber) const;

 private:
  friend class DifferentialProblem;

  // Σ e₀(x − x′), where x′ is the mean start after a termination.
  Vector drops() const { return drops_ - endings_ * mean_start(); }

  double lam_;
  Vector visits_, drops_, starts_;  // Σρx, Σe₀(x − γx′), and Σx over the first states
  Vector rewards_;                  // Σe₀r for each output
  double weight_ = 0, steps_ = 0;   // Σρ and Σe₀
  double endings_ = 0;              // Σe₀(1 − γ)
  double episodes_ = 0;
  double carried_ = 0;  // the part of the last e₀ that passes to the next transition
};

// The sums that involve e, besides A and b.
struct TraceSums {
  explicit TraceSums(int64_t size) : all(Vector::Zero(size)), endings(all) {}
  explicit TraceSums(const RowProblem& problem);

  // Call it after `equations.add(s)`, which brings the trace up to date.
  void add(const Sample& s, const Equations& equations, double lam);
  void merge(const TraceSums& other);
  void serialize(Archive& archive);

  Vector all, endings;  // Σe and Σe(1 − γ)
};

// The equations with r̄ eliminated. The sums must not be `empty`.
class DifferentialProblem {
 public:
  static constexpr double kDirectAccuracy = 1e-10;

  DifferentialProblem(const RateSums& sums, const TraceSums& traces);

  // The left vectors are −Σe / Σe₀, −Σe(1 − γ) and Σρx.
  const Correction& correction() const { return correction_; }

  // Returns the weights for each column of `b`. The matrix of `system` must include `correction()`,
  // and `accuracy` bounds the relative error of its solutions.
  Matrix weights(Matrix b, System& system, const Scales& scales, double accuracy,
                 InterruptCheck& interrupts) const;

  // Returns the factor f for which w + f·(w's mean value)·`constant` solves the equations, given a
  // w that solves them with `correction()`. `constant` is the solution with it for Σρx.
  double penalty_factor(const Vector& constant, const Scales& scales, double accuracy) const;

 private:
  Vector mean_;  // of the features
  double weight_;
  Vector trace_shares_, rewards_;  // Σe / Σe₀, and Σe₀r for each output
  Correction correction_;
};

// Returns the weights for each column of `b`, from stored transitions. The sums, `b` and the result
// are all in the numbering of `problem.rows`.
Matrix differential_weights(RowProblem problem, const RateSums& sums, Matrix b, Solver solver,
                            InterruptCheck& interrupts);

}  // namespace fastvfa
