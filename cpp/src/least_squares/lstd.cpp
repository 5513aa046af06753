// LSTD(λ) (Boyan 2002) and LSTD-Q (Lagoudakis and Parr 2003).
#include "least_squares/average_reward.hpp"
#include "least_squares/equations.hpp"
#include "least_squares/row_system.hpp"
#include "least_squares/solved_on_demand.hpp"

namespace fastvfa {
namespace {

class BatchLstd final : public SolvedOnDemand, public SolvedRates, public RunLearning {
 public:
  BatchLstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options)
      : SolvedOnDemand(std::move(features), n_actions, options.n_outputs), options_(options) {
    require_between(options.lam, 0, n_actions == 1, "lam");
    check_ridge(options.ridge);
    check_solver(shape_, options.solver);
    traits_.multi_step = options.lam > 0;
    traits_.evaluates_behavior = true;
    clear();
  }

  bool awaits_next_action() const override { return holding_; }

  bool takes_runs() const override {
    return equations_ && shape_.actions == 1 && n_outputs() == 0 && !rate_sums_;
  }

  void learn_run(const Run& run) override {
    equations_->add(run);
    count_added(static_cast<int64_t>(run.count));
  }

  std::vector<double> solved_rates() const override {
    std::vector<double> rates;
    for (int k = 0; rate_sums_ && k < outputs(); ++k) {
      rates.push_back(
          rate_sums_->rate(k, solved_weights().segment(k * shape_.size(), shape_.size())));
    }
    return rates;
  }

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
    if (rate_sums_) {
      rate_sums_->serialize(archive);
      traces_.serialize(archive);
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
    if (rate_sums_ && !continues && !resumed_) {
      rate_sums_->add_start(Terms::of(e.x).at(e.action, shape_));
    }
    if (std::exchange(holding_, false) && continues) {
      held_.next_action = e.action;
      add_row(held_x_, &e.x, held_, held_continues_);
      if (rate_sums_) add_to_rate(held_x_, &e.x, held_, held_continues_, nullptr);
    }
    const int next_action = shape_.actions == 1 ? 0 : e.next_action;
    const RowFields row{e.action, e.reward, e.discount, e.rho, next_action, nullptr};
    if (next_action != kNoAction || e.discount == 0) {
      add_row(e.x, e.next_x, row, continues);
      if (n_outputs() > 0) add_rewards(e);
      if (rate_sums_) add_to_rate(e.x, e.next_x, row, continues, e.rewards);
      return;
    }
    held_x_.assign(e.x);
    held_ = row;
    held_continues_ = continues;
    holding_ = true;
  }

  void add_row(const FeatureVector& x, const FeatureVector* next_x, const RowFields& row,
               bool continues) {
    if (rows_) {
      const Terms next = row.discount == 0 ? Terms{} : Terms::of(*next_x);
      return rows_->add(Terms::of(x), &next, row, continues);
    }
    equations_->add(sample(x, next_x, row, continues));
  }

  [[gnu::always_inline]] Sample sample(const FeatureVector& x, const FeatureVector* next_x,
                                       const RowFields& row, bool continues) const {
    const bool ends = row.discount == 0;
    return {Terms::of(x).at(row.action, shape_),
            Terms::of(ends ? x : *next_x).at(ends ? 0 : row.next_action, shape_),
            row.reward,
            row.discount,
            row.rho,
            continues};
  }

  // Call it after `add_row`, which brings the trace up to date.
  [[gnu::noinline]] void add_to_rate(const FeatureVector& x, const FeatureVector* next_x,
                                     const RowFields& row, bool continues, const double* rewards) {
    const Sample s = sample(x, next_x, row, continues);
    rate_sums_->add(s, rewards);
    if (equations_) traces_.add(s, *equations_, options_.lam);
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
    if (!options_.average_reward) return;
    rate_sums_.emplace(shape_, options_.lam, outputs());
    traces_ = TraceSums(rows_ ? 0 : shape_.size());
  }

  void merge_data(const SolvedOnDemand& other) override {
    const auto& same = static_cast<const BatchLstd&>(other);
    require(same.options_.average_reward == options_.average_reward,
            "other must be another learner of the same kind");
    if (rows_) {
      SolvedOnDemand::merge_data(other);
      rewards_.insert(rewards_.end(), same.rewards_.begin(), same.rewards_.end());
    } else {
      equations_->merge(*same.equations_);
      std::ranges::transform(rewards_, same.rewards_, rewards_.begin(), std::plus());
    }
    totals_ += same.totals_;
    if (!rate_sums_) return;
    rate_sums_->merge(*same.rate_sums_);
    traces_.merge(same.traces_);
  }

  RowProblem problem() const {
    return {*rows_, rows_->next_actions(), options_.lam, options_.ridge, unit()};
  }

  Solution solve(InterruptCheck& interrupts) const override {
    Solution solution(shape_, outputs());
    auto columns = solution.weights.reshaped(shape_.size(), outputs());
    if (rate_sums_) {
      if (rate_sums_->empty()) return solution;
      columns = rows_ ? differential_from_rows(interrupts) : differential_from_sums(interrupts);
      return solution;
    }
    if (equations_) {
      columns = equations_->weights(summed_b(), levels(equations_->scales()), interrupts);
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

  // A column for each output.
  Matrix summed_b() const {
    if (n_outputs() == 0) return equations_->b();
    return Matrix::Map(rewards_.data(), outputs(), shape_.size()).transpose();
  }

  Matrix differential_from_sums(InterruptCheck& interrupts) const {
    const DifferentialProblem differential(*rate_sums_, traces_);
    const auto system = equations_->system(&differential.correction());
    return differential.weights(summed_b(), *system, equations_->scales(),
                                DifferentialProblem::kDirectAccuracy, interrupts);
  }

  Matrix differential_from_rows(InterruptCheck& interrupts) const {
    const RowProblem stored = problem();
    Matrix b(rows_->shape().size(), outputs());
    for (int k = 0; k < outputs(); ++k) {
      b.col(k) = stored.b(0, rewards_.empty() ? nullptr : &rewards_[k], outputs());
    }
    const auto compacted = [&](const Vector& sum) { return rows_->compacted(sum); };
    const Matrix solved = differential_weights(stored, rate_sums_->renumbered(compacted),
                                               std::move(b), options_.solver, interrupts);
    Matrix weights(shape_.size(), outputs());
    for (int k = 0; k < outputs(); ++k) weights.col(k) = rows_->expanded(solved.col(k));
    return weights;
  }

  LstdOptions options_;
  std::optional<Equations> equations_;

  // For several outputs. `totals_` is each one's Σρr. `rewards_` is a matrix with a column for each
  // output: the rewards of each stored transition, or if none are stored, the vectors b.
  Vector totals_, shared_reward_;
  std::vector<double> rewards_;

  // For the average reward. `traces_` is empty if the transitions are stored.
  std::optional<RateSums> rate_sums_;
  TraceSums traces_{0};

  FeatureBuffer held_x_;
  RowFields held_{};
  bool holding_ = false, held_continues_ = false;
};

}  // namespace

RulePtr lstd(FeaturesPtr features, int64_t n_actions, const LstdOptions& options) {
  return std::make_shared<BatchLstd>(std::move(features), n_actions, options);
}

}  // namespace fastvfa
