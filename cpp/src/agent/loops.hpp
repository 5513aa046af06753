// The loops that have a learner's step compiled into them: over a stretch of an episode, and over a
// log. Every copy of the step adds seconds to the build, so only the paths that gain have one.
#pragma once

#include "agent/runs.hpp"
#include "agent/step.hpp"
#include "fastvfa/features/encoder.hpp"

namespace fastvfa {

template <class R>
struct Loops {
  static void play(Learner& self, Stretch& stretch) {
    if constexpr (kCanPlayPlainly) {
      const Features& map = self.features_;
      if (is_plain(self) && map.traits().layout == Layout::binary && !map.takes_indices() &&
          self.stream_.phase == Stream::Phase::acting && self.stream_.unsettled_discount == 0) {
        return self.level_.active() ? play_plainly<kPlain>(self, stretch)
                                    : play_plainly<kPlainWithoutLevel>(self, stretch);
      }
    }
    while (stretch.goes_on()) stretch.take(self.step(*stretch.outcome));
  }

  // `continues` is as `start_log` gives it.
  FASTVFA_FLATTEN static void learn_log(Learner& self, const Transitions& data,
                                        const std::vector<uint8_t>& continues,
                                        InterruptCheck& interrupts) {
    RowEncoder encoder(self.features_, data.obs);
    const size_t size = data.rows(), stride = encoder.block_rows(16);
    const bool is_usual = kIsInlined && !data.discount && !data.next_mask && !data.reward_width;
    const bool may_be_plain = is_usual && is_plain(self);
    const RunFinder runs(*self.rule_, data, continues, self.gamma_);
    for (size_t first = 0; first < size; first += stride) {
      // The block has one observation more, which is usually the next state of its last.
      const FeatureRows block = encoder.encode({first, std::min(stride + 1, size - first)});
      for (size_t i = 0, at = first; i < stride && at < size; ++i, ++at) {
        size_t in_run = kIsInlined ? 0 : runs.learn(block, i, at);
        self.steps_ += static_cast<int64_t>(in_run);
        if constexpr (Step::kHasPlainForm) {
          if (may_be_plain && block.layout == Layout::binary && i > 0 && continues[at]) {
            const auto learn_rows = self.level_.active() ? learn_plain_rows<kPlain>
                                                         : learn_plain_rows<kPlainWithoutLevel>;
            in_run = learn_rows(self, data, continues.data(), block, i, at);
          }
        }
        i += in_run;
        at += in_run;
        const FeatureVector x = block.row(i), after = block.row(std::min(i + 1, block.count - 1));
        if (i + 2 < block.count) Step::rule_of(self).prefetch(block.row(i + 2));
        self.follow(continues[at]);
        if (is_usual && continues[at + 1]) [[likely]] {
          Step::advance_usually(self, x, after, transition_at(data, at, 0), data.reward[at], false);
        } else {
          learn_unusual_row(self, data, at, x, continues[at + 1] ? &after : nullptr);
        }
        if (interrupts.due() || at + 1 == size) {
          // This may be the last transition that is learned, so note where its episode stands.
          if (self.stream_.is_open()) {
            self.stream_.features->assign(continues[at + 1] ? after : *self.next_);
          }
          if (at + 1 < size) interrupts.pause();
        }
      }
    }
  }

  static constexpr StepFunctions functions() {
    StepFunctions own{};
    if constexpr (kIsInlined) own = kStepsOfAnyRule;
    // The inlined loop over a log does not look up the next action.
    if constexpr (!requires { R::kLooksAhead; }) own.learn_log = learn_log;
    if constexpr (!kIsInlined || Step::kIsShort || Step::kIsSparse) own.step = Step::step;
    if constexpr (!kIsInlined || kCanPlayPlainly) own.play = play;
    if constexpr (!kIsInlined || Step::kIsShort) own.learn = Step::learn;
    if constexpr (!kIsInlined) own.advance = Step::advance_generally;
    return own;
  }

 private:
  using Step = Steps<R>;
  static constexpr bool kIsInlined = Step::kIsInlined;
  static constexpr bool kCanPlayPlainly = Step::kIsSparse && Step::kLearnsAtOnce;

  // Whether its settings allow a plain step. No step changes them, so a loop checks only once.
  static bool is_plain(Learner& self) {
    if constexpr (Step::kHasPlainForm) {
      if (!Step::rule_of(self).allows_plain_steps()) return false;
    }
    return self.behavior_.exploration.temperature.end == 0 && self.level_.allows_plain_steps() &&
           self.rule_->traits().target != Target::none;
  }

  static FeatureVector as_binary(const FeatureVector& x) {
    return {Layout::binary, x.count, x.indices};
  }

  template <Known kKnown>
  [[gnu::noinline]] FASTVFA_FLATTEN static void play_plainly(Learner& self, Stretch& stretch) {
    while (stretch.goes_on()) [[likely]] {
      const Outcome& outcome = *stretch.outcome;
      if (outcome.mask || outcome.rewards) [[unlikely]] {
        stretch.take(self.step(outcome));
        continue;
      }
      const Outcome usual{.reward = outcome.reward};
      check_outcome(usual, *self.rule_);
      self.features_.encode(outcome.obs, *self.next_);
      Step::reported(
          self, usual, [&](const FeatureVector& x, const FeatureVector& next, int action) {
            return Step::template advance_with<kKnown>(self, as_binary(x), as_binary(next),
                                                       {.action = action},
                                                       {.reward = outcome.reward}, true);
          });
      stretch.take(self.stream_.action);
    }
  }

  // Learns transitions from the one at `first`, which is row `row` of the block and continues the
  // open episode. It stops before the last transition of the episode or of the block, and returns
  // how many it has learned.
  template <Known kKnown>
  [[gnu::noinline]] FASTVFA_FLATTEN static size_t learn_plain_rows(Learner& self,
                                                                   const Transitions& data,
                                                                   const uint8_t* continues,
                                                                   const FeatureRows& block,
                                                                   size_t row, size_t first) {
    size_t at = first;
    for (FeatureVector x = block.row(row); row + 2 < block.count && continues[at + 1]; ++at) {
      const FeatureVector next = block.row(++row);
      Step::rule_of(self).prefetch(as_binary(block.row(row + 1)));
      const RawTransition given = transition_at(data, at, 0);
      Step::template advance_with<kKnown>(
          self, as_binary(x), as_binary(next),
          {.action = given.action, .next_action = given.next_action, .rho = given.rho},
          {.reward = data.reward[at]}, false);
      x = next;
    }
    return at - first;
  }

  // `after` is null unless the next row starts where this one ends.
  [[gnu::noinline]] static void learn_unusual_row(Learner& self, const Transitions& data, size_t at,
                                                  FeatureVector x, const FeatureVector* after) {
    RawTransition given = transition_at(data, at, self.n_actions());
    if (!kIsInlined && after && data.action && !data.next_action &&
        self.rule_->traits().looks_ahead) {
      given.next_action = data.action[at + 1];
    }
    if (!after && !given.outcome.terminated) {
      self.features_.encode(data.next_obs.row(at, self.next_buffer_), *self.next_);
    }
    Step::advance_generally(self, x, after ? *after : *self.next_, given, given.outcome, false);
  }
};

// Makes a rule of a final type, with the learner's step compiled for that type.
template <class R, class... Arguments>
RulePtr with_inlined_step(Arguments&&... arguments) {
  const auto rule = std::make_shared<R>(std::forward<Arguments>(arguments)...);
#ifndef FASTVFA_QUICK_BUILD
  static const StepFunctions functions = Loops<R>::functions();
  rule->step_functions = &functions;
#endif
  return rule;
}

}  // namespace fastvfa
