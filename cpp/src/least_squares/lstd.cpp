// LSTD(λ) (Boyan 2002) and LSTD-Q (Lagoudakis and Parr 2003).
#include "least_squares/equations.hpp"
#include "least_squares/row_system.hpp"
#include "least_squares/solved_on_demand.hpp"

namespace fastvfa {
namespace {

class BatchLstd final : public SolvedOnDemand<Lstd> {
 public:
  BatchLstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options)
      : SolvedOnDemand(std::move(features), n_actions), options_(options) {
    require_between(options.lam, 0, n_actions == 1, "lam");
    check_ridge(options.ridge);
    check_solver(shape_, options.solver);
    clear();
  }

  bool multi_step() const override { return options_.lam > 0; }

  void add_features(const FeatureVector& x, const double* amounts, double* sum) const override {
    for (int action = 0; action < shape_.actions; ++action) {
      const Terms terms = Terms::of(x).at(action, shape_);
      terms.for_each([&](int64_t at, double value) {
        sum[(at - terms.first) * shape_.columns + terms.first / shape_.features] +=
            amounts[action] * value;
      });
    }
  }

  void solve_transposed(std::span<double> c, Pacer& pacer) override {
    require(rows_ && options_.lam == 0 && c.size() == n_weights(), "this needs an audited LSTD(0)");
    auto given = Matrix::Map(c.data(), shape_.columns, shape_.features);
    const Vector target = rows_->reduced(given.transpose().reshaped());
    Vector found = Vector::Zero(target.size());
    const RowProblem stored = problem();
    stored.system(options_.solver, pacer)->solve(target, found, true, pacer);
    given = rows_->expanded(found).reshaped(shape_.features, shape_.columns).transpose();
  }

  void serialize(Archive& archive) override {
    SolvedOnDemand::serialize(archive);
    if (equations_) equations_->serialize(archive);
    archive.bounded("held", holding_, 0, 1);
    if (!holding_) return;
    held_x_.serialize(archive, "held.features", *features(), shape_.actions);
    archive.bounded("held.action", held_.action, 0, shape_.actions - 1);
    archive.scalar("held.reward", held_.reward);
    archive.scalar("held.discount", held_.discount);
    archive.scalar("held.rho", held_.rho);
    archive.bounded("held.continues", held_continues_, 0, 1);
  }

 private:
  // A row with no next action waits for the next row to show it, and is left out if none does.
  void add(const Experience& e, bool continues) override {
    if (std::exchange(holding_, false) && continues) {
      held_.next_action = e.action;
      add_row(held_x_, &e.x, held_, held_continues_);
    }
    const int next_action = shape_.actions == 1 ? 0 : e.next_action;
    const Transition row{e.action, e.reward, e.discount, e.rho, next_action, nullptr};
    if (next_action != kNoAction || e.discount == 0) return add_row(e.x, e.next_x, row, continues);
    held_x_ = e.x;
    held_ = row;
    held_continues_ = continues;
    holding_ = true;
  }

  void add_row(const FeatureVector& x, const FeatureVector* next_x, const Transition& row,
               bool continues) {
    const Terms state = Terms::of(x), next = row.discount == 0 ? Terms{} : Terms::of(*next_x);
    if (rows_) return rows_->add(state, &next, row, continues);
    equations_->add({state.at(row.action, shape_),
                     row.discount == 0 ? next : next.at(row.next_action, shape_), row.reward,
                     row.discount, row.rho, continues});
  }

  void clear() override {
    holding_ = false;
    const bool large = !shape_.dense && shape_.size() > kMostDirectWeights;
    if (options_.audited || options_.solver == Solver::iterative ||
        (options_.solver == Solver::automatic && large)) {
      rows_.emplace(shape_);
    } else {
      equations_.emplace(shape_, options_.lam, options_.ridge, unit());
    }
  }

  void absorb(const SolvedOnDemand& other) override {
    if (rows_) return SolvedOnDemand::absorb(other);
    equations_->merge(*static_cast<const BatchLstd&>(other).equations_);
  }

  RowProblem problem() const {
    return {*rows_, rows_->next_actions(), options_.lam, options_.ridge, unit()};
  }

  Solution solve(Pacer& pacer) const override {
    Solution solution(shape_);
    if (equations_) {
      solution.weights = equations_->weights(pacer);
      return solution;
    }
    const RowProblem stored = problem();
    Vector weights = Vector::Zero(rows_->shape().size());
    const double level = stored.scales().level();
    stored.system(options_.solver, pacer)->solve(stored.b(level), weights, false, pacer);
    solution.weights = rows_->expanded(weights).array() + level;
    if (options_.audited) solution.support = Support(*rows_, pacer);
    return solution;
  }

  LstdOptions options_;
  std::optional<Equations> equations_;
  FeatureVector held_x_;
  Transition held_{};
  bool holding_ = false, held_continues_ = false;
};

}  // namespace

std::shared_ptr<Lstd> lstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options) {
  return std::make_shared<BatchLstd>(std::move(features), n_actions, options);
}

}  // namespace fastvfa
