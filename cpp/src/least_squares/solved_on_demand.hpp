// The base of the batch rules, which solve for their weights only when those are next needed.
#pragma once

#include <optional>

#include "fastvfa/least_squares/least_squares.hpp"
#include "fastvfa/rules/capabilities.hpp"
#include "least_squares/encoded_rows.hpp"
#include "least_squares/support.hpp"

namespace fastvfa {

struct Solution {
  explicit Solution(const Shape& shape, int outputs = 1)
      : weights(Vector::Zero(shape.size() * outputs)),
        support(shape),
        unsupported(shape.actions, 1.0) {}

  void serialize(Archive& archive, const std::string& name, const Shape& shape) {
    archive.fixed(name + ".weights", span_of(weights));
    support.serialize(archive, name + ".support", shape.features);
    archive.fixed(name + ".unsupported", std::span(unsupported));
    archive.bounded(name + ".reason", stop.reason, 0, 2);
    archive.count(name + ".iterations", stop.iterations);
  }

  Vector weights;
  Support support;
  std::vector<double> unsupported;
  Stop stop;
  double rate = 0;  // the reward per step; a rule that sets it also saves it
};

class SolvedOnDemand : public Rule,
                       public DeferredLearning,
                       public Preferences,
                       public Mergeable,
                       public SolveReport {
 public:
  bool restricts_actions() const final { return rows_.has_value(); }
  bool settled() const final { return settled_; }

  void settle(InterruptCheck& interrupts) final {
    if (settled_) return;
    solution_ = checked_solution(interrupts);
    settled_ = true;
  }

  void values(const FeatureVector& x, double* out) final {
    settle_now();
    values_under(solution_, x, out);
  }

  // These are the values that it explores by, so they call for no new solution.
  void online_values(const FeatureVector& x, double* out) final {
    values_under(acting_ ? *acting_ : solution_, x, out);
  }

  double online_rate() const final { return (acting_ ? *acting_ : solution_).rate; }

  void values_of_rows(const Observations& rows, RowRange range, double* out,
                      InterruptCheck& interrupts) final {
    settle(interrupts);
    Rule::values_of_rows(rows, range, out, interrupts);
  }

  // Solving after every step would be far too slow. So exploration uses an earlier solution, which
  // is renewed when the data have grown by half, and by at least 500 transitions.
  void preferences(std::span<const DecisionState> states, bool exploring, double* out) final {
    const bool outgrown = 2 * (count_ - acting_count_) >= std::max<int64_t>(acting_count_, 1000);
    if (!exploring) settle_now();
    if (exploring && (!acting_ || outgrown)) {
      settle_now();
      acting_ = solution_;
      acting_->rate = mean_solved_rate();
      acting_count_ = count_;
    }
    const Solution& used = exploring ? *acting_ : solution_;
    for (const auto& [x, legal, _] : states) {
      values_under(used, x, out);
      if (rows_) used.support.allow(Terms::of(x), legal, allowed_.data());
      for (int action = 0; rows_ && action < shape_.actions; ++action) {
        if (!allowed_[action]) out[action] = std::numeric_limits<double>::lowest();
      }
      out += shape_.actions;
    }
  }

  double learn(const Transition& e) final {
    settled_ = false;
    has_log_ |= e.source == Source::log;
    add(e, std::exchange(in_episode_, true));
    ++count_;
    return std::numeric_limits<double>::quiet_NaN();
  }

  void end_episode() final { in_episode_ = resumed_ = false; }

  // No trace is kept across a change of stream, only the fact that the episode has begun.
  std::any take_episode() final {
    const bool begun = in_episode_ || resumed_;
    end_episode();
    return begun;
  }

  void put_episode(std::any& episode) final {
    const bool* begun = std::any_cast<bool>(&episode);
    resumed_ = begun && *begun;
  }

  void serialize_episode(Archive& archive, std::any& episode) final {
    archive.flag("begun", episode_in<bool>(archive, episode));
  }

  void reset() final {
    clear();
    solution_ = Solution(shape_, outputs());
    acting_.reset();
    count_ = acting_count_ = 0;
    has_log_ = false;
    settled_ = true;
  }

  void merge(const Rule& other) final {
    const auto* same = dynamic_cast<const SolvedOnDemand*>(&other);
    require(same && same != this && typeid(*same) == typeid(*this) &&
                same->shape_.features == shape_.features &&
                same->shape_.actions == shape_.actions && same->shape_.columns == shape_.columns &&
                same->shape_.dense == shape_.dense && same->n_outputs() == n_outputs() &&
                same->rows_.has_value() == rows_.has_value(),
            "other must be another learner of the same kind");
    merge_data(*same);
    count_ += same->count_;
    has_log_ |= same->has_log_;
    settled_ = in_episode_ = false;
  }

  Stop stop() const final { return solution_.stop; }
  std::vector<double> unsupported() const final { return solution_.unsupported; }

  void lack_of_support(const FeatureVector& x, double* out) final {
    require(rows_.has_value(), "this learner keeps no rows, so it cannot tell what they support");
    solution_.support.lack_of_support(Terms::of(x), out);
  }

  void get_weights(std::span<double> out) final {
    settle_now();
    const int width = shape_.columns * outputs();
    Matrix::Map(out.data(), width, shape_.features) =
        solution_.weights.reshaped(shape_.features, width).transpose();
  }

  // The assigned weights hold until the next transition.
  void set_weights(std::span<const double> weights) final {
    const int width = shape_.columns * outputs();
    solution_.weights.reshaped(shape_.features, width) =
        Matrix::Map(weights.data(), width, shape_.features).transpose();
    acting_.reset();
    settled_ = true;
  }

  void serialize(Archive& archive) override {
    archive.flag("has_log", has_log_);
    if (leaves_out_rows(archive)) {
      // Every solve needs all the transitions, so if a log's are left out, the agent's own go too.
      settle(archive.interrupts());
      EncodedRows(shape_).serialize(archive);
      archive.report(Lost::learning);
    } else if (rows_) {
      rows_->serialize(archive);
    }
    solution_.serialize(archive, "solution", shape_);
    bool acting = acting_.has_value();
    archive.flag("acting", acting);
    if (acting && !acting_) acting_.emplace(shape_, outputs());
    if (acting) acting_->serialize(archive, "acting", shape_);
    archive.count("acting.count", acting_count_);
    archive.count("count", count_);
    archive.flag("settled", settled_);
    archive.flag("in_episode", in_episode_);
  }

 protected:
  SolvedOnDemand(FeaturesPtr features, int64_t n_actions, int64_t n_outputs = 0)
      : Rule(std::move(features), n_actions, n_outputs),
        shape_(checked_shape()),
        solution_(shape_, outputs()),
        allowed_(n_actions) {
    traits_.thread_safe_values = true;
  }

  // Takes in one transition. `continues` says that it follows the last one in the same episode. By
  // default, it is stored in `rows_`.
  virtual void add(const Transition& e, bool continues) {
    const Terms next = e.next_x ? Terms::of(*e.next_x) : Terms{};
    rows_->add(Terms::of(e.x), &next,
               {e.action, e.reward, e.discount, e.rho, e.next_action, e.next_mask}, continues);
  }
  // Discards all the data.
  virtual void clear() { rows_.emplace(shape_); }
  // Adds the data of another rule, which the caller has checked is of the same type and shape.
  virtual void merge_data(const SolvedOnDemand& other) { rows_->merge(*other.rows_); }

  // Computes the solution from the data alone, so that reading the weights changes no later result.
  virtual Solution solve(InterruptCheck& interrupts) const = 0;

  // Accounts for transitions that were added without `learn`.
  void count_added(int64_t transitions) {
    settled_ = false;
    count_ += transitions;
  }

  int outputs() const { return std::max(n_outputs(), 1); }
  const Vector& solved_weights() const { return solution_.weights; }
  double solved_rate() const { return solution_.rate; }
  void serialize_rate(Archive& archive) { archive.scalar("solution.rate", solution_.rate); }
  bool unit() const { return features()->traits().unit; }

  bool leaves_out_rows(const Archive& archive) const {
    return archive.leaves_out(has_log_) && rows_ && rows_->size() > 0;
  }

  Shape shape_;
  std::optional<EncodedRows> rows_;
  bool has_log_ = false, in_episode_ = false;
  bool resumed_ = false;  // the open episode began before another stream's turn

 private:
  Shape checked_shape() const {
    require_memory(32.0 * static_cast<double>(n_weights()), "the weights", "use fewer features");
    return Shape::of(*this);
  }

  double mean_solved_rate() const {
    const auto* solved = dynamic_cast<const SolvedRates*>(this);
    const std::vector<double> rates = solved ? solved->solved_rates() : std::vector<double>{};
    return rates.empty() ? 0 : Vector::Map(rates.data(), std::ssize(rates)).mean();
  }

  Solution checked_solution(InterruptCheck& interrupts) const {
    Solution solution = solve(interrupts);
    if (rows_) solution.support.restore_numbering(*rows_);
    if (solution.weights.allFinite()) return solution;
    throw DivergenceError(
        "the solution overflowed; the likely cause is too small a ridge, so raise it");
  }

  void values_under(const Solution& solution, const FeatureVector& x, double* out) const {
    for (int action = 0; action < shape_.actions; ++action) {
      out[action] = Terms::of(x).at(action, shape_).dot(solution.weights.data());
    }
    for (int output = 1; output < outputs(); ++output) {
      out[output] = Terms::of(x).dot(solution.weights.data() + output * shape_.size());
    }
  }

  Solution solution_;
  std::optional<Solution> acting_;
  int64_t count_ = 0, acting_count_ = 0;
  bool settled_ = true;
  std::vector<uint8_t> allowed_;
};

}  // namespace fastvfa
