// Solves the least-squares equations without forming A.
//
// With the distinct feature vectors as the rows of X, A = XᵀTX. X gives the vectors' values, T
// turns those into traced TD errors by a pass over the transitions, and Xᵀ shares them among the
// weights.
#include "least_squares/block_jacobi.hpp"
#include "least_squares/feature_blocks.hpp"
#include "least_squares/idr.hpp"
#include "least_squares/row_system.hpp"

namespace fastvfa {
namespace {

// A transition between two rows of X. Its error is own·v(from) − next·v(to).
struct Link {
  int32_t from, to;
  double own, next;
};

class IterativeSystem final : public System {
 public:
  IterativeSystem(const RowProblem& problem, InterruptCheck& interrupts)
      : options_{.s = 4,
                 .aim = problem.tolerance,
                 .tolerance = 10 * problem.tolerance,
                 .most_products = 6000},
        scales_(problem.scales()) {
    link_rows(problem, interrupts);
    const std::vector<SortKey> order = links_in_order_of_rows();
    if (problem.lam == 0) merge_links(order);
    values_.resize(x_->n_rows());
    errors_.resize(x_->n_rows());

    find_scales(problem.rows, interrupts);
    if (x_->overlapping()) precondition(problem, order, interrupts);
    for (int64_t k = 0; problem.correction && k < problem.correction->left.cols(); ++k) {
      correction_.emplace_back(scaled(problem.correction->left.col(k).data()),
                               scaled(problem.correction->right.col(k).data()));
    }
  }

  void solve(const Vector& b, Vector& solution, InterruptCheck& interrupts) override {
    Vector found(scale_.size());
    for (int64_t column = 0; const int64_t at : x_->columns()) {
      const double scale = scale_[column];
      found[column++] = scale > 0 ? solution[at] / scale : 0;
    }
    // The caller's check is paced for single transitions, and would wait for hundreds of products.
    InterruptCheck between_products([&] { interrupts.pause(); });
    const auto multiply = [&](const Vector& x, Vector& product) {
      between_products.tick();
      multiply_scaled(x, product);
    };
    const double residual = solve_by_idr(multiply, scaled(b.data()), found, options_);
    if (!(residual <= options_.tolerance)) {
      throw DivergenceError(message(
          "the iterative solver did not converge: its relative residual is ", residual,
          ". The likely cause is features too fine for the data; raise ridge or lower gamma"));
    }
    solution.setZero();
    for (int64_t column = 0; column < found.size(); ++column) {
      solution[x_->columns()[column]] = scale_[column] * found[column];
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

  std::vector<SortKey> links_in_order_of_rows() const {
    std::vector<SortKey> keys(links_.size());
    for (uint32_t at = 0; at < keys.size(); ++at) {
      keys[at] = {static_cast<uint64_t>(links_[at].from) << 32 | links_[at].to, 0, at};
    }
    sort_keys(keys);
    return keys;
  }

  // With no trace the order is free. So repeats become one link, and the rest follow X's order.
  void merge_links(const std::vector<SortKey>& keys) {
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

  // The scales come from the diagonal of Σ x·xᵀ, because A's own can be zero or negative.
  void find_scales(const EncodedRows& rows, InterruptCheck& interrupts) {
    const Shape shape = rows.shape();
    std::vector<double> squares(shape.size());
    for (int64_t row = 0; row < rows.size(); ++row, interrupts.tick()) {
      const Sample s = rows.sample(row, kNoAction, shape);
      s.x.for_each([&](int64_t at, double value) { squares[at] += s.rho * value * value; });
    }
    for (Vector* each : {&ridge_, &scale_, &weights_}) each->resize(std::ssize(x_->columns()));
    for (int64_t column = 0; const int64_t at : x_->columns()) {
      ridge_[column] = scales_.ridge(at);
      const double diagonal = squares[at] + ridge_[column];
      scale_[column++] = diagonal > 0 ? 1 / std::sqrt(diagonal) : 0;
    }
  }

  // X numbers its columns as its sorted rows first use them, so neighbours overlap, as block Jacobi
  // needs. The blocks keep only the first step of a trace, which is exact at λ = 0 and λ = 1.
  void precondition(const RowProblem& problem, const std::vector<SortKey>& order,
                    InterruptCheck& interrupts) {
    const Shape shape = problem.rows.shape();
    std::vector<int32_t> numbers(shape.size(), -1);
    for (int32_t column = 0; const int64_t at : x_->columns()) numbers[at] = column++;
    DiagonalBlocks blocks(std::move(numbers), ridge_.size());
    for (const SortKey& key : order) {
      interrupts.tick();
      Sample s = problem.rows.sample(key.item, problem.next_actions[key.item], shape);
      s.discount *= 1 - problem.lam;
      blocks.add(s);
    }
    for (int64_t column = 0; column < ridge_.size(); ++column)
      blocks.diagonal(column) += ridge_[column];
    options_.preconditioner = [inverse = BlockJacobi(blocks, scale_, interrupts)](
                                  const Vector& x, Vector& result) { inverse.apply(x, result); };
  }

  // Takes a number for each weight, and returns one for each column of X.
  Vector scaled(const double* numbers) const {
    Vector result = scale_;
    for (int64_t column = 0; const int64_t at : x_->columns()) result[column++] *= numbers[at];
    return result;
  }

  void multiply_scaled(const Vector& x, Vector& product) {
    weights_ = scale_.cwiseProduct(x);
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
    product = scale_.cwiseProduct(product);
    for (const auto& [left, right] : correction_) product += right.dot(x) * left;
  }

  IdrOptions options_;
  Scales scales_;
  std::optional<FeatureBlocks> x_;
  std::vector<Link> links_;
  std::vector<double> carried_;  // ργλ, the share of the next traced error that each takes on

  // These have an entry for each column of X. The solver sees S·A·S, where S has `scale_` on its
  // diagonal, so that every weight counts alike in the residual.
  Vector ridge_, scale_, weights_;
  std::vector<std::pair<Vector, Vector>> correction_;
  // These have one for each row.
  Vector values_, errors_;
};

}  // namespace

std::unique_ptr<System> iterative_system(const RowProblem& problem, InterruptCheck& interrupts) {
  return std::make_unique<IterativeSystem>(problem, interrupts);
}

}  // namespace fastvfa
