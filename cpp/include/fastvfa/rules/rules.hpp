// The incremental rules other than plain TD(λ). Each factory throws std::invalid_argument if a
// setting is out of range.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "fastvfa/base/random.hpp"
#include "fastvfa/td/td.hpp"

namespace fastvfa {

inline constexpr int64_t kWholeEpisode = std::numeric_limits<int64_t>::max();

// Moves each state's value towards its λ-return truncated at `horizon` steps, once they have
// passed. This covers n-step TD and, with `kWholeEpisode`, Monte Carlo.
RulePtr forward_view(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                     int64_t horizon);

struct GradientOptions {
  enum class Kind { gtd2, tdc };

  Kind kind = Kind::tdc;
  std::optional<Schedule> beta{};  // the step size of the secondary weights; by default α
  double regularization = 0;       // an L2 penalty on them, which turns TDC into TDRC
};

// A gradient-TD rule's secondary weights h, for which h·x estimates the expected TD error.
class SecondaryWeights {
 public:
  // Copies them out, laid out as the main weights are.
  virtual void get_secondary(std::span<double> out) const = 0;
  // Replaces them, and clears the eligibility traces. The caller has checked them.
  virtual void set_secondary(std::span<const double> weights) = 0;

 protected:
  ~SecondaryWeights() = default;
};

// GTD2, TDC or TDRC, by the options. With Target::greatest, TDC becomes Greedy-GQ.
RulePtr gradient_td(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                    const GradientOptions& gradient);

// Emphatic TD(λ) (Sutton, Mahmood and White 2016), for off-policy prediction.
RulePtr emphatic_td(FeaturesPtr features, const TdOptions& options);

// Accelerated TD(λ) (Pan, White and White 2017). At rank 0 it is plain TD(λ).
RulePtr accelerated_td(FeaturesPtr features, const TdOptions& options, int64_t rank);

// TD(λ) with one output for each of `gammas`, and a reward for each output.
RulePtr many_td(FeaturesPtr features, const TdOptions& options, const std::vector<double>& gammas);

// Actions with several branches. `inner` is a linear rule with one action, on `branch_features`.
FeaturesPtr branch_features(const Features& features, const Branches& branches);
RulePtr branched(FeaturesPtr features, const Branches& branches, RulePtr inner);

struct PgqOptions {
  double eta = 0.5;  // the weight of Q-learning from replay
  int64_t batch_size = 4, buffer_size = 10'000;
};

// PGQ (O'Donoghue and others 2017), which mixes an actor-critic with Q-learning from replay.
RulePtr pgq(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
            const PgqOptions& mix, const Random& random);

struct SwiftOptions {
  std::optional<double> alpha{};  // the initial step size; by default bound / (2x·x)
  double lam = 0.9;
  std::optional<double> meta_step{};  // by default, scaled to the mean squared TD error
  double bound = 0.1, decay = 0.999, cutoff = 1e-4, min_alpha = 1e-10;
};

// A rule that has a step size for each weight.
class PerWeightStepSizes {
 public:
  // Copies them out, laid out as the weights are.
  virtual void get_step_sizes(std::span<double> out) const = 0;

 protected:
  ~PerWeightStepSizes() = default;
};

// SwiftTD (Javed, Sharifnassab and Sutton 2024), or with several actions Swift-Sarsa.
RulePtr swift_td(FeaturesPtr features, int64_t n_actions, const SwiftOptions& options);

}  // namespace fastvfa
