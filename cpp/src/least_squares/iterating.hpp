// What the methods that go over their rows until they settle have in common.
#pragma once

#include "least_squares/row_system.hpp"
#include "least_squares/solved_on_demand.hpp"

namespace fastvfa {

class Iterating : public SolvedOnDemand<BatchEstimator> {
 public:
  Iterating(FeaturesPtr features, int64_t n_actions, const IterationOptions& options)
      : SolvedOnDemand(std::move(features), n_actions), options_(options) {
    check_ridge(options.ridge);
    require_between(options.max_iterations, 1, 1e9, "max_iterations");
    require_between(options.tolerance, 0, 1, "tolerance");
    clear();
  }

  bool multi_step() const final { return false; }

 protected:
  RowProblem problem(std::span<const int32_t> next_actions) const {
    return {*rows_,         next_actions, 0,
            options_.ridge, unit(),       std::clamp(options_.tolerance / 10, 1e-10, 1e-4)};
  }

  // Whether the values have stopped moving.
  bool steady(const Vector& before, const Vector& after) const {
    return after.size() == 0 || (after - before).cwiseAbs().maxCoeff() <=
                                    options_.tolerance * after.cwiseAbs().maxCoeff();
  }

  IterationOptions options_;
};

}  // namespace fastvfa
