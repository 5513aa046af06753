// The base of the batch rules that iterate over their stored transitions until they converge.
#pragma once

#include "least_squares/row_system.hpp"
#include "least_squares/solved_on_demand.hpp"

namespace fastvfa {

class IterativeBatchRule : public SolvedOnDemand {
 public:
  IterativeBatchRule(FeaturesPtr features, int64_t n_actions, const IterationOptions& options)
      : SolvedOnDemand(std::move(features), n_actions), options_(options) {
    check_ridge(options.ridge);
    require_between(options.max_iterations, 1, 1e9, "max_iterations");
    require_between(options.tolerance, 0, 1, "tolerance");
    clear();
  }

 protected:
  // Calls `iteration(number of earlier ones)` until it returns a reason to stop, or too many have
  // run.
  template <class Iteration>
  Stop iterate(Iteration iteration) const {
    for (int64_t done = 0; done < options_.max_iterations; ++done) {
      if (const std::optional<Stop::Reason> reason = iteration(done)) return {*reason, done + 1};
    }
    return {Stop::Reason::max_iterations, options_.max_iterations};
  }

  RowProblem problem(std::span<const int32_t> next_actions) const {
    return {*rows_,         next_actions, 0,
            options_.ridge, unit(),       std::clamp(options_.tolerance / 10, 1e-10, 1e-4)};
  }

  // The reason to stop, if the values have stopped moving. A change within `rounding` is none.
  std::optional<Stop::Reason> converged(const Vector& before, const Vector& after,
                                        double rounding = 0) const {
    const bool steady =
        after.size() == 0 || (after - before).cwiseAbs().maxCoeff() <=
                                 options_.tolerance * after.cwiseAbs().maxCoeff() + rounding;
    return steady ? std::optional(Stop::Reason::converged) : std::nullopt;
  }

  IterationOptions options_;
};

}  // namespace fastvfa
