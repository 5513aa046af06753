#include "least_squares/row_system.hpp"

#include "least_squares/equations.hpp"

namespace fastvfa {

void check_solver(const Shape& shape, Solver solver) {
  require(!shape.dense || solver != Solver::iterative,
          "solver is 'iterative', which needs sparse features");
  if (shape.dense || solver == Solver::direct) Equations::require_room(shape);
}

Vector RowProblem::b(double level, const double* rewards, int64_t stride) const {
  Vector sum = Vector::Zero(rows.shape().size());
  add_traced(sum, [=](int64_t row, const Sample& s) {
    return (rewards ? rewards[row * stride] : s.reward) - level * s.x.count * (1 - s.discount);
  });
  return sum;
}

Scales RowProblem::scales() const {
  const Shape shape = rows.shape();
  Scales scales(shape, ridge, unit);
  for (int64_t row = 0; row < rows.size(); ++row)
    scales.observe(rows.sample(row, next_actions[row], shape));
  return scales;
}

std::unique_ptr<System> RowProblem::system(Solver solver, InterruptCheck& interrupts) const {
  const bool as_table = solver == Solver::automatic && is_large_table(*this);
  return as_table ? table_system(*this, interrupts) : general_system(solver, interrupts);
}

std::unique_ptr<System> RowProblem::general_system(Solver solver,
                                                   InterruptCheck& interrupts) const {
  const Shape shape = rows.shape();
  if (iterates(shape, solver)) return iterative_system(*this, interrupts);
  Equations equations(shape, lam, ridge, unit);
  for (int64_t row = 0; row < rows.size(); ++row, interrupts.tick()) {
    equations.add(rows.sample(row, next_actions[row], shape));
  }
  return equations.system(correction);
}

}  // namespace fastvfa
