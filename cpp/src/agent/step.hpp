// The learner's step, written once for any type of rule. A linear rule's step is so short that
// virtual calls would be up to a third of it, so each of those has the step compiled for its own
// type.
#pragma once

#include <utility>

#include "agent/step_functions.hpp"
#include "agent/targets.hpp"
#include "fastvfa/agent/learner.hpp"
#include "rules/restraint.hpp"

namespace fastvfa {

// All but the observations of one transition of a log.
inline RawTransition transition_at(const Transitions& data, size_t at, int n_actions) {
  const int *action = data.action ? data.action + at * data.action_width : nullptr,
            *next_action = data.next_action ? data.next_action + at * data.action_width : nullptr;
  return {
      .action = action ? *action : 0,
      .outcome = {.reward = data.reward_width ? 0 : data.reward[at],
                  .terminated = data.terminated[at] != 0,
                  .truncated = data.truncated[at] != 0,
                  .mask = data.next_mask ? data.next_mask + at * n_actions : nullptr,
                  .rewards = data.reward_width ? data.reward + at * data.reward_width : nullptr},
      .next_action = next_action ? *next_action : kNoAction,
      .rho = data.rho ? data.rho[at] : 1,
      .discount = data.discount ? std::optional(data.discount[at]) : std::nullopt,
      .entries = action,
      .next_entries = next_action};
}

// Takes the next transition as the open episode's, or else as the first of a new one.
inline void Learner::follow(bool continues) {
  if (!continues) end_episode();
  episode_token_ += stream_.phase == Stream::Phase::acting;
  stream_.phase = Stream::Phase::following;
}

// What a copy of the step may take for granted. The compiler drops the branches that test it. A
// plain step is on binary features, with an ε-greedy policy, and passes `Loops::is_plain`.
enum Known { kNothing = 0, kWithoutLevel = 1, kPlain = 2, kPlainWithoutLevel = 3 };

template <class R>
struct Steps {
  FASTVFA_FLATTEN static int step(Learner& self, const Outcome& outcome) {
    require(self.stream_.phase == Stream::Phase::acting,
            "step() needs an open episode; call begin(obs) first");
    check_outcome(outcome, *self.rule_);
    if (!outcome.terminated) self.features_.encode(outcome.obs, *self.next_);
    reported(self, outcome, [&](const FeatureVector& x, const FeatureVector& next, int action) {
      return advance(self, x, next, {.action = action}, outcome, true);
    });
    return outcome.ends_episode() ? kNoAction : self.stream_.action;
  }

  // Learns from the stream's features to those in `next_`, which then take their place.
  FASTVFA_FLATTEN static double learn(Learner& self, const RawTransition& given) {
    std::swap(self.stream_.features, self.next_);
    return advance(self, *self.next_, *self.stream_.features, given, given.outcome, false);
  }

  static constexpr bool kIsInlined = !std::is_same_v<R, Rule>;
  static constexpr bool kIsShort = requires { R::kHasShortStep; };
  // Such a rule returns each transition's own TD error, and `last_alpha` is the step that it took.
  static constexpr bool kLearnsAtOnce = requires { R::kLearnsAtOnce; };
  static constexpr bool kIsSparse = requires(R& rule) { rule.store().kIsSparse; };
  // Such a rule has a `learn_plainly`, which serves for as long as `allows_plain_steps` is true.
  static constexpr bool kHasPlainForm =
      kIsSparse && requires(R& rule) { rule.allows_plain_steps(); };

  static R& rule_of(Learner& self) { return static_cast<R&>(*self.rule_); }

  // Moves the stream on to the features in `next_`, and calls `learn(x, next, action)`. It then
  // reports that transition to the monitor.
  template <class Learn>
  static void reported(Learner& self, const Outcome& outcome, Learn learn) {
    Stream& stream = self.stream_;
    // Adding to the monitor's sums here costs little more than asking whether there is one.
    Readings& sums = self.readings_;
    if constexpr (kLearnsAtOnce) {
      sums.value += stream.greatest + self.level_value_;
    } else if (self.monitor_) {
      self.read_state(self.action());
    }
    std::swap(stream.features, self.next_);
    const double error = learn(*self.next_, *stream.features, stream.action);
    if constexpr (kLearnsAtOnce) {
      sums.error += std::abs(error);
      sums.step_size += rule_of(self).last_alpha();
    } else if (self.monitor_) {
      self.read_outcome(outcome, self.gamma_, error, self.action(), self.last_preferences());
    }
  }

  // Calls `use` on the values. A sparse store lets it know their number at compile time.
  template <class Use>
  static void with_values(R& rule, const FeatureVector& x, std::span<double> out, Use use) {
    if constexpr (kIsSparse) {
      rule.store().with_values(x, out.data(), use);
    } else {
      kIsInlined ? rule.values(x, out.data()) : rule.online_values(x, out.data());
      use(out);
    }
  }

  // Learns from `x` to `next`. With `choose`, it first picks the action to take there.
  static double advance(Learner& self, const FeatureVector& x, const FeatureVector& next,
                        const RawTransition& given, const Outcome& outcome, bool choose) {
    if (!kIsInlined || outcome.ends_episode() || outcome.mask || outcome.rewards || given.discount)
        [[unlikely]] {
      return advance_generally(self, x, next, RawTransition(given), outcome, choose);
    }
    // Keeping the transition at hand for the level slows the shortest steps, so they have a copy
    // without it.
    if constexpr (kIsShort && kIsSparse) {
      if (!self.level_.active()) {
        return advance_usually<kWithoutLevel>(self, x, next, given, outcome.reward, choose);
      }
    }
    return advance_usually(self, x, next, given, outcome.reward, choose);
  }

  // Most transitions are in mid-episode and unmasked. Passing those facts as constants lets the
  // compiler drop every branch that tests them.
  template <Known kKnown = kNothing>
  static double advance_usually(Learner& self, const FeatureVector& x, const FeatureVector& next,
                                const RawTransition& given, double reward, bool choose) {
    const RawTransition usual{.action = given.action,
                              .outcome = {.reward = reward},
                              .next_action = given.next_action,
                              .rho = given.rho};
    return advance_with<kKnown>(self, x, next, usual, usual.outcome, choose);
  }

  [[gnu::noinline]] FASTVFA_FLATTEN static double advance_generally(
      Learner& self, const FeatureVector& x, const FeatureVector& next, const RawTransition& given,
      const Outcome& outcome, bool choose) {
    if constexpr (!kIsInlined || (kIsShort && kIsSparse)) {
      return advance_with<kNothing>(self, x, next, given, outcome, choose);
    } else {
      return kStepsOfAnyRule.advance(self, x, next, given, outcome, choose);
    }
  }

  template <Known kKnown>
  static double advance_with(Learner& self, const FeatureVector& x, const FeatureVector& next,
                             const RawTransition& given, const Outcome& outcome, bool choose) {
    constexpr bool kMayTrackLevel = !(kKnown & kWithoutLevel), kIsPlain = kKnown & kPlain;
    R& rule = rule_of(self);
    Stream& stream = self.stream_;
    // A rule with several branches never has the step compiled for its own type.
    const bool branched = !kIsInlined && !stream.entries.empty();
    const int* entries = !branched       ? nullptr
                         : given.entries ? given.entries
                                         : (self.taken_ = stream.entries).data();
    const double prior = branched ? rule.branches().mean(stream.values.data(), entries)
                                  : stream.values[given.action];
    const double discount = outcome.terminated ? 0 : given.discount.value_or(self.gamma_);
    Transition t{
        .x = x,
        .action = given.action,
        .reward = outcome.reward,
        .discount = discount,
        .rho = given.rho,
        .trace_ratio = kMayTrackLevel ? self.level_.trace_ratio(given.rho, discount) : given.rho,
        .next_x = outcome.terminated ? nullptr : &next,
        .next_mask = outcome.terminated ? nullptr : outcome.mask,
        .next_action = outcome.terminated ? kNoAction : given.next_action,
        .next_values = given.next_values,
        .prior_value = prior,
        .was_greedy = prior >= stream.greatest,
        .continues = kMayTrackLevel && std::exchange(stream.has_values, true),
        .rewards = outcome.rewards,
        .discount_given = given.discount.has_value(),
        .action_entries = entries,
        .step = self.steps_,
        .source = self.source_,
        .stream = self.stream_number_,
        .n_streams = self.n_streams_,
        .exploration = &self.behavior_.exploration};
    if (!(kIsPlain && choose) && stream.unsettled_discount != 0) {
      const double correction =
          std::exchange(stream.unsettled_discount, 0) * (prior - stream.bootstrap);
      rule.revise(correction);
      if (self.level_.active()) self.level_.revise(correction);
    }

    if (!kIsSparse && rule.boosts().centers()) [[unlikely]] {
      if (!t.continues) self.level_.boosts().prepare_for(x);
      if (!outcome.terminated) self.level_.boosts().prepare_for(next);
    }

    // A plain step works out its schedules first, while the processor is still waiting for the next
    // state's features. In a log there is no such wait, and `restrain` may yet cut the trace.
    const double epsilon = kIsPlain ? t.exploration->epsilon.at(t.step) : 0;
    [[maybe_unused]] double alpha = 0;
    if constexpr (kIsPlain && kHasPlainForm) {
      if (choose) alpha = rule.step_size_for(t);
    }

    const Target target = rule.traits().target;
    const bool has_target = kIsPlain || target != Target::none;
    const bool acts = choose && !outcome.ends_episode();
    const bool may_hold = !kIsInlined && acts && has_target && t.exploration->holds_actions;
    if (!outcome.terminated && has_target && branched) {
      rule.online_values(next, stream.values.data());
      const Policy policy = t.exploration->at(t.step);
      const int* next_entries = t.next_action == kNoAction ? nullptr : given.next_entries;
      if (acts && !may_hold) {
        rule.branches().choose(policy, stream.values.data(), outcome.mask, self.random_,
                               stream.entries.data());
        stream.action = stream.entries[0];
        next_entries = stream.entries.data();
      }
      self.greedy_.resize(stream.entries.size());
      note_target(mean_over(rule.branches(), target, stream.values.data(), outcome.mask, policy,
                            next_entries, self.greedy_.data()),
                  t, stream);
      t.next_greedy_entries = self.greedy_.data();
    } else if (!outcome.terminated && has_target) {
      // The values that the target needs are also the ones to choose by.
      with_values(rule, next, stream.values, [&](std::span<const double> values) {
        if (values.size() == 1) {
          t.next_value = stream.bootstrap = stream.greatest = values[0];
          return;
        }
        const ActionValues<> q(values, outcome.mask);
        const Policy policy = kIsPlain ? Policy{epsilon} : t.exploration->at(t.step);
        std::optional<double> taken = value_of(q, t.next_action);
        if (acts && !may_hold) {
          const Policy::Choice choice = policy.choose_with_value(q, self.random_);
          t.next_action = stream.action = choice.action;
          taken = choice.value;
        }
        t.next_greedy_action = q.best;
        note_target(bootstrap_from(q, target, policy, taken), t, stream);
      });
    } else if (!outcome.terminated && choose) {
      t.next_action =
          self.behavior_.choose({next, outcome.mask, &stream.held}, Mode::exploring, self.random_);
      stream.take(self.behavior_.chosen().data());
      t.next_values = self.behavior_.last_preferences().data();
    }

    if (may_hold) {
      int* const action = branched ? stream.entries.data() : &stream.action;
      stream.held.choose(rule.branches(), t.exploration->at(t.step), next, stream.values.data(),
                         outcome.mask, self.random_, action);
      stream.action = *action;
    }

    if (kMayTrackLevel && !kIsPlain && self.level_.knows_scales() &&
        self.level_.boosts().may_be_faulty(t) && self.skips(Transition(t))) [[unlikely]] {
      if (outcome.ends_episode()) self.end_episode();
      return 0;
    }

    if (t.discount_given) rule.has_bounded_values = false;
    if (kMayTrackLevel && !choose && rule.traits().needs_restraint && may_need_restraint(t) &&
        self.level_.options().adapts) {
      restrain(t, rule);
    }

    double error;
    try {
      if constexpr (kIsPlain && kHasPlainForm) {
        error = rule.learn_plainly(t, choose ? alpha : rule.step_size_for(t));
      } else {
        error = rule.learn(t);
      }
    } catch (...) {
      self.end_episode();
      throw;
    }
    if (kMayTrackLevel && (kIsPlain || self.level_.active())) {
      const bool due = self.level_.observe(t, rule.level_error(t, error), kIsPlain);
      error += choose ? self.withheld_ : self.level_.withheld(0);
      if (due) [[unlikely]] {
        self.adjust_level({.x = x.copy(),
                           .next_x = t.next_x ? std::optional(next.copy()) : std::nullopt,
                           .next_mask = t.next_mask,
                           .action = t.action,
                           .action_entries = t.action_entries,
                           .reward = t.reward,
                           .step = t.step,
                           .source = t.source});
      }
    }
    ++self.steps_;
    if (outcome.ends_episode()) self.end_episode();
    return error;
  }
};

}  // namespace fastvfa
