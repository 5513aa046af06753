// Drives a rule: it encodes observations, tracks the open episode, and forms each transition's
// target. A predictor is a learner with one action.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fastvfa/agent/actor.hpp"
#include "fastvfa/agent/behavior.hpp"
#include "fastvfa/agent/checks.hpp"
#include "fastvfa/agent/level_tracker.hpp"
#include "fastvfa/agent/monitor.hpp"
#include "fastvfa/agent/stream.hpp"

namespace fastvfa {

// Every call checks its input, and throws std::invalid_argument before it changes anything.
class Learner final : public Actor {
 public:
  Learner(RulePtr rule, double gamma, const Exploration& exploration, const Random& random);
  Learner(const Learner&) = delete;

  // Starts an episode, and returns the action to take. Any open episode counts as truncated.
  int begin(const Observation& obs, Mask mask);

  // Learns from the last action's outcome. Returns the next action, or `kNoAction` at the end.
  int step(const Outcome& outcome);

  // Chooses an action without learning, and returns its entry in each branch.
  const int* act(const Observation& obs, Mask mask, Mode mode);

  // Calls `begin` or `step`. For several environments at once, use `Streams`.
  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;
  void play(Stretch& stretch) override;

  // With several branches, the functions above return only an action's first entry. This has all.
  const int* action() const {
    return stream_.entries.empty() ? &stream_.action : &stream_.entries[0];
  }
  int action_width() const override { return rule_->branches().count(); }

  // Learns from a transition that the caller chose, and returns its TD error. One that does not
  // start where the last one ended begins a new episode.
  double update(const RawTransition& given, Source source = Source::given);

  // Learns from each transition of a log. An episode that is left open carries on in the next call.
  void partial_fit(const Transitions& data, InterruptCheck& interrupts,
                   Source source = Source::log);

  // Resets the rule, learns from each transition of a log, and closes the last episode.
  void fit(const Transitions& data, InterruptCheck& interrupts);

  // Checks a log and prepares the rule as `fit` or `partial_fit` would, for a caller that then
  // passes the transitions to `update` itself. Entry i of the result says whether transition i
  // starts where the one before ended. There is one extra entry at the end.
  std::vector<uint8_t> start_log(const Transitions& data, bool from_scratch,
                                 InterruptCheck& interrupts);

  // Closes the open episode, as if it had been truncated.
  void end_episode();

  // Moves the open episode, with its trace, into `stream`.
  void set_aside(Stream& stream);

  // Closes any open episode, and reopens the one in `stream`. It is that of environment
  // `number`, of the `n_streams` that are taking turns.
  void resume(Stream& stream, int number, int n_streams);

  // `begin` and `step` for a caller that has already encoded the observation and chosen the action.
  // They take the features, and leave a spare buffer in their place.
  void begin_encoded(FeatureBufferPtr& features, Mask mask, const int* action,
                     const double* values);
  void step_encoded(FeatureBufferPtr& next_features, const Outcome& outcome, const int* next_action,
                    const double* next_values);

  // The action values of an observation, or of the open episode's latest one. The result is valid
  // until the next call.
  std::span<const double> values(const Observation& obs);
  std::span<const double> current_values();

  // These give what the rule's functions of the same names do, with the level added.
  void values_of_rows(const Observations& rows, double* out, InterruptCheck& interrupts);
  void get_weights(std::span<double> out);

  // The last TD error of each output, if the rule has `OutputErrors`. It is valid until the next
  // call.
  std::span<const double> output_errors() const { return level_.output_errors(); }

  // Sets how the level is learned. Throws if a setting is out of range.
  void configure_level(const LevelOptions& options) { level_.configure(options); }

  // The estimated reward per step of each output, in the differential form.
  std::vector<double> reward_rates() const { return level_.reward_rates(); }

  // Throws if there are too many or too few weights, or one is beyond ±`kLargestNumber`.
  void check_weights(std::span<const double> weights) const;
  // Checks the weights, replaces the rule's, and clears its eligibility trace.
  void set_weights(std::span<const double> weights);

  // Counts the transitions of another learner that was merged into this one's rule.
  void count_merged(int64_t steps);

  // Throws if the learner was loaded without its stored transitions, and so lost at least `needed`.
  void require_not_lost(Lost needed) const;

  // Adds each later transition to these sums, and tells `monitor`. With null, the sums mean
  // nothing.
  void report_to(Monitor* monitor, const Readings& so_far);
  const Readings& readings() const { return readings_; }

  // What optimism is taking from each reward.
  double optimism() const { return level_.margin(); }

  // It changes when the weights are replaced, which leaves every trace that was set aside stale.
  int64_t generation() const { return generation_; }

  Rule& rule() { return *rule_; }
  DeferredLearning* deferred() { return deferred_; }  // null if the rule learns at once
  Behavior& behavior() { return behavior_; }
  Random& random() { return random_; }
  const InputSpec& input() const { return input_; }
  int n_actions() const { return rule_->n_actions(); }
  int64_t steps() const { return steps_; }
  Source last_source() const { return source_; }
  int64_t episode_token() const override { return episode_token_; }

  void serialize(Archive& archive);

 private:
  template <class>
  friend struct Steps;
  template <class>
  friend struct Loops;

  void take_from(Source source);
  void follow(bool continues);
  void shift_prior_values(double sign);
  void add_level(std::span<double> values) const;
  bool skips(const Transition& t);
  void adjust_level(const WindowEnd& last);
  std::vector<uint8_t> check_log(const Transitions& data, bool carry_on,
                                 InterruptCheck& interrupts);

  // For the monitor: at the start of an episode, and before and after each transition is learned.
  void read_start(Mask mask, const double* preferences);
  void read_state(const int* taken);
  void read_outcome(const Outcome& outcome, double discount, double error, const int* next_action,
                    const double* preferences);
  Stream::Worth worth_of(const FeatureVector& x, Mask mask, const int* action,
                         const double* preferences);
  const double* last_preferences() const {
    return behavior_.has_preferences() ? behavior_.last_preferences().data() : nullptr;
  }
  void note_level() {
    level_value_ = rule_->levels()[0].value;
    withheld_ = level_.withheld(0);
  }

  RulePtr rule_;
  DeferredLearning* deferred_;
  const StepFunctions& step_functions_;
  const Features& features_;
  InputSpec input_;
  double gamma_;
  Random random_;
  int64_t steps_ = 0;
  Behavior behavior_;
  LevelTracker level_;

  Stream stream_;
  int stream_number_ = 0, n_streams_ = 1;
  int64_t episode_token_ = 0;
  int64_t generation_ = 0;         // counts the times that the weights were replaced
  Source source_ = Source::given;  // of the latest transitions
  Lost lost_ = Lost::nothing;

  Monitor* monitor_ = nullptr;
  Readings readings_;
  double level_value_ = 0, withheld_ = 0;  // copies, which a step reads in one instruction each
  Stream::Worth worth_;                    // of the state that is being learned
  Level level_before_;

  FeatureBufferPtr next_ = std::make_unique<FeatureBuffer>();
  FeatureBufferPtr scratch_ = std::make_unique<FeatureBuffer>();
  std::vector<double> scratch_values_;
  std::vector<int> taken_, greedy_;  // the entries of actions with several branches
  ObservationBuffer obs_buffer_, next_buffer_;
};

}  // namespace fastvfa
