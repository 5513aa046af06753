// One transition at a time. Logs of them are in logs.cpp.
#include "fastvfa/agent/learner.hpp"

#include <utility>

#include "agent/loops.hpp"

namespace fastvfa {

constinit const StepFunctions kStepsOfAnyRule = Loops<Rule>::functions();

Learner::Learner(RulePtr rule, double gamma, const Exploration& exploration, const Random& random)
    : rule_(std::move(rule)),
      deferred_(dynamic_cast<DeferredLearning*>(rule_.get())),
      step_functions_(rule_->step_functions ? *rule_->step_functions : kStepsOfAnyRule),
      features_(*rule_->features()),
      input_(features_.traits().input),
      gamma_(gamma),
      random_(random),
      behavior_(*rule_, exploration, steps_),
      level_(*rule_),
      stream_(rule_->branches()),
      scratch_values_(rule_->n_values()) {
  require_between(gamma, 0, 1, "gamma");
  if (features_.traits().per_action) input_.shape.insert(input_.shape.begin(), n_actions());
}

[[gnu::noinline]] int Learner::begin(const Observation& obs, Mask mask) {
  require_not_lost(Lost::learning);
  features_.encode(obs, *scratch_);
  behavior_.choose({*scratch_, mask, stream_.is_open() ? nullptr : &stream_.held}, Mode::exploring,
                   random_);
  begin_encoded(scratch_, mask, behavior_.chosen().data(), last_preferences());
  return stream_.action;
}

const int* Learner::act(const Observation& obs, Mask mask, Mode mode) {
  behavior_.choose(obs, mask, mode, random_, mode == Mode::exploring ? &stream_.held : nullptr);
  return behavior_.chosen().data();
}

void Learner::begin_encoded(FeatureBufferPtr& features, Mask mask, const int* action,
                            const double* values) {
  take_from(Source::own);
  end_episode();
  std::swap(stream_.features, features);
  stream_.phase = Stream::Phase::acting;
  stream_.take(action);
  read_start(mask, values);
}

int Learner::step(const Outcome& outcome) { return step_functions_.step(*this, outcome); }

int Learner::respond(const Event& event) {
  return event.starts ? begin(event.outcome->obs, event.outcome->mask) : step(*event.outcome);
}

void Learner::respond_to_all(std::span<const Event> events, int* actions) {
  for (const Event& event : events) {
    respond(event);
    actions = std::copy_n(action(), action_width(), actions);
  }
}

void Learner::play(Stretch& stretch) { step_functions_.play(*this, stretch); }

void Learner::step_encoded(FeatureBufferPtr& next_features, const Outcome& outcome,
                           const int* next_action, const double* next_values) {
  std::swap(next_, next_features);
  if (monitor_) read_state(action());
  const double error = step_functions_.learn(*this, {.action = stream_.action,
                                                     .outcome = outcome,
                                                     .next_action = *next_action,
                                                     .next_entries = next_action,
                                                     .next_values = next_values});
  if (*next_action != kNoAction) stream_.take(next_action);
  if (!monitor_) return;
  read_outcome(outcome, gamma_, error, *next_action == kNoAction ? nullptr : next_action,
               next_values);
}

double Learner::update(const RawTransition& given, Source source) {
  check_transition(given, *rule_);
  if (!stream_.entries.empty()) check_entries(given, rule_->branches());
  with_context([] { return "obs"; }, [&] { features_.encode(given.obs, *scratch_); });
  if (!given.outcome.terminated) {
    with_context([] { return "next_obs"; }, [&] { features_.encode(given.outcome.obs, *next_); });
  }
  const bool continues = stream_.is_open() && stream_.is_at(*scratch_);
  require_not_lost(continues && source_ == Source::log ? Lost::log : Lost::learning);
  require(continues || !stream_.is_open() || !deferred_ || !deferred_->awaits_next_action(),
          "obs is not the next_obs of the last row, which had no next_action and did not end its "
          "episode; give rows in time order with each end marked, or give next_action");
  take_from(source);
  follow(continues);
  std::swap(stream_.features, scratch_);
  if (!monitor_) return step_functions_.learn(*this, given);

  stream_.worth.reset();  // The caller may not have taken the action that it said it would.
  read_state(stream_.entries.empty() ? &given.action : given.entries);
  const double error = step_functions_.learn(*this, given);
  const int* next_action = stream_.entries.empty() ? &given.next_action : given.next_entries;
  read_outcome(given.outcome, given.discount.value_or(gamma_), error,
               given.next_action == kNoAction ? nullptr : next_action, nullptr);
  return error;
}

// Notes where the next transitions come from. They are about to replace the stream's features.
void Learner::take_from(Source source) {
  behavior_.logs_only = source == Source::log && (behavior_.logs_only || steps_ == 0);
  source_ = source;
  stream_.digest = 0;
}

[[gnu::noinline]] void Learner::end_episode() {
  if (stream_.is_open()) stream_.held.release();
  stream_.has_values = false;
  stream_.phase = Stream::Phase::closed;
  stream_.unsettled_discount = 0;
  ++episode_token_;
  level_.end_episode();
  rule_->end_episode();  // this comes last, since a rule that learns now may diverge
}

void Learner::set_aside(Stream& stream) {
  shift_prior_values(-1);
  stream_number_ = 0;
  n_streams_ = 1;
  if (!stream_.is_open()) return;
  stream_.rule_episode = rule_->take_episode();
  stream_.generation = generation_;
  std::swap(stream_, stream);
}

void Learner::resume(Stream& stream, int number, int n_streams) {
  if (stream_.is_open()) end_episode();
  ++episode_token_;
  std::swap(stream_, stream);
  take_from(Source::own);
  stream_number_ = number;
  n_streams_ = n_streams;
  if (stream_.is_open() && stream_.generation == generation_) {
    rule_->put_episode(stream_.rule_episode);
  }
  shift_prior_values(+1);
}

// A true online rule passes the change in a state's value back along the trace, taking it to come
// from the stream's own last update. What other streams change must be left out, or each would
// apply it again. So the values are subtracted when a stream is set aside, and added on resuming.
void Learner::shift_prior_values(double sign) {
  if (!rule_->traits().true_online || !stream_.is_open()) return;
  rule_->values(*stream_.features, scratch_values_.data());
  for (size_t action = 0; action < scratch_values_.size(); ++action) {
    stream_.values[action] += sign * scratch_values_[action];
  }
}

// Passes over a transition if either state has a faulty reading, and returns whether it did. Such a
// state's value is as far out as the reading, so it would upset every weight and the level.
[[gnu::noinline]] bool Learner::skips(const Transition& t) {
  if (!level_.boosts().is_faulty(t)) return false;
  stream_.has_values = false;
  stream_.unsettled_discount = 0;
  level_.pass_over();
  rule_->end_episode();
  ++steps_;
  return true;
}

// If the shift went into the weights, the values that the stream remembers have to rise with them.
[[gnu::noinline]] void Learner::adjust_level(const WindowEnd& last) {
  const double rise = level_.adjust(last);
  note_level();
  if (rise == 0) return;
  for (double& value : stream_.values) value += rise;
  stream_.greatest += rise;
  stream_.bootstrap += rise;
}

void Learner::add_level(std::span<double> values) const {
  const std::span levels = rule_->levels();
  if (levels[0].reach == 0) return;
  for (size_t first = 0; levels.size() > 1 && first < values.size(); first += levels.size()) {
    for (size_t at = 0; at < levels.size(); ++at) values[first + at] += levels[at].value;
  }
  if (levels.size() > 1) return;
  for (const double level = levels[0].value; double& value : values) value += level;
}

std::span<const double> Learner::values(const Observation& obs) {
  features_.encode(obs, *scratch_);
  rule_->values(*scratch_, scratch_values_.data());
  add_level(scratch_values_);
  return scratch_values_;
}

std::span<const double> Learner::current_values() {
  rule_->values(*stream_.features, scratch_values_.data());
  add_level(scratch_values_);
  return scratch_values_;
}

void Learner::values_of_rows(const Observations& rows, double* out, InterruptCheck& interrupts) {
  rule_->values_of_rows(rows, {0, rows.rows}, out, interrupts);
  add_level({out, rows.rows * rule_->n_values()});
}

void Learner::get_weights(std::span<double> out) {
  rule_->get_weights(out);
  rule_->add_level_to(out);
}

void Learner::check_weights(std::span<const double> weights) const {
  require(weights.size() == rule_->n_weights(), "weights has ", weights.size(),
          " entries, expected ", rule_->n_weights());
  for (const double weight : weights) require_usable(weight, "each of the weights");
}

void Learner::set_weights(std::span<const double> weights) {
  check_weights(weights);
  rule_->set_weights(weights);
  rule_->has_bounded_values = false;
  level_.note_assigned_weights();
  ++generation_;
  stream_.has_values = false;
  stream_.unsettled_discount = 0;
}

void Learner::count_merged(int64_t steps) {
  end_episode();
  steps_ += steps;
}

void Learner::require_not_lost(Lost needed) const {
  require(lost_ < needed,
          "this needs the transitions that the learner had stored, and its file left them out; "
          "save it with data=True to keep them, or start again with fit()");
}

void Learner::serialize(Archive& archive) {
  rule_->serialize(archive);
  level_.serialize(archive);
  if (archive.loading()) rule_->has_bounded_values = true;
  archive.optional("values.", !rule_->has_bounded_values,
                   [&] { archive.flag("bounded", rule_->has_bounded_values); });
  stream_.held.serialize(archive, rule_->branches());
  Lost lost = std::max(lost_, archive.lost());
  archive.bounded("lost", lost, 0, 2);
  if (archive.loading()) lost_ = lost;
  archive.bounded("source", source_, 0, 2);
  archive.flag("logs_only", behavior_.logs_only);
  archive.generator("generator", random_);
  archive.count("steps", steps_);

  // A learner that will not be able to learn is saved with its episode closed.
  const bool closes = lost > lost_ && lost == Lost::learning;
  int64_t later_token = episode_token_ + 1;
  archive.count("episode.token", closes ? later_token : episode_token_);
  Stream closed(rule_->branches());
  (closes ? closed : stream_)
      .serialize(archive, features_, rule_->branches(), archive.leaves_out(source_ == Source::log));
}

}  // namespace fastvfa
