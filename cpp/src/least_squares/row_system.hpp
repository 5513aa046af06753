// The equations of stored rows, for one choice of next actions.
#pragma once

#include <memory>
#include <span>

#include "least_squares/encoded_rows.hpp"
#include "least_squares/scales.hpp"
#include "least_squares/system.hpp"

namespace fastvfa {

// Past some thousands of weights, sparse features are cheaper to iterate over than to factor.
inline bool iterates(const Shape& shape, Solver solver) {
  return solver == Solver::automatic ? !shape.dense && shape.size() > 5000
                                     : solver == Solver::iterative;
}

struct RowProblem {
  const EncodedRows& rows;
  std::span<const int32_t> next_actions;  // kNoAction where a row does not bootstrap
  double lam;
  Ridge ridge;
  bool unit;
  double tolerance = 1e-7;  // of an iterative solve's residual, relative to b

  // sum += Σ e·error(row, sample), by one backward pass.
  template <class Error>
  void add_traced(Vector& sum, Error error) const {
    const Shape shape = rows.shape();
    double later = 0;
    for (int64_t row = rows.size(); row-- > 0;) {
      const Sample sample = rows.sample(row, next_actions[row], shape);
      const int32_t* soon = rows.state(std::max<int64_t>(row - 16, 0)).indices;
      prefetch(soon);
      prefetch(soon, 64);
      const double amount = sample.rho * (error(row, sample) + sample.discount * lam * later);
      sample.x.add_to(sum.data(), amount);
      later = sample.continues ? amount : 0;
    }
  }

  // For the weights less `level`. `rewards`, every `stride`, stand in for the rows' own.
  Vector b(double level, const double* rewards = nullptr, int64_t stride = 0) const;
  Scales scales() const;

  // It refers to this problem, which must outlive it.
  std::unique_ptr<System> system(Solver solver, InterruptCheck& interrupts) const;
};

// Refuses at once a choice of solver that could never work for this shape.
void check_solver(const Shape& shape, Solver solver);

std::unique_ptr<System> iterative_system(const RowProblem& problem);

}  // namespace fastvfa
