// Shares a large job among threads. The job is cut into the same pieces for any number of threads,
// so that results do not depend on that number.
#pragma once

#include <cstdint>
#include <functional>

#include "fastvfa/base/interrupt_check.hpp"

namespace fastvfa {

// The number of threads that the process may use, 1 by default. The setter takes 1 to 1024.
int thread_count();
void set_thread_count(int64_t count);

// Calls `work(worker, piece)` for each piece, with `worker` below `workers`. If several pieces
// throw, the exception of the lowest-numbered one is rethrown, as it would be on one thread. No
// thread outlives the call, so the process can safely fork.
void for_each_piece(size_t pieces, int workers, InterruptCheck& interrupts,
                    const std::function<void(int, size_t)>& work);

}  // namespace fastvfa
