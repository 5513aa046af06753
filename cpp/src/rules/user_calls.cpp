#include "rules/user_calls.hpp"

#include <bit>
#include <utility>

namespace fastvfa {
namespace {

thread_local RunningUpdate* running_update = nullptr;

[[gnu::noinline]] UserWeights& secondary_weights_of(RunningUpdate& update, WeightSet set) {
  require(set == WeightSet::secondary,
          "the first argument of each call must be the weights that update was given");
  return update.get_secondary();
}

UserWeights& weights_of(RunningUpdate& update, WeightSet set) {
  if (set == WeightSet::main) [[likely]] {
    return update.main;
  }
  return secondary_weights_of(update, set);
}

// Turns a function of `UserWeights` into a C function. After an error, or outside an update, it
// does nothing and returns zero.
template <auto Method>
struct FromC;

template <class Result, class... Arguments, Result (UserWeights::*Method)(Arguments...)>
struct FromC<Method> {
  static Result call(WeightSet set, Arguments... arguments) noexcept {
    RunningUpdate* update = running_update;
    if (!update || update->failure) [[unlikely]] {
      return Result();
    }
    try {
      return (weights_of(*update, set).*Method)(arguments...);
    } catch (...) {
      update->failure = std::current_exception();
      return Result();
    }
  }
};

template <auto Method>
uintptr_t address_of() {
  return reinterpret_cast<uintptr_t>(&FromC<Method>::call);
}

WeightSet secondary_of(WeightSet set) noexcept {
  return set == WeightSet::main ? WeightSet::secondary : WeightSet{};
}

}  // namespace

RunningUpdate::RunningUpdate(UserWeights& main_set, const GetWeights& secondary_source)
    : main(main_set),
      get_secondary(secondary_source),
      running_(running_update),
      outer_(std::exchange(running_, this)) {}

UserWeights& weights_in_use(WeightSet set) {
  if (running_update) return weights_of(*running_update, set);
  throw std::runtime_error(
      "these weights can be used only while update is running, and on its thread; afterwards, "
      "read the learner's weights");
}

std::function<double(UserTransition&)> compiled_update(UpdateFunction function, double* state) {
  require(function != nullptr, "update must not be a null pointer");
  return [=](UserTransition& t) {
    // No arithmetic gives this NaN, so it shows that the function failed before it wrote the error.
    constexpr uint64_t kUnwritten = 0x7FF8'0000'0000'0001;
    double error = std::bit_cast<double>(kUnwritten);
    function(&t, reinterpret_cast<void*>(WeightSet::main), state, &error);
    require(std::bit_cast<uint64_t>(error) != kUnwritten || running_update->failure,
            "the compiled update did not write error[0] at step ", t.step,
            ", so it may have raised an exception");
    return error;
  };
}

std::map<std::string, uintptr_t> user_rule_calls() {
  return {{"value", address_of<&UserWeights::value>()},
          {"trace_dot", address_of<&UserWeights::trace_dot>()},
          {"squared_norm", address_of<&UserWeights::squared_norm>()},
          {"decay", address_of<&UserWeights::decay>()},
          {"add_trace", address_of<&UserWeights::add_trace>()},
          {"replace_trace", address_of<&UserWeights::replace_trace>()},
          {"step", address_of<&UserWeights::step>()},
          {"add", address_of<&UserWeights::add>()},
          {"with_action", address_of<&UserWeights::with_action>()},
          {"next_probability", address_of<&UserWeights::next_probability>()},
          {"secondary", reinterpret_cast<uintptr_t>(&secondary_of)}};
}

}  // namespace fastvfa
