// One learner in several environments at once, with a stream for each.
//
// Actions are chosen for all the environments in one batch. The transitions are then queued, and
// each stream's are learned together. A rule can update only one eligibility trace lazily, and
// swapping traces takes time in proportion to their length, so a window of steps shares the cost.
#pragma once

#include <vector>

#include "fastvfa/agent/learner.hpp"

namespace fastvfa {

class Streams final : public Actor {
 public:
  // How long a transition may wait to be learned.
  enum class Wait {
    never,
    briefly,  // if the rule has a trace
    // Until its episode ends, as far as memory allows. This suits a predictor, whose values decide
    // no action, and it keeps whole the traces of the rules that cannot set one aside.
    for_episode,
  };

  // The learner must outlive every call.
  Streams(Learner& learner, int n_envs, Wait wait = Wait::briefly);

  int action_width() const override { return learner_.action_width(); }
  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;

  // It changes when the learner has been in an episode, or has learned, outside these streams.
  int64_t episode_token() const override { return token_ + (position() != left_at_); }

  // Learns from every transition that is still waiting.
  void catch_up();

  // Calls `catch_up`, and then ends every episode as if it had been truncated.
  void close();

  // Calls `work` with this environment's episode as the learner's open one.
  template <class Work>
  void within(int env, Work work) {
    token_ = episode_token();
    learner_.resume(lanes_[env].stream, env, static_cast<int>(lanes_.size()));
    try {
      work();
    } catch (...) {
      set_aside(env);
      throw;
    }
    set_aside(env);
  }

  // Writes or reads the open episodes, with their traces and waiting transitions. It comes after
  // the learner's own state.
  void serialize(Archive& archive);

  const Learner& learner() const { return learner_; }

  // The transitions that have been seen and not yet learned.
  int64_t waiting() const;

 private:
  // A copy of an event that outlasts the environment's next step, and the action chosen after it.
  struct Entry {
    FeatureBufferPtr features = std::make_unique<FeatureBuffer>();
    Outcome outcome;
    std::vector<uint8_t> mask;
    bool starts = false;
    std::vector<int> action;     // its entry in each branch, or `kNoAction`
    std::vector<double> values;  // what the action was chosen by, if the rule can use that
  };

  struct Lane {
    Stream stream;
    std::vector<Entry> entries{};  // only the first `size` are waiting; the rest are spare
    size_t size = 0;
  };

  Entry& keep(const Event& event);
  void serialize_waiting(Archive& archive, Lane& lane);
  void learn_waiting(int env);
  void set_aside(int env);
  std::pair<int64_t, int64_t> position() const {
    return {learner_.episode_token(), learner_.steps()};
  }

  Learner& learner_;
  size_t window_;
  bool passes_values_;
  int64_t token_ = 0;
  std::pair<int64_t, int64_t> left_at_ = position();
  std::vector<Lane> lanes_;
  std::vector<DecisionState> states_;
  std::vector<std::pair<size_t, Entry*>> deciding_;  // for each state, its event and its entry
  std::vector<int> chosen_;
};

}  // namespace fastvfa
