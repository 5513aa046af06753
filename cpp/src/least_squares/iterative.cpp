// Solves the least-squares equations without forming A.
//
// With the distinct feature vectors as the rows of X, A = XᵀTX. X gives the vectors' values, T
// turns those into traced TD errors by a pass over the transitions, and Xᵀ shares them among the
// weights.
#include "least_squares/feature_blocks.hpp"
#include "least_squares/idr.hpp"
#include "least_squares/row_system.hpp"

namespace fastvfa {
namespace {

constexpr int kMostProducts = 6000;

// A transition between two rows of X. Its error is own·v(from) − next·v(to).
struct Link {
  int32_t from, to;
  double own, next;
};

class IterativeSystem final : public System {
 public:
  IterativeSystem(const RowProblem& problem, InterruptCheck& interrupts)
      : tolerance_(problem.tolerance), scales_(problem.scales()) {
    link_rows(problem, interrupts);
    if (problem.lam == 0) merge_links();
    values_.resize(x_->n_rows());
    errors_.resize(x_->n_rows());

    const Shape shape = problem.rows.shape();
    Vector squares = Vector::Zero(shape.size());
    for (int64_t row = 0; row < problem.rows.size(); ++row, interrupts.tick()) {
      const Sample s = problem.rows.sample(row, kNoAction, shape);
      s.x.for_each([&](int64_t at, double value) { squares[at] += s.rho * value * value; });
    }
    // Precondition with the diagonal of Σ x·xᵀ, because A's own diagonal can be zero or negative.
    ridge_ = preconditioner_ = weights_ = Vector::Zero(std::ssize(x_->columns()));
    for (int64_t column = 0; const int64_t at : x_->columns()) {
      const double diagonal = squares[at] + (ridge_[column] = scales_.ridge(at));
      preconditioner_[column++] = diagonal > 0 ? 1 / std::sqrt(diagonal) : 0;
    }
    for (int64_t k = 0; problem.correction && k < problem.correction->left.cols(); ++k) {
      correction_.emplace_back(preconditioned(problem.correction->left.col(k).data()),
                               preconditioned(problem.correction->right.col(k).data()));
    }
  }

  void solve(const Vector& b, Vector& solution, InterruptCheck& interrupts) override {
    Vector found(preconditioner_.size());
    for (int64_t column = 0; const int64_t at : x_->columns()) {
      const double scale = preconditioner_[column];
      found[column++] = scale > 0 ? solution[at] / scale : 0;
    }
    // The caller's check is paced for single transitions, and would wait for hundreds of products.
    InterruptCheck between_products([&] { interrupts.pause(); });
    const auto multiply = [&](const Vector& x, Vector& product) {
      between_products.tick();
      multiply_preconditioned(x, product);
    };
    const IdrOptions options{
        .s = 4, .aim = tolerance_, .tolerance = 10 * tolerance_, .most_products = kMostProducts};
    const double residual = solve_by_idr(multiply, preconditioned(b.data()), found, options);
    if (!(residual <= options.tolerance)) {
      throw DivergenceError(message(
          "the iterative solver did not converge: its relative residual is ", residual,
          ". The likely cause is features too fine for the data; raise ridge or lower gamma"));
    }
    solution.setZero();
    for (int64_t column = 0; column < found.size(); ++column) {
      solution[x_->columns()[column]] = preconditioner_[column] * found[column];
    }
  }

 private:
  // Builds X, and a link for each transition in time order.
  void link_rows(const RowProblem& problem, InterruptCheck& interrupts) {
    const EncodedRows& rows = problem.rows;
    const Shape shape = rows.shape();
    const int64_t size = rows.size();
    require(size < 1 << 30, "the iterative solver takes fewer than 2^30 transitions");
    // The vectors are each transition's own, and then any next one that is not among those.
    std::vector<int32_t> unmatched;
    links_.resize(size);
    carried_.resize(problem.lam > 0 ? size : 0);
    for (int32_t row = 0; row < size; ++row, interrupts.tick()) {
      const Sample s = rows.sample(row, problem.next_actions[row], shape);
      const bool continues = rows.continues(row + 1);
      Link& link = links_[row] = {row, row, s.rho, s.rho * s.discount};
      if (problem.lam > 0 && continues) carried_[row] = link.next * problem.lam;
      if (s.discount == 0) continue;
      const bool matched = continues && rows.action(row + 1) == problem.next_actions[row];
      link.to = matched ? row + 1 : static_cast<int32_t>(size + std::ssize(unmatched));
      if (!matched) unmatched.push_back(row);
    }
    const auto vector = [&](int64_t item) {
      if (item < size) return rows.state(item).at(rows.action(item), shape);
      const int32_t row = unmatched[item - size];
      return rows.next_state(row).at(problem.next_actions[row], shape);
    };
    std::vector<int32_t> row_of;
    x_.emplace(size + std::ssize(unmatched), vector, scales_, row_of, interrupts);
    for (Link& link : links_) {
      link.from = row_of[link.from];
      link.to = row_of[link.to];
    }
  }

  // With no trace the order is free. So repeats become one link, and the rest follow X's order.
  void merge_links() {
    std::vector<SortKey> keys(links_.size());
    for (uint32_t at = 0; at < keys.size(); ++at) {
      keys[at] = {static_cast<uint64_t>(links_[at].from) << 32 | links_[at].to, 0, at};
    }
    sort_keys(keys);
    std::vector<Link> merged;
    merged.reserve(keys.size());
    for (size_t at = 0; at < keys.size(); ++at) {
      const Link& link = links_[keys[at].item];
      if (at == 0 || keys[at].key != keys[at - 1].key) merged.push_back({link.from, link.to, 0, 0});
      merged.back().own += link.own;
      merged.back().next += link.next;
    }
    links_ = std::move(merged);
  }

  // Takes a number for each weight, and returns one for each column of X.
  Vector preconditioned(const double* numbers) const {
    Vector scaled = preconditioner_;
    for (int64_t column = 0; const int64_t at : x_->columns()) scaled[column++] *= numbers[at];
    return scaled;
  }

  void multiply_preconditioned(const Vector& x, Vector& product) {
    weights_ = preconditioner_.cwiseProduct(x);
    product = ridge_.cwiseProduct(weights_);
    x_->multiply(weights_.data(), values_.data());
    errors_.setZero();
    const auto error = [values = values_.data()](const Link& link) {
      return link.own * values[link.from] - link.next * values[link.to];
    };
    if (carried_.empty()) {
      for (const Link& link : links_) errors_[link.from] += error(link);
    } else {
      double later = 0;
      for (size_t at = links_.size(); at-- > 0;) {
        later = error(links_[at]) + carried_[at] * later;
        errors_[links_[at].from] += later;
      }
    }
    x_->add_transposed(errors_.data(), product.data());
    product = preconditioner_.cwiseProduct(product);
    for (const auto& [left, right] : correction_) product += right.dot(x) * left;
  }

  double tolerance_;
  Scales scales_;
  std::optional<FeatureBlocks> x_;
  std::vector<Link> links_;
  std::vector<double> carried_;  // ργλ, the share of the next traced error that each takes on

  // These have an entry for each column of X.
  Vector ridge_, preconditioner_, weights_;
  std::vector<std::pair<Vector, Vector>> correction_;
  // These have one for each row.
  Vector values_, errors_;
};

}  // namespace

std::unique_ptr<System> iterative_system(const RowProblem& problem, InterruptCheck& interrupts) {
  return std::make_unique<IterativeSystem>(problem, interrupts);
}

}  // namespace fastvfa
