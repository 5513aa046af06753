// The interfaces that some rules have besides `Rule`. A caller finds them by `dynamic_cast`.
#pragma once

#include <span>

#include "fastvfa/policies/held_actions.hpp"
#include "fastvfa/rules/transition.hpp"

namespace fastvfa {

// A rule that stores transitions, and puts off learning from them until its values are needed.
class DeferredLearning {
 public:
  // Whether the weights take account of every transition so far.
  virtual bool settled() const = 0;

  // Does the work that was put off. Any call that needs the values would do it too, but only here
  // can it be interrupted.
  virtual void settle(InterruptCheck& interrupts) = 0;

  // Announces a log of `size` transitions, before any `reset` for it. Throws if they cannot fit.
  virtual void expect_log(int64_t /*size*/, bool /*from_scratch*/) {}

  // Whether the last transition is being held until the next one supplies its next action.
  virtual bool awaits_next_action() const { return false; }

 protected:
  ~DeferredLearning() = default;

  void settle_now() {
    if (settled()) return;
    InterruptCheck never;
    settle(never);
  }
};

// A state that an action is to be chosen in.
struct DecisionState {
  FeatureVector x;
  Mask mask = nullptr;
  HeldActions* held = nullptr;  // of the episode that it is in, if the agent learns from that
};

// A rule whose policy does not always act on the values that it reports.
class Preferences {
 public:
  // Writes, for each state, the number that the policy should take as each action's value. An
  // excluded action gets the lowest double. `exploring` says that the agent will learn from its
  // choice.
  virtual void preferences(std::span<const DecisionState> states, bool exploring, double* out) = 0;

  // Whether the preferences can differ from the values even when it is not exploring.
  virtual bool restricts_actions() const = 0;

 protected:
  ~Preferences() = default;
};

// A rule that finds a temperature for a softmax policy, from the size of the rewards.
class SoftmaxRule {
 public:
  // The current temperature, which is positive.
  virtual double temperature() const = 0;

 protected:
  ~SoftmaxRule() = default;
};

// A rule that counts the rewards that it has seen.
class RewardCounter {
 public:
  virtual int64_t nonzero_rewards() const = 0;

 protected:
  ~RewardCounter() = default;
};

// A rule that has a TD error for each of several outputs.
class OutputErrors {
 public:
  // The TD errors of the last transition, one for each output. They are valid until the next one.
  virtual std::span<const double> errors() const = 0;

  // One output's discount for this transition.
  virtual double discount(size_t output, const Transition& transition) const = 0;

 protected:
  ~OutputErrors() = default;
};

}  // namespace fastvfa
