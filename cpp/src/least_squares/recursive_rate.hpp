// What recursive LSTD needs to keep the solution of `DifferentialProblem` up to date.
//
// With no discount A is singular, so the recursion inverts M = A + ridge·I + Σe·cᵀ instead, where c
// is the features of some logged state. That is one more term in each transition's difference, and
// it is how relative value iteration settles the constant. M differs from the matrix of
// `DifferentialProblem` by three outer products. Their left vectors are sums like b, so M⁻¹ times
// each follows the same recursion as the weights, and the Woodbury identity then takes O(n) time.
#pragma once

#include <vector>

#include "least_squares/average_reward.hpp"

namespace fastvfa {

class RecursiveRate {
 public:
  RecursiveRate(const Shape& shape, double lam);

  // Adds a transition to the sums. Call it after `equations.add(s)`.
  void add(const Sample& s, const Equations& equations);
  // Sets whether the next transition belongs to an episode that has begun, and returns the old
  // flag.
  bool exchange_in_episode(bool in_episode) { return std::exchange(in_episode_, in_episode); }

  // The transition whose difference x − γx′ has c added. It is valid until the next call.
  Sample anchored(const Sample& s);
  // Follows one step of the recursion. `column` is M⁻¹x from before it.
  void update(const Sample& s, const Sample& anchored, const Vector& column, const Vector& gain);

  // Takes `x` as c from now on, and turns A into M. `restart` must follow.
  void anchor(const Terms& x, Matrix& a);
  void restart(const Factorization& factors);
  // Forgets c, which would reveal a state of a log. `anchor` must follow.
  void drop_anchor() { anchor_ = {}; }

  // Finds the differential weights, given M⁻¹b. If there are none, the earlier ones stay.
  void solve(const Vector& solved_b, const Scales& scales);

  double rate() const { return sums_.rate(0, weights); }
  double error(const Sample& s) const;

  void serialize(Archive& archive);

  Vector weights;

 private:
  Shape shape_;
  double lam_;
  RateSums sums_;
  TraceSums traces_;
  KeptTerms anchor_;
  Vector solved_traces_, solved_endings_, solved_visits_;  // M⁻¹ times Σe, Σe(1 − γ) and Σρx
  bool in_episode_ = false;

  std::vector<int32_t> next_indices_;  // of the result of `anchored`
  std::vector<double> next_values_;
};

}  // namespace fastvfa
