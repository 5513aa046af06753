// Solves the least-squares equations with Eigen's BiCGSTAB. It never forms A, and multiplies by it
// with a pass over the stored transitions.
#include <Eigen/IterativeLinearSolvers>
#include <functional>

#include "least_squares/row_system.hpp"

namespace fastvfa {
class Operator;
}

template <>
struct Eigen::internal::traits<fastvfa::Operator> : traits<SparseMatrix<double>> {};

namespace fastvfa {

// A matrix that is only a function, in the form that Eigen's "Matrix-free solvers" page gives.
class Operator : public Eigen::EigenBase<Operator> {
 public:
  using Scalar = double;
  using RealScalar = double;
  using StorageIndex = int;
  enum {
    ColsAtCompileTime = Eigen::Dynamic,
    MaxColsAtCompileTime = Eigen::Dynamic,
    IsRowMajor = 0
  };

  Operator(Eigen::Index size, std::function<Vector(const Vector&)> times)
      : size_(size), times_(std::move(times)) {}

  Eigen::Index rows() const { return size_; }
  Eigen::Index cols() const { return size_; }
  Vector operator*(const Vector& vector) const { return times_(vector); }

 private:
  Eigen::Index size_;
  std::function<Vector(const Vector&)> times_;
};

namespace {

constexpr int kMostIterations = 3000;

class IterativeSystem final : public System {
 public:
  explicit IterativeSystem(const RowProblem& problem)
      : problem_(problem), shape_(problem.rows.shape()) {
    const Scales scales = problem.scales();
    ridge_ = Vector::NullaryExpr(shape_.size(), [&](int64_t at) { return scales.ridge(at); });
    // Precondition with the diagonal of Σ x·xᵀ, because A's own diagonal can be zero or negative.
    preconditioner_ = ridge_;
    for (int64_t row = 0; row < problem.rows.size(); ++row) {
      const Sample s = problem.rows.sample(row, kNoAction, shape_);
      s.x.for_each([&](int64_t at, double value) { preconditioner_[at] += s.rho * value * value; });
    }
    for (int64_t at = 0; at < preconditioner_.size(); ++at) {
      preconditioner_[at] =
          scales.seen(at) && preconditioner_[at] > 0 ? 1 / std::sqrt(preconditioner_[at]) : 0;
    }
  }

  void solve(const Vector& b, Vector& solution, InterruptCheck& interrupts) override {
    const Operator preconditioned(shape_.size(), [&](const Vector& vector) -> Vector {
      interrupts.tick();
      return preconditioner_.cwiseProduct(times(preconditioner_.cwiseProduct(vector)));
    });
    // Eigen 5.0 takes its tolerance as absolute, so the right-hand side is scaled to a norm of 1.
    const double length = preconditioner_.cwiseProduct(b).norm();
    if (length == 0) return void(solution.setZero());
    const Vector target = preconditioner_.cwiseProduct(b) / length;
    const Vector guess =
        (preconditioner_.array() > 0).select(solution.cwiseQuotient(preconditioner_) / length, 0.0);
    Eigen::BiCGSTAB<Operator, Eigen::IdentityPreconditioner> solver(preconditioned);
    solver.setTolerance(problem_.tolerance).setMaxIterations(kMostIterations);
    const Vector found = solver.solveWithGuess(target, guess);
    // The solver's own residual is a running estimate, and can drift from the true one.
    const double residual = (preconditioned * found - target).norm();
    if (!(residual <= 10 * problem_.tolerance)) {
      throw DivergenceError(message(
          "the iterative solver did not converge in ", solver.iterations(),
          " iterations: its relative residual is ", residual,
          ". The likely cause is features too fine for the data; raise ridge or lower gamma"));
    }
    solution = length * preconditioner_.cwiseProduct(found);
  }

 private:
  Vector times(const Vector& w) const {
    Vector product = ridge_.cwiseProduct(w);
    // The pass runs backwards, so a transition's next state has usually just been valued.
    Terms later;
    double later_value = 0;
    problem_.add_traced(product, [&](int64_t, const Sample& s) {
      const bool known = s.next.indices == later.indices && s.next.first == later.first &&
                         s.next.count == later.count;
      const double next_value = known ? later_value : s.next.dot(w.data());
      later = s.x;
      later_value = s.x.dot(w.data());
      return later_value - s.discount * next_value;
    });
    const Correction* correction = problem_.correction;
    for (int64_t k = 0; correction && k < correction->left.cols(); ++k) {
      product += correction->right.col(k).dot(w) * correction->left.col(k);
    }
    return product;
  }

  const RowProblem& problem_;
  Shape shape_;
  Vector ridge_, preconditioner_;
};

}  // namespace

std::unique_ptr<System> iterative_system(const RowProblem& problem) {
  return std::make_unique<IterativeSystem>(problem);
}

}  // namespace fastvfa
