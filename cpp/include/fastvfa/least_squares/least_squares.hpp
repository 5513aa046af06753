// Least-squares rules. Each solves (A + ridge·I)w = b, where A and b are sums over transitions.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fastvfa/base/random.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

// The ridge penalty. If it is empty, a small one is chosen to suit each feature's scale.
using Ridge = std::optional<double>;

enum class Solver {
  automatic,
  direct,     // forms A and factors it
  iterative,  // IDR(4) over the stored transitions, which never forms A
};

// How the last solve of an iterating method ended.
struct Stop {
  enum class Reason { converged, cycle, max_iterations };

  Reason reason = Reason::converged;
  int64_t iterations = 0;
};

// A rule whose transitions can be added to another's.
class Mergeable {
 public:
  // Adds the other's transitions, as if they followed the end of an episode. Throws
  // std::invalid_argument if it is of another kind or shape.
  virtual void merge(const Rule& other) = 0;

 protected:
  ~Mergeable() = default;
};

// What a rule's latest solve found, besides the weights. Call `DeferredLearning::settle` first.
class SolveReport {
 public:
  // Why the iteration ended, and how many iterations it took.
  virtual Stop stop() const = 0;

  // Writes a number for each action: 0 where the transitions support it in this state, up to 1
  // where they say nothing about it. Throws if the rule does not store its transitions.
  virtual void lack_of_support(const FeatureVector& x, double* out) = 0;

  // For each action, the share of the transitions' states that do not support it.
  virtual std::vector<double> unsupported() const = 0;

 protected:
  ~SolveReport() = default;
};

// A rule that can solve for differential values. If it is a `DeferredLearning`, settle it first.
class SolvedRates {
 public:
  // The reward per step of each output. It is empty unless the rule has `average_reward`.
  virtual std::vector<double> solved_rates() const = 0;

 protected:
  ~SolvedRates() = default;
};

struct LstdOptions {
  double lam = 0;
  Ridge ridge{};
  Solver solver = Solver::automatic;
  int64_t n_outputs = 0;
  // Solves for differential values. A discount below 1 is then a chance that the task restarts.
  bool average_reward = false;
};

// With one action this is LSTD(λ), or at λ = 1 least-squares Monte Carlo. With several it is
// LSTD-Q.
RulePtr lstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options);

// LSTD(λ) that updates A⁻¹ and the weights at every transition, in O(n²) time.
RulePtr recursive_lstd(FeaturesPtr features, double lam, Ridge ridge, bool average_reward = false);

struct IterationOptions {
  Ridge ridge{};
  Solver solver = Solver::automatic;
  int64_t max_iterations = 20;
  double tolerance = 1e-6;      // of the change in values, relative to their size
  bool average_reward = false;  // as in `LstdOptions`; only LSPI and fitted Q-iteration read it
};

// Least-squares policy iteration (Lagoudakis and Parr 2003).
RulePtr lspi(FeaturesPtr features, int64_t n_actions, const IterationOptions& options);
// Fitted Q-iteration (Ernst, Geurts and Wehenkel 2005), with linear regression.
RulePtr fitted_q(FeaturesPtr features, int64_t n_actions, const IterationOptions& options);

// Regresses the rewards on the features by stochastic gradient steps on replayed transitions. Each
// iteration draws as many transitions as are stored, and at least 10,000.
RulePtr replay_regression(FeaturesPtr features, const IterationOptions& options,
                          const Random& random);

}  // namespace fastvfa
