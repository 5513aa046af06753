// One step of the classical fourth-order Runge–Kutta method.
#pragma once

namespace fastvfa {

template <class State, class Rates>
State runge_kutta(const State& state, double step, Rates rates) {
  const State first = rates(state);
  const State second = rates(State(state + step / 2 * first));
  const State third = rates(State(state + step / 2 * second));
  const State fourth = rates(State(state + step * third));
  return state + step / 6 * (first + 2 * second + 2 * third + fourth);
}

}  // namespace fastvfa
