#include "fastvfa/base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "fastvfa/base/errors.hpp"

namespace fastvfa {
namespace {

std::atomic<int> threads_allowed = 1;

}  // namespace

int thread_count() { return threads_allowed; }

void set_thread_count(int64_t count) {
  require_between(count, 1, 1024, "the number of threads");
  threads_allowed = static_cast<int>(count);
}

void for_each_piece(size_t pieces, int workers, InterruptCheck& interrupts,
                    const std::function<void(int, size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex failing;
  std::exception_ptr error;
  size_t failed = pieces;
  const auto take_pieces = [&](int worker) {
    for (size_t piece; (piece = next++) < pieces;) {
      try {
        work(worker, piece);
        if (worker == 0) interrupts.tick();
      } catch (...) {
        next = pieces;
        const std::lock_guard lock(failing);
        if (piece < failed) error = std::current_exception();
        failed = std::min(failed, piece);
      }
    }
  };
  std::vector<std::thread> others;
  const int count = static_cast<int>(std::min<size_t>(workers, pieces));
  others.reserve(std::max(count - 1, 0));
  try {
    for (int worker = 1; worker < count; ++worker) others.emplace_back(take_pieces, worker);
  } catch (const std::system_error&) {
    // The threads that did start take all the pieces.
  }
  take_pieces(0);
  for (std::thread& other : others) other.join();
  if (error) std::rethrow_exception(error);
}

}  // namespace fastvfa
