// Monte Carlo, n-step TD and the offline λ-return (Sutton and Barto 2018, §7.1 and §12.1).
#include <tuple>
#include <utility>

#include "fastvfa/rules/returns.hpp"
#include "fastvfa/rules/rules.hpp"
#include "features/feature_queue.hpp"
#include "rules/linear_rule.hpp"

namespace fastvfa {
namespace {

// An episode whose queue passes either limit is treated as truncated, so that memory stays bounded.
// The default step size updates each state as soon as its return is complete, so only an episode
// with next to no discount fills its queue, and it can be allowed more.
constexpr size_t kMostWaitingTransitions = 100'000, kMostWaitingByDefault = 4'000'000;
constexpr size_t kMostWaitingBytes = 1 << 30;

// An update need not wait for rewards whose weight in its return is below this.
constexpr double kNegligibleWeight = 1e-4;

// A step of 1/n on the n-th sample would give their plain mean. Features that overlap need more.
constexpr double kAveragingGain = 2;
constexpr size_t kLongBatch = 500;

template <class Store>
class ForwardView final : public LinearRule<Store> {
 public:
  ForwardView(FeaturesPtr features, int64_t n_actions, const TdOptions& options, int64_t horizon)
      : LinearRule<Store>(std::move(features), n_actions, options), horizon_(horizon) {
    require(horizon == kWholeEpisode || (horizon >= 1 && horizon <= 10'000),
            "n must be between 1 and 10000, got ", horizon);
    this->traits_.multi_step &= horizon > 1;
    this->traits_.has_trace = false;
    this->traits_.learns_later = true;
    this->traits_.needs_level = horizon != kWholeEpisode || options.lam < 1 || n_actions > 1;
    // An n-step return has about the horizon of a λ-return with this λ.
    this->traits_.lam *= 1 - 1 / static_cast<double>(horizon);
  }

  double learn(const Transition& e) override {
    const bool relative = horizon_ == kWholeEpisode && this->step_sizer_.is_relative();
    const size_t most = relative ? kMostWaitingByDefault : kMostWaitingTransitions;
    if (states_.size() >= most || states_.bytes() >= kMostWaitingBytes) end_episode();
    this->guard_.observe_reward(e.reward);
    if (relative && next_reward_weight() < kNegligibleWeight * kNegligibleWeight)
      update_completed_returns();
    const double visits = relative && this->n_actions() == 1 ? visits_sharing_return(e) : 1;
    double row[kFields];
    row[kReward] = e.reward;
    row[kDiscount] = e.discount;
    row[kNextValue] = e.next_value - this->level().moved;
    row[kRho] = e.rho;
    row[kAction] = e.action;
    row[kStep] = static_cast<double>(e.step);
    row[kSharedVisits] = visits;
    row[kTraceRatio] = e.trace_ratio;
    row[kRewardWeight] = relative ? next_reward_weight() * decay_of(row) : 1;
    has_log_ = e.source == Source::log || (has_log_ && states_.size() > 0);
    states_.push(e.x);
    rows_.push(row, kFields);
    last_step_ = 0;
    if (std::cmp_less(states_.size(), horizon_)) return std::numeric_limits<double>::quiet_NaN();

    double weight = 1;  // the newest reward's weight in the oldest return
    for (size_t at = 0; e.may_be_revised && at + 1 < states_.size(); ++at) {
      weight *= field(at, kDiscount) * lam_after(at);
    }
    compute_returns();
    const double error = update(pop(returns_[0]), e.may_be_revised);
    last_step_ *= e.may_be_revised ? weight : 0;
    return error;
  }

  // The one-step error. A predictor's is from the value before the last update. Otherwise its
  // errors would stay to one side even once the weights had settled, and the level would chase
  // them.
  WeightedError level_error(const Transition& e, double) override {
    const bool telescopes = e.continues && this->n_actions() == 1;
    return {this->target_of(e) - (telescopes ? e.prior_value : this->store_.value(e.x, e.action))};
  }

  void revise(double correction) override {
    if (last_step_ != 0) this->store_.add_weights(x_, action_, last_step_ * correction);
    if (states_.size() == 0) return;
    const size_t last = states_.size() - 1;
    field(last, kNextValue) += correction / field(last, kDiscount);
  }

  void end_episode() override {
    LinearRule<Store>::end_episode();
    update_oldest_rows(states_.size());
  }

  std::any take_episode() override {
    last_step_ = 0;
    return std::pair(std::exchange(states_, {}), std::exchange(rows_, {}));
  }

  void put_episode(std::any& episode) override {
    std::tie(states_, rows_) =
        std::any_cast<std::pair<FeatureQueue, Queue<double>>>(std::move(episode));
  }

  void serialize_episode(Archive& archive, std::any& any) override {
    auto& [states, rows] = Rule::episode_in<std::pair<FeatureQueue, Queue<double>>>(archive, any);
    serialize_queue(archive, states, rows);
  }

  void reset() override {
    clear_queue();
    LinearRule<Store>::reset();
  }

  void set_weights(std::span<const double> weights) override {
    clear_queue();
    LinearRule<Store>::set_weights(weights);
  }

  void serialize(Archive& archive) override {
    LinearRule<Store>::serialize(archive);
    archive.flag("has_log", has_log_);
    const bool leaves_out = archive.leaves_out(has_log_);
    if (leaves_out && has_log_ && (states_.size() > 0 || last_step_ != 0))
      archive.report(Lost::log);
    FeatureQueue no_states;
    Queue<double> no_rows;
    double no_step = 0, &last_step = leaves_out ? no_step : last_step_;
    serialize_queue(archive, leaves_out ? no_states : states_, leaves_out ? no_rows : rows_);
    archive.scalar("td.last_step", last_step);
    archive.bounded("last.action", action_, 0, this->n_actions() - 1);
    if (last_step != 0) x_.serialize(archive, "last", *this->features(), this->n_actions());
  }

 private:
  // The numbers that `rows_` holds for each queued transition.
  enum Field {
    kReward,
    kDiscount,
    kNextValue,
    kRho,
    kAction,
    kStep,
    kSharedVisits,
    kRewardWeight,
    kTraceRatio,
    kFields
  };

  struct Return {
    double value = 0;
    double heaviest = 1;  // the largest weight that importance ratios give to a TD error in it
  };

  // A state that has left the queue. It is valid until the next one joins.
  struct Sample {
    FeatureVector x;
    const double* row;
    Return target;
    double least_fraction = 0;  // of the error, that all the visits which share its return remove
  };

  void serialize_queue(Archive& archive, FeatureQueue& states, Queue<double>& rows) {
    states.serialize(archive, *this->features(), this->n_actions());
    rows.serialize(archive, "queue.rows");
    Archive::check(rows.size() == kFields * states.size(), "queue.rows");
    for (size_t at = 0; at < rows.size(); at += kFields) {
      Archive::check(rows[at + kAction] >= 0 && rows[at + kAction] < this->n_actions() &&
                         std::abs(rows[at + kStep]) < 1e18,
                     "queue.rows");
    }
  }

  double& field(size_t row, Field which) { return rows_[row * kFields + which]; }

  // The λ of this transition's return, scaled by the next transition's importance ratio.
  double lam_after(size_t row) {
    return row + 1 < states_.size() ? this->lam_ * field(row + 1, kTraceRatio) : 0;
  }

  // The factor by which a transition lowers the weight of later rewards. An importance ratio is
  // left out, since the next one may undo it.
  double decay_of(const double* row) const {
    return row[kDiscount] * this->lam_ * (row[kRho] == 1 ? row[kTraceRatio] : 1);
  }

  // The weight that the next reward will have in the oldest queued return.
  double next_reward_weight() {
    return states_.size() == 0 ? 1 : field(states_.size() - 1, kRewardWeight);
  }

  // Updates the states whose returns later rewards can barely change. The rest of a long episode
  // then bootstraps from what those updates taught.
  [[gnu::noinline]] void update_completed_returns() {
    size_t completed = states_.size();
    for (double weight = 1; completed > 0; --completed) {
      if ((weight *= decay_of(&field(completed - 1, kReward))) < kNegligibleWeight) break;
    }
    update_oldest_rows(completed);
    double weight = 1;
    for (size_t at = 0; at < states_.size(); ++at) {
      field(at, kRewardWeight) = weight *= decay_of(&field(at, kReward));
    }
  }

  // Estimates how many recent visits to this state share one return. The step size is divided by
  // that number, or the latest episode would outweigh all the others. The store's eligibility trace
  // does the counting, and moves no weight here.
  double visits_sharing_return(const Transition& e) {
    Store& store = this->store_;
    store.decay(std::exchange(this->decay_, e.discount * this->lam_));
    const double earlier = store.products(e.x, 0).trace, norm = store.squared_norm(e.x, 0);
    store.add_trace(e.x, 0, 1);
    return norm > 0 ? 1 + std::abs(earlier) / norm : 1;
  }

  [[gnu::noinline]] void update_oldest_rows(size_t count) {
    compute_returns();
    try {
      if (count >= kLongBatch && !this->traits_.needs_level && this->step_sizer_.is_relative()) {
        update_long_batch(count);
      } else {
        for (size_t at = 0; at < count; ++at) update(pop(returns_[at]), false);
      }
    } catch (const DivergenceError&) {
      clear_queue();
      throw;
    }
    last_step_ = 0;
  }

  void compute_returns() {
    returns_.resize(states_.size());
    // The level may have moved since the transitions were queued, so it is applied only now.
    const Level level = this->level();
    Return later;
    for (size_t at = states_.size(); at-- > 0;) {
      const double discount = field(at, kDiscount);
      later.value = lambda_return(level.centered(field(at, kReward), discount), discount,
                                  lam_after(at), field(at, kNextValue) + level.moved, later.value);
      later.heaviest = std::max(discount * lam_after(at) * later.heaviest, 1.0);
      returns_[at] = later;
    }
  }

  Sample pop(const Return& target) { return {states_.pop(), rows_.pop(kFields), target}; }

  // Learns a predictor's Monte Carlo returns when very many come at once. They amount to only a few
  // independent samples, so the step size is kept from falling with their number. Their mean error
  // goes into the level. They are learned in order of falling step size, because in time order each
  // stretch of a slow episode would undo the one before.
  void update_long_batch(size_t count) {
    std::vector<Sample> samples;
    double sum = 0, sharing = 0;
    for (size_t at = 0; at < count; ++at) {
      Sample& sample = samples.emplace_back(pop(returns_[at]));
      sum += sample.target.value - this->store_.products(sample.x, 0).weights;
      sharing = sharing * sample.row[kDiscount] + 1;
      sample.least_fraction = kAveragingGain * std::min(sharing / (sample.row[kStep] + 1), 1.0);
    }
    const double seen = samples.back().row[kStep] + 1;
    const bool has_level = this->features()->traits().constant.count > 0;
    const double shift = has_level ? sum / std::max<double>(seen / kAveragingGain, count) : 0;
    this->levels()[0].raise(shift);
    std::ranges::stable_sort(samples, {}, [](const Sample& s) { return s.row[kSharedVisits]; });
    for (Sample& sample : samples) {
      sample.target.value -= shift;
      update(sample, false);
    }
    // The rest of the queue bootstraps from values that leave the level out.
    for (size_t at = 0; at < states_.size(); ++at) field(at, kNextValue) -= shift;
  }

  double update(const Sample& sample, bool revisable) {
    const auto& [x, row, target, least_fraction] = sample;
    action_ = static_cast<int>(row[kAction]);
    const Transition e{.x = x,
                       .action = action_,
                       .rho = row[kRho] * target.heaviest,
                       .step = static_cast<int64_t>(row[kStep])};
    const double error =
        this->guard_.checked(target.value - this->store_.products(x, action_).weights, e);
    // A predictor's last n visits all learn from one reward, as those in a trace do, so the cap has
    // to allow for them. Those that share a whole episode's return have been counted instead.
    const bool piles_up =
        this->n_actions() == 1 && horizon_ != kWholeEpisode && !StepSizer::is_early(e);
    const double decay = piles_up ? row[kDiscount] * this->traits_.lam : 0;
    last_step_ = this->step_size(e, decay, true, row[kSharedVisits]);
    if (least_fraction > 0 && e.rho == 1) {
      const auto norm = [&] { return this->store_.squared_norm(e.x, action_); };
      const double fraction = std::min(least_fraction / row[kSharedVisits], 1.0);
      last_step_ = std::max(last_step_, fraction * this->step_sizer_.capped(kLargestNumber, norm));
    }
    last_step_ *= row[kRho];
    this->store_.add_weights(x, action_, last_step_ * error);
    if (revisable) x_.assign(x);
    this->step_sizer_.track_error_sign(error, e);
    return error;
  }

  void clear_queue() {
    states_ = {};
    rows_ = {};
    last_step_ = 0;
  }

  int64_t horizon_;
  FeatureQueue states_;
  Queue<double> rows_;
  std::vector<Return> returns_;
  bool has_log_ = false;  // some of the queued transitions came from a log

  // For `revise`: the features and action that were last updated, and the step size with which the
  // newest target entered that update.
  FeatureBuffer x_;
  int action_ = 0;
  double last_step_ = 0;
};

}  // namespace

RulePtr forward_view(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                     int64_t horizon) {
  return on_store<ForwardView>(std::move(features), n_actions, options, horizon);
}

}  // namespace fastvfa
