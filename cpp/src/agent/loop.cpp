#include "fastvfa/loop.hpp"

#include <utility>

namespace fastvfa {
namespace {

// A vector of one environment, whose size the compiler knows.
struct OneEnv {
  static constexpr int size() { return 1; }
  int n_actions() const { return env.n_actions(); }
  static std::span<Event> events() { return {}; }  // its one event is always answered at once

  Environment& env;
};

}  // namespace

// Abandons every episode. Only the first `episodes` environments count in the next round.
void Loop::restart(int size, int width, int64_t episodes) {
  actions_.assign(size_t(size) * width, kNoAction);
  tallies_.assign(size, {});
  left_in_round_ = std::min<int64_t>(size, episodes);
  for (int env = 0; env < size; ++env) tallies_[env].counts = env < left_in_round_;
  unanswered_ = 0;
}

[[gnu::always_inline]] inline void Loop::count(Event& event, const Budget& budget,
                                               Progress& progress) {
  Tally& tally = tallies_[event.env];
  if (event.starts) {
    tally.total = 0;
    tally.length = 0;
    return;
  }
  if (!tally.counts) return;
  tally.total += event.outcome->reward;
  progress.reward += event.outcome->reward;
  ++progress.steps;
  if (++tally.length >= budget.episode_length && !event.outcome->ends_episode()) [[unlikely]] {
    tally.cut_short = *event.outcome;
    tally.cut_short.truncated = true;
    event.outcome = &tally.cut_short;
    ++progress.cut_short;
  }
  if (!event.outcome->ends_episode()) return;
  progress.returns.push_back(tally.total);
  progress.episodes.push_back({event.env, tally.length, progress.steps});
  tally.counts = !budget.in_rounds;
  --left_in_round_;
}

// Steps one environment, at most to the end of its episode or of the monitor's window. Returns
// whether an interrupt check is due.
[[gnu::always_inline]] inline bool Loop::take_steps(Environment& env, Actor& actor,
                                                    const Budget& budget,
                                                    InterruptCheck& interrupts,
                                                    Progress& progress) {
  Tally& tally = tallies_[0];
  const int64_t last = std::min({budget.steps, budget.pause_steps, progress.open_window()});
  const int64_t room = std::min(last - progress.steps, budget.episode_length - tally.length);
  Event event = EnvList::advance(env, 0, actions_[0]);

  // Nothing ends at any of these steps but the last, so the others are counted all at once.
  const int64_t most = event.starts ? 0 : std::max<int64_t>(room - 1, 0);
  Stretch stretch{env, interrupts, event.outcome, most, tally.total, progress.reward};
  if (most > 0) actor.play(stretch);
  event.outcome = stretch.outcome;
  tally.total = stretch.episode_return;
  progress.reward = stretch.total_reward;
  tally.length += most - stretch.room;
  progress.steps += most - stretch.room;

  count(event, budget, progress);
  const bool ends = event.outcome->ends_episode();
  const int action = actor.respond(event);
  actions_[0] = ends ? kNoAction : action;
  return stretch.is_check_due || interrupts.due();
}

// Steps the environments, unless their last events are not all answered yet, and answers as many of
// those as the budget allows.
void Loop::take_turn(VectorEnv& envs, Actor& actor, const Budget& budget, Progress& progress) {
  if (unanswered_ == 0) {
    envs.step(actions_);
    unanswered_ = envs.events().size();
  }
  const std::span<Event> events = envs.events().last(unanswered_);
  size_t taken = 0;
  do {
    progress.open_window();
    count(events[taken++], budget, progress);
  } while (taken < events.size() && !progress.spent(budget));

  const size_t width = actor.action_width();
  responses_.resize(taken * width);
  actor.respond_to_all(events.first(taken), responses_.data());
  unanswered_ -= taken;
  for (size_t at = 0; at < taken; ++at) {
    int* action = &actions_[events[at].env * width];
    std::copy_n(&responses_[at * width], width, action);
    if (events[at].outcome->ends_episode()) *action = kNoAction;
  }
}

template <class Envs>
void Loop::run_in(Envs& envs, Actor& actor, const Budget& budget, InterruptCheck& interrupts,
                  Progress& progress) {
  constexpr bool kOne = std::is_same_v<Envs, OneEnv>;
  const int width = actor.action_width();
  require(!kOne || width == 1, "an action with several branches needs a VectorEnv");
  const auto round_size = [&] {
    return budget.in_rounds ? budget.episodes - std::ssize(progress.returns) : kUnlimited;
  };
  if (std::exchange(interrupted_, true) || actor.episode_token() != episode_token_ ||
      std::ssize(actions_) != int64_t{envs.size()} * width || actions_[0] >= envs.n_actions() ||
      unanswered_ > envs.events().size()) {
    restart(envs.size(), width, round_size());
  }
  for (bool due = false; !due && !progress.spent(budget) && !progress.pauses(budget);) {
    if (budget.in_rounds && left_in_round_ <= 0) restart(envs.size(), width, round_size());
    if constexpr (kOne) {
      due = take_steps(envs.env, actor, budget, interrupts, progress);
    } else {
      take_turn(envs, actor, budget, progress);
      due = interrupts.due();
    }
  }
  interrupted_ = false;
  episode_token_ = actor.episode_token();
}

void Loop::run(Environment& env, Actor& actor, const Budget& budget, InterruptCheck& interrupts,
               Progress& progress) {
  OneEnv one{env};
  run_in(one, actor, budget, interrupts, progress);
}

void Loop::run(VectorEnv& envs, Actor& actor, const Budget& budget, InterruptCheck& interrupts,
               Progress& progress) {
  run_in(envs, actor, budget, interrupts, progress);
}

void Loop::serialize_several(Archive& archive, int size, int n_actions) {
  if (archive.loading()) restart(size, 1, kUnlimited);
  archive.flag("interrupted", interrupted_);
  archive.fixed("actions", std::span(actions_));
  const auto is_action = [&](int action) { return action >= kNoAction && action < n_actions; };
  Archive::check(std::ranges::all_of(actions_, is_action), "actions");
  archive.scattered("returns", tallies_.size(),
                    [&](size_t at) -> double& { return tallies_[at].total; });
  archive.scattered("lengths", tallies_.size(),
                    [&](size_t at) -> int64_t& { return tallies_[at].length; });
  archive.bounded("unanswered", unanswered_, 0, size);
}

void Loop::serialize(Archive& archive) {
  int action = interrupted_ || actions_.size() > 1 ? kNoAction : actions_[0];
  archive.bounded("action", action, kNoAction, std::numeric_limits<int>::max());
  if (archive.loading()) actions_[0] = action;
  archive.scalar("return", tallies_[0].total);
  archive.count("length", tallies_[0].length);
  archive.count("token", episode_token_);
}

}  // namespace fastvfa
