// Learning from a table of transitions: every row is checked before any is learned.
#include "learner_step.hpp"

namespace fastvfa {

void Learner::partial_fit(const Transitions& data, Pacer& pacer) {
  learn_rows(data, check_rows(data, episode_ == Episode::following, pacer), pacer);
}

void Learner::fit(const Transitions& data, Pacer& pacer) {
  const std::vector<uint8_t> continues = check_rows(data, false, pacer);
  estimator_->reset();
  ++generation_;
  steps_ = 0;
  learn_rows(data, continues, pacer);
  end_episode();
}

// All but the observations.
[[gnu::always_inline]] inline Row Learner::row_of(const Transitions& data, size_t at) {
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

// Returns, for each row, whether it starts where the one before ended.
std::vector<uint8_t> Learner::check_rows(const Transitions& data, bool carry_on, Pacer& pacer) {
  std::vector<uint8_t> continues(data.rows());
  const bool multi_step = estimator_->multi_step();
  bool open = carry_on;
  Observation last;
  size_t at = 0;
  const auto check_all = [&] {
    for (; at < data.rows(); ++at, pacer.tick()) {
      const Observation obs = data.obs.row(at, obs_buffer_);
      if (at == 0) features_.encode(obs, *scratch_);
      continues[at] = open && (at == 0 ? *scratch_ == *current_ : obs == last);
      if (!continues[at]) features_.check(obs);
      require(continues[at] || !open || !multi_step,
              "obs is not the next_obs of the row before, which did not end its episode; a "
              "multi-step method needs rows in time order, with each end marked terminated or "
              "truncated");
      const Row row = row_of(data, at);
      check(row);
      if (!row.outcome.terminated) features_.check(last = data.next_obs.row(at, next_buffer_));
      open = !row.outcome.ends_episode();
    }
  };
  with_context([&] { return message("row ", at); }, check_all);
  return continues;
}

void Learner::learn_rows(const Transitions& data, const std::vector<uint8_t>& continues,
                         Pacer& pacer) {
  // Encoding a row early lets its weights arrive from memory while the row before is learned.
  auto ahead = std::make_unique<FeatureVector>();
  const auto encode_ahead = [&](size_t at) {
    if (at == data.rows() || data.terminated[at]) return;
    features_.encode(data.next_obs.row(at, next_buffer_), *ahead);
    estimator_->prefetch(*ahead);
  };
  encode_ahead(0);
  for (size_t at = 0; at < data.rows(); ++at, pacer.tick()) {
    const Row row = row_of(data, at);
    if (!continues[at]) features_.encode(data.obs.row(at, obs_buffer_), *scratch_);
    std::swap(next_, ahead);
    encode_ahead(at + 1);
    follow(continues[at]);
    advance(row, row.outcome, false);
  }
}

}  // namespace fastvfa
