// Sharing a large job among threads, in pieces that do not depend on how many there are.
#pragma once

#include <cstdint>
#include <functional>

#include "fastvfa/base/interrupt_check.hpp"

namespace fastvfa {

// For the whole process. It is 1 until it is set.
int thread_count();
void set_thread_count(int64_t count);

// Calls `work(worker, piece)` for each piece, with `worker` below `workers`. If pieces throw, the
// first of them is rethrown, as with one thread. No thread outlives the call, so a fork is safe.
void for_each_piece(size_t pieces, int workers, InterruptCheck& interrupts,
                    const std::function<void(int, size_t)>& work);

}  // namespace fastvfa
