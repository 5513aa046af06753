#include "fastvfa/agent/actors.hpp"

namespace fastvfa {

int FrozenActor::respond(const Event& event) {
  const Outcome& outcome = *event.outcome;
  if (outcome.ends_episode()) return kNoAction;
  return learner_.behavior().choose(outcome.obs, outcome.mask, mode_, random_);
}

void FrozenActor::respond_to_all(std::span<const Event> events, int* actions) {
  encoded_.resize(std::max(encoded_.size(), events.size()));
  states_.clear();
  for (const Event& event : events) {
    if (event.outcome->ends_episode()) continue;
    FeatureBuffer& x = encoded_[states_.size()];
    learner_.rule().features()->encode(event.outcome->obs, x);
    states_.push_back({x, event.outcome->mask});
  }
  if (states_.empty()) return;
  const int width = action_width();
  chosen_.resize(states_.size() * width);
  learner_.behavior().choose(states_, mode_, random_, chosen_.data());
  for (const int* next = chosen_.data(); const Event& event : events) {
    if (!event.outcome->ends_episode())
      std::copy_n(std::exchange(next, next + width), width, actions);
    actions += width;
  }
}

int RandomActor::respond(const Event& event) {
  respond_to_all({&event, 1}, chosen_.data());
  return chosen_[0];
}

void RandomActor::respond_to_all(std::span<const Event> events, int* actions) {
  for (const Event& event : events) {
    if (const Outcome& outcome = *event.outcome; !outcome.ends_episode()) {
      branches_.check_mask(outcome.mask);
      branches_.choose(Policy{}, values_.data(), outcome.mask, random_, actions);
    }
    actions += branches_.count();
  }
}

// The masks are for the policy's actions, so the predictor is not shown them.
int Observed::respond(const Event& event) {
  Outcome unmasked = *event.outcome;
  unmasked.mask = nullptr;
  predictor_.respond({event.env, event.starts, &unmasked});
  return policy_.respond(event);
}

void Observed::respond_to_all(std::span<const Event> events, int* actions) {
  outcomes_.resize(events.size());
  events_.assign(events.begin(), events.end());
  for (size_t at = 0; at < events.size(); ++at) {
    outcomes_[at] = *events[at].outcome;
    outcomes_[at].mask = nullptr;
    events_[at].outcome = &outcomes_[at];
  }
  ignored_.resize(events.size() * predictor_.action_width());
  predictor_.respond_to_all(events_, ignored_.data());
  policy_.respond_to_all(events, actions);
}

int Recorder::respond(const Event& event) {
  const int action = actor_.respond(event);
  record(event, &action);
  return action;
}

void Recorder::respond_to_all(std::span<const Event> events, int* actions) {
  actor_.respond_to_all(events, actions);
  for (const Event& event : events) record(event, std::exchange(actions, actions + action_width()));
}

void Recorder::record(const Event& event, const int* response) {
  const Outcome& outcome = *event.outcome;
  auto& [obs, action] = latest_[event.env];
  if (!event.starts) columns_.obs.insert(columns_.obs.end(), obs.begin(), obs.end());
  // An environment may give no observation with a termination.
  if (!outcome.obs.values.empty()) obs.assign(outcome.obs.values.begin(), outcome.obs.values.end());
  if (!event.starts) columns_.action.insert(columns_.action.end(), action.begin(), action.end());
  action.assign(response, response + action_width());
  if (event.starts) return;
  if (outcome.mask || !columns_.next_mask.empty()) {
    columns_.next_mask.resize((columns_.reward.size() + 1) * n_actions_, 1);
    if (outcome.mask) std::copy_n(outcome.mask, n_actions_, columns_.next_mask.end() - n_actions_);
  }
  columns_.next_obs.insert(columns_.next_obs.end(), obs.begin(), obs.end());
  columns_.env.push_back(event.env);
  columns_.reward.push_back(outcome.reward);
  columns_.terminated.push_back(outcome.terminated);
  columns_.truncated.push_back(outcome.truncated);
}

}  // namespace fastvfa
