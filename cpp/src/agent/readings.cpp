// What a learner tells its `Monitor` about each transition. None of it changes what is learned.
// A rule with `kLearnsAtOnce` adds to the sums directly, in step.hpp.
#include <numeric>

#include "fastvfa/agent/learner.hpp"

namespace fastvfa {

void Learner::report_to(Monitor* monitor, const Readings& so_far) {
  monitor_ = monitor;
  readings_ = so_far;
  note_level();
}

// `preferences` are the numbers that `action` was chosen by, if they are at hand. Using them saves
// a pass through a network.
Stream::Worth Learner::worth_of(const FeatureVector& x, Mask mask, const int* action,
                                const double* preferences) {
  const auto fresh_values = [&] {
    rule_->online_values(x, scratch_values_.data());
    return scratch_values_.data();
  };
  if (const int outputs = rule_->n_outputs(); outputs > 0) {
    const double* values = fresh_values();
    const double mean = std::accumulate(values, values + outputs, 0.0) / outputs;
    return {mean, mean};
  }
  const double* values = preferences ? preferences : fresh_values();
  const double greatest = rule_->branches().greatest(values, mask);
  if (!action) return {greatest, greatest};
  // A random action may be one that the rule excludes, and so has no preference for.
  if (values[*action] == std::numeric_limits<double>::lowest()) values = fresh_values();
  return {greatest, rule_->branches().mean(values, action)};
}

void Learner::read_start(Mask mask, const double* preferences) {
  if (!monitor_) return;
  stream_.worth = worth_of(*stream_.features, mask, action(), preferences);
  // The inlined step reads the value from here. No rule does, in an episode's first transition.
  if (rule_->traits().target != Target::none) stream_.greatest = stream_.worth->greatest;
}

[[gnu::noinline]] void Learner::read_state(const int* taken) {
  worth_ = stream_.worth ? *stream_.worth : worth_of(*stream_.features, nullptr, taken, nullptr);
  const std::span levels = rule_->levels();
  level_before_ = levels[0];
  if (levels.size() > 1) {
    const auto add = [](double sum, const Level& level) { return sum + level.value; };
    level_before_.value = std::accumulate(levels.begin(), levels.end(), 0.0, add) / levels.size();
  }
  level_before_.rate += rule_->online_rate() - (level_.active() ? level_.withheld(0) : 0);
}

[[gnu::noinline]] void Learner::read_outcome(const Outcome& outcome, double discount, double error,
                                             const int* next_action, const double* preferences) {
  const Rule::Traits& traits = rule_->traits();
  Stream::Worth next;
  double bootstrap = 0;
  if (outcome.terminated) {
    discount = 0;
  } else if (traits.target != Target::none) {
    const double* values = stream_.values.data();
    next = {stream_.greatest, next_action ? rule_->branches().mean(values, next_action) : 0};
    bootstrap = stream_.bootstrap;
  } else {
    next = worth_of(*stream_.features, outcome.mask, next_action, preferences);
    bootstrap = traits.evaluates_behavior ? next.taken : next.greatest;
  }
  stream_.worth = next_action && stream_.is_open() ? std::optional(next) : std::nullopt;

  if (traits.learns_later || std::isnan(error)) {
    error = level_before_.centered(outcome.reward, discount) + discount * bootstrap - worth_.taken;
  } else if (rule_->n_outputs() > 1 && traits.has_td_errors) {
    const std::span errors = output_errors();
    const auto add = [](double sum, double own) { return sum + std::abs(own); };
    error = std::accumulate(errors.begin(), errors.end(), 0.0, add) / errors.size();
  }
  readings_.error += std::abs(error);
  readings_.value += worth_.greatest + level_before_.value;
  const double step_size = rule_->step_size_at(steps_ - 1);
  if (std::isnan(step_size)) {
    ++readings_.without_step_size;
  } else {
    readings_.step_size += step_size;
  }
  monitor_->take_readings();
}

}  // namespace fastvfa
