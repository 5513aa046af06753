// Keeping a second caller out of a busy object, and running long work without the GIL.
#pragma once

#include <stdexcept>

#include "bindings.hpp"
#include "fastvfa/base/interrupt_check.hpp"

namespace fastvfa::bindings {

// Marks an object busy for its lifetime. The flag is only touched with the GIL held.
class BusyGuard {
 public:
  explicit BusyGuard(bool& busy) : busy_(busy) {
    if (busy) [[unlikely]] {
      throw std::runtime_error(
          "this object is busy in another call; give each thread its own copy, or use a lock");
    }
    busy = true;
  }
  BusyGuard(const BusyGuard&) = delete;
  ~BusyGuard() { busy_ = false; }

 private:
  bool& busy_;
};

inline void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// Releases the GIL and calls `work(interrupts)`, which Ctrl-C can stop at any tick.
template <class Work>
void run_released(Work work) {
  InterruptCheck interrupts(check_signals);
  const py::gil_scoped_release release;
  work(interrupts);
}

}  // namespace fastvfa::bindings
