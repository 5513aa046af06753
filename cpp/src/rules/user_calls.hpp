// Marks the update that is running on this thread, which is all that a user's calls can reach.
#pragma once

#include <exception>

#include "fastvfa/rules/user_rule.hpp"

namespace fastvfa {

class RunningUpdate {
 public:
  using GetWeights = std::function<UserWeights&()>;

  RunningUpdate(UserWeights& main, const GetWeights& get_secondary);
  RunningUpdate(const RunningUpdate&) = delete;
  ~RunningUpdate() { running_ = outer_; }

  UserWeights& main;
  const GetWeights& get_secondary;  // which makes them when they are first needed

  // The first error in a call from C. An exception cannot pass through the user's function, so the
  // rule throws it afterwards.
  std::exception_ptr failure;

 private:
  RunningUpdate*& running_;  // a thread-local variable, which is slow to look up again
  RunningUpdate* outer_;     // an update may itself train another learner
};

}  // namespace fastvfa
