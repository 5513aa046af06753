// A linear rule whose update the user writes, in Python or as a C function.
//
// The user's code never holds a pointer to the weights or the features. It names them by small
// numbers, which every call checks against the update that is running on the calling thread.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>

#include "fastvfa/td/td.hpp"

namespace fastvfa {

extern "C" {

// `fastvfa.rules.Transition` describes these fields, and must list them in the same order.
struct UserTransition {
  int64_t x, next_x;
  double reward, discount, next_value, rho, alpha, lam, trace_decay;
  int64_t action, next_action, n_actions, step, starts, terminated, was_greedy;
  double memory[4];
};

// It writes the TD error to `error`.
using UpdateFunction = void (*)(UserTransition* t, void* weights, double* state, double* error);
}

// A set of weights with its trace, during one update. Each function throws std::invalid_argument
// for features or an action that do not exist, and DivergenceError for an amount that is not
// usable.
class UserWeights {
 public:
  virtual double value(int64_t x) = 0;
  virtual double trace_dot(int64_t x) = 0;
  virtual double squared_norm(int64_t x) = 0;
  virtual void decay(double factor) = 0;
  virtual void add_trace(int64_t x, double amount) = 0;
  virtual void replace_trace(int64_t x, double amount) = 0;
  virtual void step(double amount) = 0;
  virtual void add(int64_t x, double amount) = 0;

  // The same state's features, placed at another action.
  virtual int64_t with_action(int64_t x, int64_t action) = 0;
  // The probability that the policy takes this action in the next state.
  virtual double next_probability(int64_t action) = 0;
  // The state's own features. They are empty after a termination.
  virtual FeatureVector features(int64_t x) = 0;

 protected:
  ~UserWeights() = default;
};

enum class WeightSet : uintptr_t { main = 1, secondary };

// The weights of the update that is running on this thread. Throws if there is none.
UserWeights& weights_in_use(WeightSet set);

struct UserFunctions {
  std::function<double(UserTransition&)> update;  // returns the TD error
  std::function<void()> reset;
};

// Wraps a C function. `state` must outlive the result.
std::function<double(UserTransition&)> compiled_update(UpdateFunction function, double* state);

// The addresses of the C functions that such a function may call, by name. Each is a function of
// `UserWeights` with the `weights` argument in front. An error in one is thrown after the update.
std::map<std::string, uintptr_t> user_rule_calls();

// A rule whose functions can be replaced.
class UserLearning {
 public:
  virtual void set_functions(UserFunctions functions) = 0;

 protected:
  ~UserLearning() = default;
};

RulePtr user_rule(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
                  UserFunctions functions);

}  // namespace fastvfa
