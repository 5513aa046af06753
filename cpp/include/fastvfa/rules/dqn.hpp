// Deep Q-learning (Mnih and others 2015). It forms the targets and losses for any `QNetwork`.
#pragma once

#include "fastvfa/base/running_magnitude.hpp"
#include "fastvfa/base/schedule.hpp"
#include "fastvfa/networks/log_support.hpp"
#include "fastvfa/replay/agent_replay.hpp"
#include "fastvfa/rules/network_rule.hpp"

namespace fastvfa {

enum class Loss { squared, huber };

struct DqnOptions {
  Schedule learning_rate = Schedule::constant(1e-3);
  int64_t batch_size = 64, buffer_size = 100'000;

  // In transitions, over all the environments.
  int64_t learning_starts = 1000, target_update_interval = 500;

  // It trains once every environment has taken `train_freq` steps, or if that is empty, after each
  // transition. It then takes `gradient_steps` steps, where −1 means one for each new transition.
  std::optional<int64_t> train_freq{};
  int64_t gradient_steps = 1;

  int64_t n_step = 1;
  bool n_step_on_logs = true;  // if false, transitions that the agent did not choose use one step
  int64_t frame_stack = 1;
  bool double_q = false, prioritized = false;
  Loss loss = Loss::squared;
  double averaging = 1;  // the number of updates that the averaged network spans
  bool average_reward = false;
};

class Dqn final : public NetworkRule, public DeferredLearning, public RewardCounter {
 public:
  Dqn(NetworkInput input, const Branches& branches, std::shared_ptr<QNetwork> network,
      const DqnOptions& options, const Random& random);

  // Takes more gradient steps on the buffer, with the schedules starting from `step`. Throws if the
  // buffer is empty.
  void train(int64_t updates, int64_t step, InterruptCheck& interrupts);

  int64_t nonzero_rewards() const override {
    return static_cast<int64_t>(std::min(reward_magnitude_.count(), 1e15));
  }

  void values_of_rows(const Observations& rows, RowRange range, double* out,
                      InterruptCheck& interrupts) override;
  void preferences(std::span<const DecisionState> states, bool exploring, double* out) override;

  // The updates for a log are deferred until values are needed. They then sample the whole log
  // evenly, whereas training as it arrived would favour its first transitions.
  bool settled() const override { return pending_updates_ == 0; }
  void settle(InterruptCheck& interrupts) override;

  void expect_log(int64_t size, bool from_scratch) override;
  double learn(const Transition& experience) override;
  void end_episode() override { buffer().end_episode(0); }
  std::any take_episode() override { return buffer().exchange(0, {}); }
  void put_episode(std::any& episode) override {
    buffer().exchange(0, std::any_cast<ReplayBuffer::Stream>(std::move(episode)));
  }
  void serialize_episode(Archive& archive, std::any& episode) override {
    buffer().serialize_stream(archive, episode_in<ReplayBuffer::Stream>(archive, episode));
  }
  double step_size_at(int64_t step) const override { return options_.learning_rate.at(step); }
  void reset() override;
  void get_weights(std::span<double> out) override;
  void set_weights(std::span<const double> weights) override;
  void serialize(Archive& archive) override;

 private:
  // A sample, and the values that its targets come from.
  struct Minibatch {
    Table<std::byte> obs, next_obs;
    std::vector<int32_t> action;
    std::vector<float> reward, discount, weights, values, next_values, choosing_values, gradients;
    std::vector<uint8_t> terminated, next_mask;
    std::vector<int64_t> indices;
    std::vector<double> errors;

    size_t rows() const { return reward.size(); }
    size_t action_width() const { return action.size() / rows(); }
    const int32_t* action_of(size_t row) const { return &action[row * action_width()]; }
  };

  ReplayBuffer& buffer() { return replay_.buffer(); }
  AgentReplay new_replay(int64_t capacity) const;
  int64_t updates_due(int n_streams);
  double transitions_per_update() const;
  void replay(int64_t updates, double first_step, InterruptCheck& interrupts);
  void update(int64_t step);
  void sample(int64_t step);
  double best_value(const std::vector<float>& choosing, const std::vector<float>& valuing,
                    size_t row) const;
  double steps_of(size_t row) const;
  void compute_td_errors();
  void learn_reward_rate();
  void note_restart(const Transition& e);
  void compute_gradients();
  void apply_conservative_penalty();
  void start_support();

  DqnOptions options_;
  Random initial_random_;
  AgentReplay replay_;
  int64_t expected_rows_ = 0, seen_ = 0, pending_updates_ = 0;
  RunningMagnitude reward_magnitude_;
  bool restarting_ = false;            // the last transition was a termination
  double start_value_ = 0;             // the mean value of the states that lately followed one
  std::optional<LogSupport> support_;  // present from a log's start until the agent acts for itself

  Table<std::byte> row_, next_row_;
  Minibatch batch_;
};

}  // namespace fastvfa
