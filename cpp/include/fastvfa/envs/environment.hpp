// The interface of an environment, and the part that the native ones share.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/base/random.hpp"
#include "fastvfa/base/transitions.hpp"

namespace fastvfa {

// An outcome lasts until the next call. Actions count from zero.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual int n_actions() const = 0;
  virtual const Outcome& reset() = 0;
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
  void set_state(std::span<const double> state);

  void serialize(Archive& archive);

 protected:
  NativeEnvironment(size_t state_size, size_t obs_size, int n_actions);

  // Both set `state_` and `obs_`; `move` also sets the outcome's reward and termination.
  virtual void start() = 0;
  virtual void move(int action) = 0;
  virtual bool accepts(std::span<const double> state) const;

  // As the agent would get it from a float32 array.
  static double as_float32(double value) { return static_cast<float>(value); }

  std::vector<double> state_, obs_;
  Outcome outcome_;
  Random random_;

 private:
  int n_actions_;
  int64_t time_limit_ = 0, elapsed_ = 0;
  bool in_episode_ = false;
};

}  // namespace fastvfa
