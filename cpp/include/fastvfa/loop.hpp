// The one loop, which runs any actor in one environment or several, to learn, to score or to
// record.
#pragma once

#include <limits>
#include <vector>

#include "fastvfa/agent/actors.hpp"
#include "fastvfa/agent/learner.hpp"

namespace fastvfa {

inline constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// When to stop. Steps and episodes are counted over all the environments.
struct Budget {
  int64_t steps = kUnlimited, episodes = kUnlimited;

  // Longer episodes are truncated. With several environments, this needs `in_rounds`.
  int64_t episode_length = kUnlimited;

  // Each environment counts one episode, and then all start again. Taking the first episodes to
  // end instead would favour the short ones.
  bool in_rounds = false;

  // The run stops early if this many episodes, from the first on, all reach `episode_length`.
  int64_t endless_episodes = kUnlimited;

  // The run pauses after this many, but only once every environment's step has been answered. So
  // unlike the limits above, these cannot change what an actor does with a batch of steps.
  int64_t pause_steps = kUnlimited, pause_episodes = kUnlimited;
};

// The steps that have been taken towards a budget, and the episodes that ended in them.
struct Progress {
  struct Episode {
    int64_t env, length;
    int64_t end;  // the count of `steps` at which it ended
  };

  int64_t steps = 0;
  int64_t cut_short = 0;  // the episodes that reached the budget's length
  std::vector<double> returns;
  std::vector<Episode> episodes;
  double reward = 0;  // the sum of the rewards, which carries on from the monitor's

  // If there is one, it must be watching the learner. These steps follow the ones that it counts.
  Monitor* monitor = nullptr;

  bool pauses(const Budget& budget) const {
    return steps >= budget.pause_steps || std::ssize(returns) >= budget.pause_episodes;
  }

  // Ends the monitor's window if it is full. Returns the count of `steps` that fills the open one.
  int64_t open_window() {
    if (!monitor) return kUnlimited;
    if (monitor->steps + steps == monitor->window_end()) monitor->end_window(reward);
    return monitor->window_end() - monitor->steps;
  }

  bool spent(const Budget& budget) const {
    return steps >= budget.steps || std::ssize(returns) >= budget.episodes ||
           (cut_short >= budget.endless_episodes && cut_short == std::ssize(returns));
  }
};

// The name by which programs that embed the core know it.
using Pacer = InterruptCheck;

class Loop {
 public:
  // Carries on the open episodes until the budget is spent, or a pause or an interrupt check is
  // due. An exception abandons them, and so does an actor that has been in another episode since
  // the last run.
  void run(Environment& env, Actor& actor, const Budget& budget, InterruptCheck& interrupts,
           Progress& progress);
  void run(VectorEnv& envs, Actor& actor, const Budget& budget, InterruptCheck& interrupts,
           Progress& progress);

  // Only a single environment's episode is saved.
  void serialize(Archive& archive);

  // Writes or reads its place in the episodes of `size` environments, after `serialize`.
  void serialize_several(Archive& archive, int size, int n_actions);

 private:
  struct Tally {
    double total = 0;
    int64_t length = 0;
    bool counts = true;  // false once it has played its episode of the round
    Outcome cut_short;
  };

  template <class Envs>
  void run_in(Envs& envs, Actor& actor, const Budget& budget, InterruptCheck& interrupts,
              Progress& progress);
  bool take_steps(Environment& env, Actor& actor, const Budget& budget, InterruptCheck& interrupts,
                  Progress& progress);
  void take_turn(VectorEnv& envs, Actor& actor, const Budget& budget, Progress& progress);
  void restart(int size, int width, int64_t episodes);
  void count(Event& event, const Budget& budget, Progress& progress);

  std::vector<int> actions_{kNoAction}, responses_;
  std::vector<Tally> tallies_{1};
  size_t unanswered_ = 0;  // a budget can run out before the last events of a step
  int64_t left_in_round_ = 0, episode_token_ = 0;
  bool interrupted_ = false;
};

}  // namespace fastvfa
