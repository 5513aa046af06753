// The TD(λ) update, for every kind of trace and store. A `Number` is a double, or an array with an
// entry for each output.
#pragma once

#include "fastvfa/td/td.hpp"
#include "stores/store.hpp"

namespace fastvfa {

struct TdStep {
  Trace trace = Trace::accumulating;
  bool traced = true;  // false if the trace would be cleared before its next use, as at λ = 0
  bool fresh = false;  // the trace has just been cleared
  double alpha = 0;
  bool alpha_in_trace = false;
  double emphasis = 1;

  // The step along z, per unit of TD error.
  double along_trace() const { return alpha_in_trace || trace == Trace::dutch ? 1 : alpha; }

  // Updates the trace and the weights, and returns the TD error. The caller has already decayed the
  // trace. `prior` is this state's value before the last update. `check` is called on the error
  // before any weight moves.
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
      // True online TD(λ) (van Seijen and others 2016). α is kept inside the dutch trace, so that
      // the update stays exact when α follows a schedule.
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
