// The TD step, written once for every trace and store. A `Number` is a double, or a row of outputs.
#pragma once

#include "fastvfa/td/td.hpp"
#include "stores/store.hpp"

namespace fastvfa {

struct TdStep {
  Trace trace = Trace::accumulating;
  bool traced = true;  // or the trace would be cleared before it was used
  bool fresh = false;  // the trace has just been cleared
  double alpha = 0;
  bool alpha_in_trace = false;
  double emphasis = 1;

  // What a unit of TD error moves the weights by, along z.
  double along_trace() const { return alpha_in_trace || trace == Trace::dutch ? 1 : alpha; }

  // The trace is already decayed. `prior` is the value before the last step. Returns the TD error,
  // which `check` sees before any weight moves.
  template <class Store, class Number, class Check>
  [[gnu::always_inline]] Number take(Store& store, const Transition& e, const Number& target,
                                     const Number& prior, Check check) const {
    const double rate = alpha * e.rho * emphasis;
    if (!traced) {
      const Number error = target - store.products(e.x, e.action).weights;
      check(error);
      store.add_weights(e.x, e.action, rate * error);
      return error;
    }
    if (trace == Trace::dutch) {
      // α lives inside this trace, which keeps it exact under a schedule.
      const auto [value, overlap] = store.products(e.x, e.action);
      const Number error = target - value, shift = (fresh ? 0.0 : 1.0) * (value - prior);
      check(error);
      check_trace(rate * size_of(1 - overlap));
      store.add_trace(e.x, e.action, rate * (1 - overlap));
      store.add_weights(e.x, e.action, -rate * shift);
      store.step(error + shift);
      return error;
    }
    const double amount = alpha_in_trace ? rate : e.rho * emphasis;
    const Number error =
        target - (trace == Trace::replacing ? store.replace_trace(e.x, e.action, amount)
                                            : store.add_trace(e.x, e.action, amount));
    check(error);
    store.step(along_trace() * error);
    return error;
  }
};

}  // namespace fastvfa
