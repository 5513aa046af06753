#include "fastvfa/agent/monitor.hpp"

#include "fastvfa/agent/learner.hpp"

namespace fastvfa {
namespace {

constexpr size_t kMostWindows = 1000, kMergedWindows = 10;

template <class T>
void keep_merged_ends(std::vector<T>& ends) {
  const size_t kept = ends.size() / kMergedWindows;
  for (size_t at = 0; at < kept; ++at) ends[at] = ends[(at + 1) * kMergedWindows - 1];
  ends.resize(kept);
}

double mean_of_sum(double sum, int64_t count) {
  return count > 0 ? sum / static_cast<double>(count) : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace

Monitor::Watch::Watch(Monitor& monitor, Learner& learner, bool is_punctual) : monitor_(monitor) {
  monitor.learner_ = &learner;
  monitor.is_punctual_ = is_punctual;
  monitor.steps_at_watch_ = learner.steps();
  learner.report_to(&monitor, monitor.latest_.sums);
}

Monitor::Watch::~Watch() {
  monitor_.latest_ = monitor_.note_now();
  std::exchange(monitor_.learner_, nullptr)->report_to(nullptr, {});
}

int64_t Monitor::learned() const { return latest_.learned + learner_->steps() - steps_at_watch_; }

Monitor::Note Monitor::note_now() const {
  const Policy policy = learner_->behavior().policy(Mode::exploring);
  return {learner_->readings(), learned(),
          policy.temperature > 0 ? policy.temperature : policy.epsilon, learner_->optimism()};
}

void Monitor::end_window(double total_reward) {
  rewards_.push_back(total_reward);
  take_readings();
  if (rewards_.size() < kMostWindows) return;
  window_ *= kMergedWindows;
  keep_merged_ends(rewards_);
  keep_merged_ends(notes_);
}

void Monitor::take_due_readings() {
  while (notes_.size() < rewards_.size() &&
         (is_punctual_ || learned() >= (std::ssize(notes_) + 1) * window_)) {
    notes_.push_back(note_now());
  }
}

std::vector<Monitor::Row> Monitor::table() const {
  std::vector<Row> rows;
  Note before;
  for (size_t at = 0; static_cast<int64_t>(at) * window_ < steps; ++at) {
    const Note& note = at < notes_.size() ? notes_[at] : latest_;
    const Readings &from = before.sums, &to = note.sums;
    const int64_t count = note.learned - before.learned;
    rows.push_back({static_cast<double>(std::min<int64_t>((at + 1) * window_, steps)),
                    at < rewards_.size() ? rewards_[at] : reward,
                    mean_of_sum(to.error - from.error, count),
                    mean_of_sum(to.value - from.value, count),
                    mean_of_sum(to.step_size - from.step_size,
                                count - (to.without_step_size - from.without_step_size)),
                    note.exploration, note.optimism});
    before = note;
  }
  return rows;
}

}  // namespace fastvfa
