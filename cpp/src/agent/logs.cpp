// Learning from a log. Every transition is checked before any is learned.
#include "agent/step.hpp"

namespace fastvfa {

namespace {

template <class T>
bool all_between(const T* column, size_t rows, T low, T high) {
  size_t passed = 0;  // Counting vectorises, and stopping at the first failure would not.
  for (size_t at = 0; column && at < rows; ++at) {
    passed += (column[at] >= low) & (column[at] <= high);
  }
  return !column || passed == rows;
}

// A quick test, a column at a time, that `check_transition` would pass every row. False means only
// that each must be checked.
bool surely_valid(const Transitions& data, const Rule& rule) {
  const size_t rows = data.rows();
  if (data.next_mask || data.reward_width || data.action_width > 1) return false;
  const double largest = rule.traits().largest_reward;
  const int last_action = rule.n_actions() - 1;
  return all_between(data.reward, rows, -largest, largest) &&
         all_between(data.action, rows, 0, last_action) &&
         all_between(data.next_action, rows, kNoAction, last_action) &&
         all_between(data.rho, rows, 0.0, kLargestNumber) &&
         all_between(data.discount, rows, 0.0, 1.0);
}

}  // namespace

std::vector<uint8_t> Learner::check_log(const Transitions& data, bool carry_on,
                                        InterruptCheck& interrupts) {
  const size_t rows = data.rows();
  std::vector<uint8_t> continues(rows + 1);
  if (rows == 0) return continues;
  RowEncoder encoder(features_, data.obs);
  encoder.check({0, rows}, interrupts);
  continues[0] = carry_on && stream_.is_at(encoder.encode({0, 1}).row(0));

  // Most rows start where the one before ended, so they are compared a run at a time.
  constexpr size_t kRun = 16;
  size_t unbroken_until = data.obs.leads_into(data.next_obs) ? rows - 1 : 0;
  const auto leads_on = [&](size_t at) {
    if (at >= unbroken_until && at % kRun == 0 && at + kRun < rows &&
        data.next_obs.same_bytes(at, data.obs, at + 1, kRun)) {
      unbroken_until = at + kRun;
    }
    return at < unbroken_until ||
           (at + 1 < rows &&
            (data.next_obs.same_bytes(at, data.obs, at + 1) ||
             data.next_obs.row(at, next_buffer_) == data.obs.row(at + 1, obs_buffer_)));
  };
  const bool multi_step = rule_->traits().multi_step;
  bool open = carry_on;
  const bool is_valid = surely_valid(data, *rule_);
  uint8_t* const goes_on = continues.data();
  const uint8_t *terminated = data.terminated, *truncated = data.truncated;
  for_each_numbered({0, rows}, interrupts, [&](size_t at) {
    require(goes_on[at] || !open || !multi_step,
            "obs is not the next_obs of the row before, which did not end its episode; a "
            "multi-step method needs rows in time order, with each end marked terminated or "
            "truncated");
    if (!is_valid) [[unlikely]]
      check_transition(transition_at(data, at, n_actions()), *rule_);
    open = !(terminated[at] | truncated[at]);
    if (open && leads_on(at)) {
      goes_on[at + 1] = true;
    } else if (!terminated[at]) {
      features_.check(data.next_obs.row(at, next_buffer_));
    }
  });
  if (action_width() == 1) return continues;
  require(std::cmp_equal(data.action_width, action_width()),
          "action needs an entry in each branch");
  for_each_numbered({0, rows}, interrupts, [&](size_t at) {
    check_entries(transition_at(data, at, n_actions()), rule_->branches());
  });
  return continues;
}

std::vector<uint8_t> Learner::start_log(const Transitions& data, bool from_scratch,
                                        InterruptCheck& interrupts) {
  if (!from_scratch) require_not_lost(Lost::log);
  const bool carry_on = !from_scratch && stream_.phase == Stream::Phase::following;
  std::vector<uint8_t> continues = check_log(data, carry_on, interrupts);
  if (deferred_) deferred_->expect_log(static_cast<int64_t>(data.rows()), from_scratch);
  ++generation_;
  if (from_scratch) {
    rule_->reset();
    rule_->has_bounded_values = true;
    level_.reset();
    steps_ = 0;
    lost_ = Lost::nothing;
  }
  return continues;
}

void Learner::partial_fit(const Transitions& data, InterruptCheck& interrupts, Source source) {
  const std::vector<uint8_t> continues = start_log(data, false, interrupts);
  if (data.rows() > 0) take_from(source);
  step_functions_.learn_log(*this, data, continues, interrupts);
}

void Learner::fit(const Transitions& data, InterruptCheck& interrupts) {
  const std::vector<uint8_t> continues = start_log(data, true, interrupts);
  take_from(data.rows() > 0 ? Source::log : Source::given);
  step_functions_.learn_log(*this, data, continues, interrupts);
  end_episode();
}

}  // namespace fastvfa
