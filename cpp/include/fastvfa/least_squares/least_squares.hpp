// Rules that solve for their weights. Each solves (A + ridge·I)w = b, with A and b summed.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fastvfa/estimator.hpp"
#include "fastvfa/random.hpp"

namespace fastvfa {

// Nothing means a small one, scaled to each feature.
using Ridge = std::optional<double>;

enum class Solver {
  automatic,
  direct,     // forms A and factors it
  iterative,  // keeps the rows' indices, and never forms A
};

// How the last solve of an iterating method ended.
struct Stop {
  enum class Reason { converged, cycle, max_iterations };

  Reason reason = Reason::converged;
  int64_t iterations = 0;
};

// Gathers rows, and solves when its weights are next needed.
class BatchEstimator : public Estimator {
 public:
  using Estimator::Estimator;

  // Adds the other's rows, as if they followed the end of an episode.
  virtual void merge(const BatchEstimator& other) = 0;

  // The rest need `settle` first.
  virtual Stop stop() const = 0;

  // For each action, from 0 where the rows support it in this state to 1 where they say nothing.
  virtual void doubts(const FeatureVector& x, double* out) = 0;

  // For each action, the share of the rows' states that do not support it.
  virtual std::vector<double> unsupported() const = 0;
};

struct LstdOptions {
  double lam = 0;
  Ridge ridge{};
  Solver solver = Solver::automatic;
  bool audited = false;  // keeps its rows, for `doubts` and `solve_transposed`
  int64_t n_outputs = 0;
};

// LSTD(λ) with one action, which at λ = 1 is least-squares Monte Carlo, and LSTD-Q with several.
class Lstd : public BatchEstimator {
 public:
  using BatchEstimator::BatchEstimator;

  // sum += Σ amounts[a]·x(s, a), laid out as the weights are.
  virtual void add_features(const FeatureVector& x, const double* amounts, double* sum) const = 0;

  // Solves (A + ridge·I)ᵀu = c in place: u·x is how much a row's error moves c·w.
  virtual void solve_transposed(std::span<double> c, Pacer& pacer) = 0;
};

std::shared_ptr<Lstd> lstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options);

std::shared_ptr<Estimator> recursive_lstd(FeaturesPtr features, double lam, Ridge ridge);

struct IterationOptions {
  Ridge ridge{};
  Solver solver = Solver::automatic;
  int64_t max_iterations = 20;
  double tolerance = 1e-6;  // of the change in values, relative to their size
};

std::shared_ptr<BatchEstimator> lspi(FeaturesPtr features, int64_t n_actions,
                                     const IterationOptions& options);
std::shared_ptr<BatchEstimator> fitted_q(FeaturesPtr features, int64_t n_actions,
                                         const IterationOptions& options);

// Fits the rewards by replaying the rows at random. An iteration replays as many as there are.
std::shared_ptr<BatchEstimator> replay_regression(FeaturesPtr features,
                                                  const IterationOptions& options,
                                                  const Random& random);

}  // namespace fastvfa
