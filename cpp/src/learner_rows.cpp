// Learning from a table of transitions: every row is checked before any is learned.
#include "fastvfa/features/encoder.hpp"
#include "learner_step.hpp"

namespace fastvfa {

// All but the observations.
inline Row Learner::row_of(const Transitions& data, size_t at) {
  return {
      .action = data.action ? data.action[at] : 0,
      .outcome = {.reward = data.reward_width ? 0 : data.reward[at],
                  .terminated = data.terminated[at] != 0,
                  .truncated = data.truncated[at] != 0,
                  .mask = data.next_mask ? data.next_mask + at * n_actions() : nullptr,
                  .rewards = data.reward_width ? data.reward + at * data.reward_width : nullptr},
      .next_action = data.next_action ? data.next_action[at] : kNoAction,
      .rho = data.rho ? data.rho[at] : 1,
      .discount = data.discount ? std::optional(data.discount[at]) : std::nullopt};
}

// Returns, for each row and one more, whether it starts where the one before ended.
std::vector<uint8_t> Learner::check_table(const Transitions& data, bool carry_on, Pacer& pacer) {
  const size_t rows = data.rows();
  std::vector<uint8_t> continues(rows + 1);
  if (rows == 0) return continues;
  RowEncoder encoder(features_, data.obs);
  encoder.check({0, rows}, pacer);
  continues[0] = carry_on && is_current(encoder.encode({0, 1}).row(0));

  const bool multi_step = estimator_->multi_step(), unbroken = data.obs.leads_into(data.next_obs);
  const auto leads_on = [&](size_t at) {
    return at + 1 < rows &&
           (unbroken || data.next_obs.same_bytes(at, data.obs, at + 1) ||
            data.next_obs.row(at, next_buffer_) == data.obs.row(at + 1, obs_buffer_));
  };
  bool open = carry_on;
  for_each_numbered({0, rows}, pacer, [&](size_t at) {
    require(continues[at] || !open || !multi_step,
            "obs is not the next_obs of the row before, which did not end its episode; a "
            "multi-step method needs rows in time order, with each end marked terminated or "
            "truncated");
    const Row row = row_of(data, at);
    check(row);
    open = !row.outcome.ends_episode();
    if (open && leads_on(at)) {
      continues[at + 1] = true;
    } else if (!row.outcome.terminated) {
      features_.check(data.next_obs.row(at, next_buffer_));
    }
  });
  return continues;
}

[[gnu::noinline]] void Learner::encode_next(const Observations& next_obs, size_t at) {
  features_.encode(next_obs.row(at, next_buffer_), *next_);
}

template <class Rule>
[[gnu::flatten]] void Learner::learn_rows(Rule& rule, const Transitions& data,
                                          const std::vector<uint8_t>& continues, Pacer& pacer) {
  RowEncoder encoder(features_, data.obs);
  const size_t rows = data.rows(), step = encoder.block_rows(16);
  for (size_t first = 0; first < rows; first += step) {
    // With one row more, which is usually the next state of the last.
    const FeatureRows block = encoder.encode({first, std::min(step + 1, rows - first)});
    for (size_t i = 0, at = first; i < step && at < rows; ++i, ++at) {
      const Row row = row_of(data, at);
      if (!continues[at + 1] && !row.outcome.terminated) encode_next(data.next_obs, at);
      const FeatureVector x = block.row(i), following = block.row(std::min(i + 1, block.count - 1));
      const FeatureVector& next = continues[at + 1] ? following : *next_;
      if (i + 2 < block.count) rule.prefetch(block.row(i + 2));
      follow(continues[at]);
      advance(rule, x, next, row, row.outcome, false);
      if (pacer.due() || at + 1 == rows) {
        // This may be the last row learned, so note where its episode stands.
        if (!row.outcome.ends_episode()) current_->assign(next);
        if (at + 1 < rows) pacer.pause();
      }
    }
  }
}

std::vector<uint8_t> Learner::start_log(const Transitions& data, bool from_scratch, Pacer& pacer) {
  if (!from_scratch) require_not_lost(Lost::log);
  const bool carry_on = !from_scratch && episode_ == Episode::following;
  std::vector<uint8_t> continues = check_table(data, carry_on, pacer);
  estimator_->expect_log(static_cast<int64_t>(data.rows()), from_scratch);
  ++generation_;
  if (from_scratch) {
    estimator_->reset();
    steps_ = 0;
    lost_ = Lost::nothing;
  }
  return continues;
}

void Learner::partial_fit(const Transitions& data, Pacer& pacer, Source source) {
  const std::vector<uint8_t> continues = start_log(data, false, pacer);
  if (data.rows() > 0) take_from(source);
  with_rule([&](auto& rule) { learn_rows(rule, data, continues, pacer); });
}

void Learner::fit(const Transitions& data, Pacer& pacer) {
  const std::vector<uint8_t> continues = start_log(data, true, pacer);
  take_from(data.rows() > 0 ? Source::log : Source::given);
  with_rule([&](auto& rule) { learn_rows(rule, data, continues, pacer); });
  end_episode();
}

}  // namespace fastvfa
