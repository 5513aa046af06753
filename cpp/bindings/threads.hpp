// Keeping a second caller out of a busy object, and running long work without the GIL.
#pragma once

#include <chrono>
#include <map>
#include <stdexcept>
#include <thread>

#include "bindings.hpp"
#include "fastvfa/base/interrupt_check.hpp"

namespace fastvfa::bindings {

// The busy flags of the objects whose memory is being written to a file, and the thread that
// writes each. It is only touched with the GIL held.
inline std::map<const bool*, std::thread::id> being_saved;

// Returns once another thread's save has ended, or throws if the object is busy for another reason.
[[gnu::noinline, gnu::cold]] inline void wait_for_save(const bool& busy) {
  while (busy) {
    const auto saver = being_saved.find(&busy);
    if (saver == being_saved.end() || saver->second == std::this_thread::get_id()) {
      throw std::runtime_error(
          "this object is busy in another call; give each thread its own copy, or use a lock");
    }
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    const py::gil_scoped_release release;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Marks an object busy for its lifetime. The flag is only touched with the GIL held.
class BusyGuard {
 public:
  explicit BusyGuard(bool& busy) : busy_(busy) {
    if (busy) [[unlikely]] {
      wait_for_save(busy);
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
