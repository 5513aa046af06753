// Solves the equations of a large table, whose matrix has one entry for each distinct transition.
//
// Iteration is quick when the states mix quickly. When they do not, as along a long chain, each
// state has few neighbours, so an incomplete LU factorization (Saad's ILUT) is nearly exact.
#include <Eigen/IterativeLinearSolvers>
#include <Eigen/SparseCore>
#include <optional>

#include "least_squares/idr.hpp"
#include "least_squares/row_system.hpp"

namespace fastvfa {
namespace {

using SparseRows = Eigen::SparseMatrix<double, Eigen::RowMajor>;

class TableSystem final : public System {
 public:
  TableSystem(const RowProblem& problem, InterruptCheck& interrupts) : problem_(problem) {
    const Shape shape = problem.rows.shape();
    const Scales scales = problem.scales();
    Vector visits = Vector::NullaryExpr(shape.size(), [&](int64_t at) { return scales.ridge(at); });
    std::vector<Eigen::Triplet<double>> entries;
    entries.reserve(problem.rows.size() + shape.size());
    for (int64_t row = 0; row < problem.rows.size(); ++row, interrupts.tick()) {
      const Sample s = problem.rows.sample(row, problem.next_actions[row], shape);
      const auto from = static_cast<int>(s.x.first + s.x.indices[0]);
      visits[from] += s.rho;
      s.next.for_each([&](int64_t to, double) {
        entries.emplace_back(from, static_cast<int>(to), -s.rho * s.discount);
      });
    }
    visits = (visits.array() > 0).select(visits, 1.0);
    for (int at = 0; at < visits.size(); ++at) entries.emplace_back(at, at, visits[at]);
    const int pinned =
        static_cast<int>(std::max_element(visits.begin(), visits.end()) - visits.begin());
    if (problem.correction) entries.emplace_back(pinned, pinned, visits[pinned]);
    // Dividing each equation by its visits makes the residual a mean TD error.
    per_visit_ = visits.cwiseInverse();
    matrix_.resize(shape.size(), shape.size());
    matrix_.setFromTriplets(entries.begin(), entries.end());
    for (int at = 0; at < visits.size(); ++at) {
      for (SparseRows::InnerIterator entry(matrix_, at); entry; ++entry) {
        entry.valueRef() *= per_visit_[at];
      }
    }
    if (problem.correction) prepare_correction(pinned, interrupts);
  }

  void solve(const Vector& b, Vector& solution, InterruptCheck& interrupts) override {
    if (!usual_) {
      const Vector target = per_visit_.cwiseProduct(b);
      Vector found;
      if (solves_sparse(target, found, interrupts) && corrects(target, found)) {
        solution = found;
        return;
      }
      usual_ = problem_.general_system(Solver::automatic, interrupts);
    }
    usual_->solve(b, solution, interrupts);
  }

 private:
  // A correction would fill the matrix, so the Woodbury identity applies it to each solution.
  // Without it the matrix is singular if nothing terminates. So the sparse part gains a diagonal
  // entry for the most visited state, which one more outer product takes away again.
  void prepare_correction(int pinned, InterruptCheck& interrupts) {
    const Correction& given = *problem_.correction;
    const int64_t size = matrix_.rows(), rank = given.left.cols() + 1;
    correction_ = {Matrix::Zero(size, rank), Matrix::Zero(size, rank)};
    for (int64_t k = 0; k + 1 < rank; ++k) {
      for (int64_t at = 0; at < size; ++at) {
        correction_.left(at, k) = per_visit_[at] * given.left(at, k);
        correction_.right(at, k) = given.right(at, k);
      }
    }
    correction_.left(pinned, rank - 1) = -1;
    correction_.right(pinned, rank - 1) = 1;

    solved_left_.resize(size, rank);
    Vector found;
    for (int64_t k = 0; k < rank; ++k) {
      if (!solves_sparse(correction_.left.col(k), found, interrupts)) {
        usual_ = problem_.general_system(Solver::automatic, interrupts);
        return;
      }
      solved_left_.col(k) = found;
    }
    Matrix capacitance = Matrix::Identity(rank, rank);
    add_product(capacitance, 1, Matrix(correction_.right.transpose()), solved_left_);
    capacitance_.emplace(std::move(capacitance), Vector::Ones(rank));
  }

  // Turns a solution of the sparse part into one of the whole, and returns whether that is
  // accurate.
  bool corrects(const Vector& b, Vector& found) const {
    if (!problem_.correction) return true;
    const auto& [left, right] = correction_;
    found -= times(solved_left_, capacitance_->solve(transposed_times(right, found)));
    Vector residual = times(left, transposed_times(right, found)) - b;
    residual.noalias() += matrix_ * found;
    return residual.norm() <= 10 * problem_.tolerance * b.norm();
  }

  // Returns whether it found a solution that is about as exact as a direct solver's. It starts from
  // zero, so that states which never reach a reward stay at zero even when γ is 1.
  bool solves_sparse(const Vector& b, Vector& found, InterruptCheck& interrupts) {
    // With no discount, values can be so much larger than rewards that rounding leaves more error.
    const double tolerance = problem_.correction ? problem_.tolerance : 1e-9;
    // A product is so cheap here that a larger s would not repay its work on the vectors.
    IdrOptions options{.s = 1, .aim = 1e-13, .tolerance = tolerance, .most_products = 600};
    const auto multiply = [&](const Vector& x, Vector& product) {
      interrupts.tick();
      product.noalias() = matrix_ * x;
    };
    found.setZero(b.size());
    if (!factors_) {
      if (solve_by_idr(multiply, b, found, options) <= tolerance) return true;
      factors_.emplace(matrix_);
      found.setZero();
    }
    if (factors_->info() != Eigen::Success) return false;
    options.preconditioner = [&](const Vector& x, Vector& result) { result = factors_->solve(x); };
    return solve_by_idr(multiply, b, found, options) <= tolerance;
  }

  const RowProblem& problem_;
  SparseRows matrix_;
  Vector per_visit_;
  std::optional<Eigen::IncompleteLUT<double>> factors_;  // once plain iteration has failed

  // The problem's correction, with its equations scaled like the matrix's. With M for the matrix,
  // the other two are M⁻¹·left and I + rightᵀ·M⁻¹·left.
  Correction correction_;
  Matrix solved_left_;
  std::optional<Factorization> capacitance_;

  std::unique_ptr<System> usual_;  // the general solver, once this one has failed
};

}  // namespace

bool is_large_table(const RowProblem& problem) {
  const Shape shape = problem.rows.shape();
  // Without a ridge the matrix may be singular, which the direct solver reports.
  if (shape.dense || shape.size() <= 1000 || problem.lam != 0 || problem.ridge == 0.0) return false;
  // The entries take 40 bytes for each transition while they are sorted.
  if (problem.rows.size() > 1 << 23) return false;
  for (int64_t row = 0; row < problem.rows.size(); ++row) {
    const Sample s = problem.rows.sample(row, problem.next_actions[row], shape);
    if (s.x.count != 1 || s.next.count > 1 || s.x.values || s.next.values) return false;
  }
  return true;
}

std::unique_ptr<System> table_system(const RowProblem& problem, InterruptCheck& interrupts) {
  return std::make_unique<TableSystem>(problem, interrupts);
}

}  // namespace fastvfa
