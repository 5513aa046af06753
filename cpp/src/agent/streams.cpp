#include "fastvfa/agent/streams.hpp"

#include <utility>

#include "features/feature_queue.hpp"

namespace fastvfa {
namespace {

constexpr size_t kWindow = 32;

// For `Wait::for_episode`: the most transitions of one stream and of all, and their most features.
constexpr size_t kLongestWait = 1 << 10, kMostWaiting = 1 << 16, kMostWaitingFeatures = 1 << 24;

size_t window_for(const Rule& rule, size_t n_envs, Streams::Wait wait) {
  if (wait != Streams::Wait::for_episode) {
    return rule.traits().has_trace && wait == Streams::Wait::briefly ? kWindow : 1;
  }
  const size_t features = std::max<size_t>(rule.features()->traits().capacity, 1);
  const size_t in_all = std::min(kMostWaiting, kMostWaitingFeatures / features);
  return std::clamp<size_t>(in_all / n_envs, 1, kLongestWait);
}

}  // namespace

Streams::Streams(Learner& learner, int n_envs, Wait wait)
    : learner_(learner),
      window_(window_for(learner.rule(), n_envs, wait)),
      passes_values_(dynamic_cast<Preferences*>(&learner.rule()) != nullptr) {
  for (int env = 0; env < n_envs; ++env) {
    lanes_.push_back({Stream(learner.rule().branches())});
    // One step can bring two events, and entries must not move while it is being answered.
    lanes_.back().entries.resize(window_ + 2);
  }
}

int Streams::respond(const Event& event) {
  std::vector<int> action(action_width());
  respond_to_all({&event, 1}, action.data());
  return action[0];
}

Streams::Entry& Streams::keep(const Event& event) {
  const Outcome& outcome = *event.outcome;
  Lane& lane = lanes_[event.env];
  Entry& entry = lane.entries.at(lane.size);
  check_outcome(outcome, learner_.rule());
  if (!outcome.terminated) learner_.rule().features()->encode(outcome.obs, *entry.features);
  entry.outcome = {
      .reward = outcome.reward, .terminated = outcome.terminated, .truncated = outcome.truncated};
  if (outcome.mask) {
    entry.mask.assign(outcome.mask, outcome.mask + learner_.n_actions());
    entry.outcome.mask = entry.mask.data();
  }
  entry.starts = event.starts;
  entry.action.assign(1, kNoAction);
  entry.values.clear();
  if (event.starts) lane.stream.held.release();
  ++lane.size;
  return entry;
}

void Streams::respond_to_all(std::span<const Event> events, int* actions) {
  learner_.require_not_lost(Lost::learning);
  // As in `Learner::step`, only a rule with no target needs an action after a truncation.
  const bool has_target = learner_.rule().traits().target != Target::none;
  states_.clear();
  deciding_.clear();
  for (size_t at = 0; at < events.size(); ++at) {
    Entry& entry = with_context([&] { return message("environment ", events[at].env); },
                                [&]() -> Entry& { return keep(events[at]); });
    if (entry.outcome.terminated || (entry.outcome.truncated && has_target)) continue;
    states_.push_back({*entry.features, entry.outcome.mask, &lanes_[events[at].env].stream.held});
    deciding_.emplace_back(at, &entry);
  }
  const size_t width = action_width();
  chosen_.resize(states_.size() * width);
  if (!states_.empty()) {
    learner_.behavior().choose(states_, Mode::exploring, learner_.random(), chosen_.data());
  }
  for (const int* chosen = chosen_.data(); const auto& [at, entry] : deciding_) {
    entry->action.assign(chosen, chosen + width);
    std::copy_n(std::exchange(chosen, chosen + width), width, actions + at * width);
  }
  if (const std::span values = learner_.behavior().last_preferences(); passes_values_) {
    for (size_t at = 0, count = learner_.n_actions(); at < deciding_.size(); ++at) {
      deciding_[at].second->values.assign(&values[at * count], &values[at * count] + count);
    }
  }
  // At the end of an episode there is no trace to set aside, so nothing is gained by waiting.
  for (const Event& event : events) {
    if (lanes_[event.env].size >= window_ || event.outcome->ends_episode())
      learn_waiting(event.env);
  }
}

void Streams::learn_waiting(int env) {
  Lane& lane = lanes_[env];
  if (lane.size == 0) return;
  const std::span entries(lane.entries.data(), std::exchange(lane.size, 0));
  within(env, [&] {
    for (Entry& entry : entries) {
      const double* values = entry.values.empty() ? nullptr : entry.values.data();
      const int* action = entry.action.data();
      entry.starts ? learner_.begin_encoded(entry.features, entry.outcome.mask, action, values)
                   : learner_.step_encoded(entry.features, entry.outcome, action, values);
    }
  });
}

void Streams::set_aside(int env) {
  learner_.set_aside(lanes_[env].stream);
  left_at_ = position();
}

void Streams::catch_up() {
  for (int env = 0; env < std::ssize(lanes_); ++env) learn_waiting(env);
}

void Streams::close() {
  catch_up();
  for (int env = 0; env < std::ssize(lanes_); ++env) {
    if (lanes_[env].stream.is_open()) within(env, [&] { learner_.end_episode(); });
  }
}

void Streams::serialize(Archive& archive) {
  int64_t token = episode_token();
  archive.count("token", token);
  if (archive.loading()) token_ = token;
  Rule& rule = learner_.rule();
  for (size_t env = 0; env < lanes_.size(); ++env) {
    Stream& stream = lanes_[env].stream;
    archive.within(message(env, "."), [&] {
      stream.serialize(archive, *rule.features(), rule.branches(), false);
      stream.held.serialize(archive, rule.branches());
      bool is_current = stream.is_open() && stream.generation == learner_.generation();
      archive.flag("has_episode", is_current);
      if (archive.loading()) stream.generation = is_current ? learner_.generation() : -1;
      if (is_current) {
        archive.within("rule.", [&] { rule.serialize_episode(archive, stream.rule_episode); });
      }
      archive.within("waiting.", [&] { serialize_waiting(archive, lanes_[env]); });
    });
  }
}

// The end of an episode never waits, so each of these has features and an action.
void Streams::serialize_waiting(Archive& archive, Lane& lane) {
  archive.bounded("size", lane.size, 0, window_ - 1);
  if (lane.size == 0) return;
  const Rule& rule = learner_.rule();
  const std::span entries(lane.entries.data(), lane.size);
  const size_t size = lane.size, width = action_width(), n_actions = rule.n_actions();
  FeatureQueue states;
  for (Entry& entry : entries) {
    if (!archive.loading()) states.push(*entry.features);
    if (!entry.outcome.mask) entry.mask.assign(n_actions, 1);
    entry.action.resize(width);
  }
  states.serialize(archive, *rule.features(), rule.n_actions());
  archive.scattered("starts", size, [&](size_t at) -> bool& { return entries[at].starts; });
  archive.scattered("rewards", size,
                    [&](size_t at) -> double& { return entries[at].outcome.reward; });
  archive.scattered("actions", size * width,
                    [&](size_t at) -> int& { return entries[at / width].action[at % width]; });
  archive.scattered("masks", size * n_actions, [&](size_t at) -> uint8_t& {
    return entries[at / n_actions].mask[at % n_actions];
  });
  if (!archive.loading()) return;

  Archive::check(states.size() == size && (entries[0].starts || lane.stream.is_open()), "starts");
  for (Entry& entry : entries) {
    entry.features->assign(states.pop());
    if (std::ranges::count(entry.mask, 0) > 0) entry.outcome.mask = entry.mask.data();
    check_outcome(entry.outcome, rule);
    Archive::check(rule.branches().holds(entry.action.data()), "actions");
  }
}

int64_t Streams::waiting() const {
  int64_t count = 0;
  for (const Lane& lane : lanes_) {
    for (size_t at = 0; at < lane.size; ++at) count += !lane.entries[at].starts;
  }
  return count;
}

}  // namespace fastvfa
