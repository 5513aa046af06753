// PQN (Gallici and others 2024): Q(λ) on a network, with no replay buffer and no target network.
//
// It gathers a rollout from all its streams, computes each transition's λ-return once, and fits the
// network to those returns in a few shuffled passes.
#pragma once

#include "fastvfa/base/schedule.hpp"
#include "fastvfa/rules/network_rule.hpp"

namespace fastvfa {

struct PqnOptions {
  Schedule learning_rate = Schedule::constant(5e-4);
  double lam = 0.65;
  int64_t rollout_size = 4096;  // in transitions, over all the streams
  int64_t batch_size = 128, epochs = 2;
  double averaging = 1;  // the number of updates that the averaged network spans
  bool average_reward = false;
};

class Pqn final : public NetworkRule {
 public:
  Pqn(NetworkInput input, const Branches& branches, std::shared_ptr<QNetwork> network,
      const PqnOptions& options, const Random& random);

  // Learns from the transitions that it holds, however few they are, with the schedules at `step`.
  void train(int64_t step);

  double learn(const Transition& transition) override;
  void end_episode() override {}
  std::any take_episode() override { return {}; }
  double step_size_at(int64_t step) const override { return options_.learning_rate.at(step); }
  void reset() override;
  void set_weights(std::span<const double> weights) override;
  void serialize(Archive& archive) override;

 private:
  static constexpr double kNone = -1;

  struct Step {
    double reward, discount;
    double next_value;  // of the best legal action, when the transition was taken
    double later;       // the place of the same episode's next step, or `kNone`
    double restarts;    // 1 if its stream's last step was a termination
  };

  double best_next_value(const Transition& transition);
  void clear_rollout();
  void learn_reward_rate();
  void compute_returns(double terminal_value);
  void update(std::span<const uint32_t> places, double learning_rate);
  const int* action_at(size_t place) const { return &actions_[place * branches().count()]; }

  PqnOptions options_;
  Random initial_random_, random_;
  double rated_ = 0;        // the number of transitions that the reward rate averages over
  double start_value_ = 0;  // the mean value of the states that lately followed a termination

  // The rollout, in the order in which its transitions came.
  std::vector<Step> steps_;
  std::vector<int> actions_;
  std::vector<std::byte> observations_;
  std::vector<int> latest_;  // the place of each stream's last step, or `kNone`
  bool has_log_ = false;

  std::vector<double> returns_, values_;
  std::vector<uint32_t> order_;
  Table<std::byte> batch_;
  std::vector<float> outputs_, gradients_;
};

}  // namespace fastvfa
