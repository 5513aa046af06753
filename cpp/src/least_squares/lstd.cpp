// LSTD(λ) (Boyan 2002) and LSTD-Q (Lagoudakis and Parr 2003).
#include "least_squares/equations.hpp"
#include "least_squares/row_system.hpp"
#include "least_squares/solved_on_demand.hpp"

namespace fastvfa {
namespace {

class BatchLstd final : public SolvedOnDemand {
 public:
  BatchLstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options)
      : SolvedOnDemand(std::move(features), n_actions, options.n_outputs), options_(options) {
    require_between(options.lam, 0, n_actions == 1, "lam");
    check_ridge(options.ridge);
    check_solver(shape_, options.solver);
    traits_.multi_step = options.lam > 0;
    clear();
  }

  bool awaits_next_action() const override { return holding_; }

  void serialize(Archive& archive) override {
    SolvedOnDemand::serialize(archive);
    const bool leaves_out = archive.leaves_out(has_log_);
    if (equations_ && leaves_out) equations_->without_rows(in_episode_).serialize(archive);
    if (equations_ && !leaves_out) equations_->serialize(archive);
    if (n_outputs() > 0) {
      archive.fixed("outputs.totals", span_of(totals_));
      std::vector<double> none;
      archive.growing("outputs.rewards", leaves_out_rows(archive) ? none : rewards_);
      Archive::check(std::ssize(rewards_) == outputs() * (rows_ ? rows_->size() : shape_.size()),
                     "outputs.rewards");
    }
    if (holding_ && in_episode_ && leaves_out && has_log_) archive.report(Lost::log);
    bool holding = holding_ && !leaves_out;
    archive.flag("held", holding);
    if (archive.loading()) holding_ = holding;
    if (!holding) return;
    held_x_.serialize(archive, "held.features", *features(), shape_.actions);
    archive.bounded("held.action", held_.action, 0, shape_.actions - 1);
    archive.scalar("held.reward", held_.reward);
    archive.scalar("held.discount", held_.discount);
    archive.scalar("held.rho", held_.rho);
    archive.flag("held.continues", held_continues_);
  }

 private:
  // A transition with no next action is held until the following one supplies it. It is dropped if
  // the episode does not continue.
  void add(const Transition& e, bool continues) override {
    if (std::exchange(holding_, false) && continues) {
      held_.next_action = e.action;
      add_row(held_x_, &e.x, held_, held_continues_);
    }
    const int next_action = shape_.actions == 1 ? 0 : e.next_action;
    const RowFields row{e.action, e.reward, e.discount, e.rho, next_action, nullptr};
    if (next_action != kNoAction || e.discount == 0) {
      add_row(e.x, e.next_x, row, continues);
      if (n_outputs() > 0) add_rewards(e);
      return;
    }
    held_x_.assign(e.x);
    held_ = row;
    held_continues_ = continues;
    holding_ = true;
  }

  void add_row(const FeatureVector& x, const FeatureVector* next_x, const RowFields& row,
               bool continues) {
    const bool ends = row.discount == 0;
    if (rows_) {
      const Terms next = ends ? Terms{} : Terms::of(*next_x);
      return rows_->add(Terms::of(x), &next, row, continues);
    }
    equations_->add({Terms::of(x).at(row.action, shape_),
                     Terms::of(ends ? x : *next_x).at(ends ? 0 : row.next_action, shape_),
                     row.reward, row.discount, row.rho, continues});
  }

  // Outputs share A, and differ only in b.
  void add_rewards(const Transition& e) {
    if (!e.rewards) shared_reward_.setConstant(outputs(), e.reward);
    const auto rewards = Vector::Map(e.rewards ? e.rewards : shared_reward_.data(), outputs());
    totals_ += e.rho * rewards;
    if (rows_) return void(rewards_.insert(rewards_.end(), rewards.begin(), rewards.end()));
    const double scale = equations_->trace_scale();
    (options_.lam > 0 ? equations_->trace() : Terms::of(e.x))
        .for_each([&](int64_t at, double value) {
          if (value != 0)
            Vector::Map(&rewards_[at * outputs()], outputs()) += scale * value * rewards;
        });
  }

  std::vector<double> levels(const Scales& scales) const {
    if (n_outputs() == 0) return {scales.level()};
    std::vector<double> each;
    for (const double total : totals_) each.push_back(scales.level(total));
    return each;
  }

  void clear() override {
    holding_ = false;
    if (iterates(shape_, options_.solver)) {
      rows_.emplace(shape_);
    } else {
      equations_.emplace(shape_, options_.lam, options_.ridge, unit());
    }
    totals_.setZero(n_outputs());
    rewards_.assign(rows_ ? 0 : n_outputs() * shape_.size(), 0);
  }

  void merge_data(const SolvedOnDemand& other) override {
    const auto& same = static_cast<const BatchLstd&>(other);
    if (rows_) {
      SolvedOnDemand::merge_data(other);
      rewards_.insert(rewards_.end(), same.rewards_.begin(), same.rewards_.end());
    } else {
      equations_->merge(*same.equations_);
      std::ranges::transform(rewards_, same.rewards_, rewards_.begin(), std::plus());
    }
    totals_ += same.totals_;
  }

  RowProblem problem() const {
    return {*rows_, rows_->next_actions(), options_.lam, options_.ridge, unit()};
  }

  Solution solve(InterruptCheck& interrupts) const override {
    Solution solution(shape_, outputs());
    auto columns = solution.weights.reshaped(shape_.size(), outputs());
    if (equations_) {
      Matrix b = equations_->b();
      if (n_outputs() > 0) b = Matrix::Map(rewards_.data(), outputs(), shape_.size()).transpose();
      columns = equations_->weights(std::move(b), levels(equations_->scales()), interrupts);
      return solution;
    }
    const RowProblem stored = problem();
    const auto system = stored.system(options_.solver, interrupts);
    for (int k = 0; const double level : levels(stored.scales())) {
      Vector weights = Vector::Zero(rows_->shape().size());
      const double* rewards = rewards_.empty() ? nullptr : &rewards_[k];
      system->solve(stored.b(level, rewards, outputs()), weights, interrupts);
      columns.col(k++) = rows_->expanded(weights).array() + level;
    }
    return solution;
  }

  LstdOptions options_;
  std::optional<Equations> equations_;

  // For several outputs. `totals_` is each one's Σρr. `rewards_` is a matrix with a column for each
  // output: the rewards of each stored transition, or if none are stored, the vectors b.
  Vector totals_, shared_reward_;
  std::vector<double> rewards_;

  FeatureBuffer held_x_;
  RowFields held_{};
  bool holding_ = false, held_continues_ = false;
};

}  // namespace

RulePtr lstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options) {
  return std::make_shared<BatchLstd>(std::move(features), n_actions, options);
}

}  // namespace fastvfa
