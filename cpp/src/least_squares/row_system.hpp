// The least-squares equations of stored transitions, for one choice of next actions.
#pragma once

#include <memory>
#include <span>

#include "least_squares/encoded_rows.hpp"
#include "least_squares/scales.hpp"
#include "least_squares/system.hpp"

namespace fastvfa {

// Whether to use the iterative solver. It beats factoring past some thousands of sparse weights.
inline bool iterates(const Shape& shape, Solver solver) {
  return solver == Solver::automatic ? !shape.dense && shape.size() > 5000
                                     : solver == Solver::iterative;
}

struct RowProblem {
  const EncodedRows& rows;
  std::span<const int32_t> next_actions;  // kNoAction where a transition does not bootstrap
  double lam;
  Ridge ridge;
  bool unit;
  double tolerance = 1e-7;  // of an iterative solve's residual, relative to b
  const Correction* correction = nullptr;

  // sum += Σ e·error(row, sample), where e is the eligibility trace. One backward pass does this
  // without forming e.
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

  // The right-hand side for the unknowns w − level. If `rewards` is given, every `stride`th entry
  // of it replaces a stored reward.
  Vector b(double level, const double* rewards = nullptr, int64_t stride = 0) const;
  Scales scales() const;

  // The result refers to this problem, which must outlive it.
  std::unique_ptr<System> system(Solver solver, InterruptCheck& interrupts) const;
  // The same, by a method that suits any features.
  std::unique_ptr<System> general_system(Solver solver, InterruptCheck& interrupts) const;
};

// Throws if the solver cannot work for this shape, so that the error comes before any learning.
void check_solver(const Shape& shape, Solver solver);

std::unique_ptr<System> iterative_system(const RowProblem& problem, InterruptCheck& interrupts);

// Whether each state has a single binary feature, and a sparse matrix would beat a dense one.
bool is_large_table(const RowProblem& problem);
// For a problem that `is_large_table`. It falls back on `general_system` if it cannot converge.
std::unique_ptr<System> table_system(const RowProblem& problem, InterruptCheck& interrupts);

}  // namespace fastvfa
