// The interface of an environment, and the part that the native ones share.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/base/random.hpp"
#include "fastvfa/base/transitions.hpp"

namespace fastvfa {

// A returned outcome is valid until the next call.
class Environment {
 public:
  virtual ~Environment() = default;

  // The number of actions, which are numbered from zero.
  virtual int n_actions() const = 0;
  // Starts a new episode. The outcome holds only the first observation and its mask.
  virtual const Outcome& reset() = 0;
  // Takes an action. It assumes that an episode is open and that the action is in range.
  virtual const Outcome& step(int action) = 0;
};

// Adds the generator, the time limit and saving to a subclass's `start` and `move`.
class NativeEnvironment : public Environment {
 public:
  NativeEnvironment(const NativeEnvironment&) = delete;

  int n_actions() const final { return n_actions_; }
  const Outcome& reset() final;
  const Outcome& step(int action) final;

  size_t obs_size() const { return obs_.size(); }
  bool in_episode() const { return in_episode_; }
  void seed(const Random& random) { random_ = random; }

  // Zero means no limit.
  void set_time_limit(int64_t steps) { time_limit_ = steps; }

  std::span<const double> state() const { return state_; }
  // Replaces the state, or throws std::invalid_argument if it is not a valid one.
  void set_state(std::span<const double> state);

  void serialize(Archive& archive);

  // Writes or reads what the last `reset` or `step` returned, and returns it again.
  const Outcome& serialize_outcome(Archive& archive);

 protected:
  NativeEnvironment(size_t state_size, size_t obs_size, int n_actions);

  // Sets `state_` and `obs_` for the start of an episode.
  virtual void start() = 0;
  // Advances `state_` and `obs_` by one action, and sets the outcome's reward and termination.
  virtual void move(int action) = 0;
  // Whether `set_state` may take this state. By default, each number must be within ±1e6.
  virtual bool accepts(std::span<const double> state) const;

  // Counts a step that has been made, and applies the time limit.
  const Outcome& finish_step();
  void set_n_actions(int count) { n_actions_ = count; }

  // Rounds to single precision, so that observations match Gymnasium's float32 arrays.
  static double as_float32(double value) {
    auto single = static_cast<float>(value);
    // When GCC 12 vectorizes two of these together, it drops the rounding. This keeps them apart.
#if defined(__GNUC__) && defined(__SSE2__)
    asm("" : "+x"(single));
#elif defined(__GNUC__) && defined(__aarch64__)
    asm("" : "+w"(single));
#endif
    return single;
  }

  std::vector<double> state_, obs_;
  Outcome outcome_;
  Random random_;

 private:
  int n_actions_;
  int64_t time_limit_ = 0, elapsed_ = 0;
  bool in_episode_ = false;
  std::vector<uint8_t> loaded_mask_;
};

// An environment whose action is one real number. It has no numbered actions until `use_levels`.
class ContinuousEnvironment : public NativeEnvironment {
 public:
  // The type that an action came in. NumPy's arithmetic depends on it, and so does Gymnasium's.
  enum class Precision { float32, float64 };

  // Makes action i stand for levels[i], in single precision. The levels are not saved.
  void use_levels(std::span<const double> levels);

  // Takes a real action. It assumes that an episode is open and that the action is finite.
  const Outcome& step_real(double action, Precision precision);

 protected:
  ContinuousEnvironment(size_t state_size, size_t obs_size)
      : NativeEnvironment(state_size, obs_size, 0) {}

  // As `move`, for a real action.
  virtual void apply(double action, Precision precision) = 0;

  static double rounded(double value, Precision precision) {
    return precision == Precision::float32 ? as_float32(value) : value;
  }

 private:
  // The index is checked, since the levels can change while a loop holds its next action.
  void move(int action) final { apply(levels_.at(action), Precision::float32); }

  std::vector<double> levels_;
};

}  // namespace fastvfa
