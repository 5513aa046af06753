// The rules beyond plain TD(λ) that learn a step at a time.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "fastvfa/base/random.hpp"
#include "fastvfa/td/td.hpp"

namespace fastvfa {

inline constexpr int64_t kWholeEpisode = std::numeric_limits<int64_t>::max();

// Moves each state towards its λ-return over `horizon` steps, once they have passed.
RulePtr forward_view(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                     int64_t horizon);

struct GradientOptions {
  enum class Kind { gtd2, tdc };

  Kind kind = Kind::tdc;
  std::optional<Schedule> beta{};  // the step size of the secondary weights; by default α
  double regularization = 0;       // pulls them towards zero, which makes TDC into TDRC
};

// Its secondary weights estimate the TD error that each state expects.
class SecondaryWeights {
 public:
  virtual void get_secondary(std::span<double> out) const = 0;
  virtual void set_secondary(std::span<const double> weights) = 0;

 protected:
  ~SecondaryWeights() = default;
};

// With Target::greatest, this is Greedy-GQ.
RulePtr gradient_td(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                    const GradientOptions& gradient);

RulePtr emphatic_td(FeaturesPtr features, const TdOptions& options);

RulePtr accelerated_td(FeaturesPtr features, const TdOptions& options, int64_t rank);

// A prediction for each of `gammas`, from a vector of rewards.
RulePtr many_td(FeaturesPtr features, const TdOptions& options, const std::vector<double>& gammas);

struct PgqOptions {
  double eta = 0.5;  // the weight of Q-learning from replay
  int64_t batch_size = 4, buffer_size = 10'000;
};

RulePtr pgq(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
            const PgqOptions& mix, const Random& random);

struct SwiftOptions {
  std::optional<double> alpha{};  // the first step size; by default the bound, shared out
  double lam = 0.9;
  std::optional<double> meta_step{};  // by default one that suits the size of the errors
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

RulePtr swift_td(FeaturesPtr features, int64_t n_actions, const SwiftOptions& options);

}  // namespace fastvfa
