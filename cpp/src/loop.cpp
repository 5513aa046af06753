#include "fastvfa/loop.hpp"

#include <utility>

#include "fastvfa/policy.hpp"

namespace fastvfa {

void Loop::run(Environment& env, Actor& actor, const Budget& budget, Pacer& pacer,
               Progress& progress) {
  int action = std::exchange(action_, kNoAction);
  if (actor.episode_token() != episode_token_ || action >= env.n_actions()) action = kNoAction;
  while (progress.steps < budget.steps) {
    if (action == kNoAction) {
      const Outcome& first = env.reset();
      action = actor.begin(first.obs, first.mask);
      return_ = 0;
      length_ = 0;
    }
    const Outcome& outcome = env.step(action);
    if (++length_ < budget.episode_length) [[likely]] {
      action = actor.step(outcome);
    } else {
      Outcome cut_short = outcome;
      cut_short.truncated = true;
      progress.cut_short += !outcome.ends_episode();
      action = actor.step(cut_short);
    }
    return_ += outcome.reward;
    ++progress.steps;
    if (action == kNoAction) {
      progress.returns.push_back(return_);
      progress.lengths.push_back(length_);
      progress.ends.push_back(progress.steps);
      if (progress.spent(budget)) break;
    }
    if (pacer.due()) break;
  }
  action_ = action;
  episode_token_ = actor.episode_token();
}

void Loop::serialize(Archive& archive) {
  archive.bounded("action", action_, kNoAction, std::numeric_limits<int>::max());
  archive.scalar("return", return_);
  archive.count("length", length_);
  archive.count("token", episode_token_);
}

int RandomActor::begin(const Observation&, Mask mask) {
  check_mask(mask, static_cast<int>(values_.size()));
  return EpsilonGreedy(values_, mask, 0).choose(random_);
}

int Recorder::begin(const Observation& obs, Mask mask) {
  obs_.assign(obs.values.begin(), obs.values.end());
  return action_ = actor_.begin(obs, mask);
}

int Recorder::step(const Outcome& outcome) {
  const auto append = [](auto& column, const auto& values) {
    column.insert(column.end(), values.begin(), values.end());
  };
  if (outcome.mask || !columns_.next_mask.empty()) {
    columns_.next_mask.resize((columns_.reward.size() + 1) * n_actions_, 1);
    if (outcome.mask) std::copy_n(outcome.mask, n_actions_, columns_.next_mask.end() - n_actions_);
  }
  append(columns_.obs, obs_);
  // An environment may give no observation with a termination.
  if (!outcome.obs.values.empty())
    obs_.assign(outcome.obs.values.begin(), outcome.obs.values.end());
  append(columns_.next_obs, obs_);
  columns_.action.push_back(action_);
  columns_.reward.push_back(outcome.reward);
  columns_.terminated.push_back(outcome.terminated);
  columns_.truncated.push_back(outcome.truncated);
  return action_ = actor_.step(outcome);
}

}  // namespace fastvfa
