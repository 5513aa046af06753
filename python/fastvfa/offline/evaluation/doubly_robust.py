"""Cross-fitted doubly robust estimates of a policy's value and gain (Kallus and Uehara 2020).

An estimate is the fitted value of the start states, plus each TD error weighted by how often the
policy would meet that transition. It is right if either the values or the weights are. A fold's
errors come from values that were fitted on the other folds, and a learned policy is judged only on
the fold that it did not learn from.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastvfa._arguments import Floats
from fastvfa.offline.evaluation.decisions import SMALLEST_CHANCE, Decisions
from fastvfa.offline.evaluation.equations import StateFeatures, TdEquations, Trace
from fastvfa.offline.evaluation.intervals import Estimate
from fastvfa.offline.evaluation.support import ENOUGH_ROWS, NO_ROWS

#: Gives each action's probability in every transition, for the policy that a fold judges.
type FoldPolicies = Callable[[int], Floats]

# The λ for features that only approximate the values. It lets fewer of their errors in.
LAM = 0.95

# Features are rough if fewer than this many lie across each dimension.
ROUGH = 6

# Off-policy equations on approximate features can be nearly singular, so they get this many times
# the ridge. So do the values of a table, whose noise would otherwise swamp the TD errors.
OFF_POLICY_RIDGE = 8

# Each fold is judged on a policy that the other folds made, so the folds' errors are correlated.
# That raises the standard error, by up to √2 if the policy is all noise.
LEARNED_NOISE = 1.35


@dataclass(frozen=True)
class Target:
    """A policy to be judged, with a row for each transition.

    Where the log has no example of one of its actions, the logged practice stands in.
    """

    chances: Floats  # each action's probability, less any part that has no example
    lack: Floats  # the probability of the actions without an example
    ratios: Floats


@dataclass(frozen=True)
class Practised:
    """What the log shows of each action, with a row for each transition."""

    chances: Floats  # under the logged policy
    rows_behind: Floats

    # If `chances` were learned, the logged policy's advantages show what their errors cost.
    advantages: Floats | None = None
    advantage_variances: Floats | None = None

    @property
    def support(self) -> Floats:
        """How far, from 0 to 1, enough transitions stand behind each action."""
        return np.minimum(self.rows_behind / ENOUGH_ROWS, 1)


@dataclass(frozen=True)
class Appraisal:
    """A policy's value, and its gain over the logged policy, before any allowance for bias."""

    value: Estimate
    gain: Estimate
    coverage: float  # the share of the policy's visits that rest on enough transitions
    untried: float  # the discounted number of its decisions of which the log has no example
    disagreement: float  # the discounted number in which it would choose other than the log
    episodes_behind: float  # the effective size of the log, in episodes of the policy
    one_step_gap: Estimate  # what the traces add to the value; with exact features, only noise
    ratios: Floats  # each from the policy that did not learn from that transition


class Evaluator:
    """Judges policies on one log.

    `resolution` is about how many features lie across each dimension of the states. It is None if
    the features can give each state a value of its own.
    """

    def __init__(self, log: Decisions, features: StateFeatures, resolution: float | None) -> None:
        self.log, self.features, self.resolution, self.folds = log, features, resolution, log.folds
        self.is_rough = resolution is not None and resolution < ROUGH
        self.lam = 0 if resolution is None else LAM

    @cached_property
    def equations(self) -> TdEquations:
        """The logged policy's equations."""
        return self._logged_equations(Trace(self.log, self.lam))

    @cached_property
    def fold_weights(self) -> list[Floats]:
        """For each fold, the weights of the logged policy's values as fitted on the others."""
        return [self.logged_weights(self.equations.without(held_out)) for held_out in self.folds]

    @cached_property
    def fold_values(self) -> list[Floats]:
        return [self.features.times(weights) for weights in self.fold_weights]

    @cached_property
    def values(self) -> Floats:
        """The mean of `fold_values`."""
        shares = [held_out.mean() for held_out in self.folds]
        return np.asarray(np.average(self.fold_values, axis=0, weights=shares))

    @cached_property
    def errors(self) -> Floats:
        """The logged policy's TD error in each transition, from values that did not see it."""
        errors = np.empty(len(self.log))
        for held_out, values in zip(self.folds, self.fold_values, strict=True):
            errors[held_out] = self.log.td_errors(values)[held_out]
        return errors

    def logged_weights(self, equations: TdEquations) -> Floats:
        # Solving for the rest after a common level keeps a large offset from costing precision.
        weights = equations.weights(self.log.td_errors(np.full(self.log.n_states, self.log.level)))
        weights[0] += self.log.level
        return weights

    def logged_by_model(self, trace: Trace) -> tuple[Estimate, Floats]:
        """Return the logged policy's value as any other's would be found, and its visits."""
        equations = self._logged_equations(trace) if self.lam else self.equations
        visits = equations.visits(self.log.arrivals)
        return self._of_starts(self.values, visits * self.errors), visits

    def logged_by_returns(self) -> Estimate:
        """Return the mean logged return, with an estimate for the rest of any that was cut off."""
        log, (returns, remaining) = self.log, self.log.returns
        if remaining.max() < 1e-9:
            return self._of_episodes(returns, np.zeros(len(log)))
        ends = log.next_state[log.last_rows]
        arrivals = np.bincount(ends, remaining, log.n_states) / log.n_episodes
        corrections = self.equations.visits(arrivals) * self.errors
        return self._of_episodes(returns + remaining * self.values[ends], corrections)

    def appraise(
        self, policy: Floats | FoldPolicies, practised: Practised, rho: Floats | None = None
    ) -> Appraisal:
        """Estimate the value and the gain of a fixed policy, or of one learned for each fold.

        `rho` has any importance ratios that the log itself gives, which multiply the policy's.
        """
        log = self.log
        held_out = Target(np.empty_like(practised.chances), np.empty(len(log)), np.empty(len(log)))
        for rows, target in zip(self.folds, self._targets(policy, practised, rho), strict=True):
            for name, column in vars(held_out).items():
                column[rows] = getattr(target, name)[rows]
        # Both policies use one trace, so that an error which they share cancels in the gain.
        trace = Trace(log, self.lam, held_out.ratios)
        targets = self._targets(policy, practised, rho)
        values, visits, errors = self._fit(targets, practised, trace, callable(policy))
        terms = held_out.ratios * errors + self._cloning_terms(held_out, practised)
        value = self._of_starts(values, visits * terms)
        logged_value, logged_visits = self.logged_by_model(trace)
        gain = value.minus(logged_value)
        cloning = self._cloning_variance(held_out, practised, visits)
        of_value = self._thin_variance(held_out, practised, visits, 0 * visits) + cloning
        of_gain = self._thin_variance(held_out, practised, visits, logged_visits) + cloning
        factor, sizes = LEARNED_NOISE if callable(policy) else 1, np.abs(visits) + 1e-300
        covered = (held_out.chances * practised.support).sum(axis=1)
        weights = visits * held_out.ratios
        return Appraisal(
            value=value.noisier(factor, of_value),
            gain=gain.noisier(factor, of_gain),
            coverage=float(np.average(covered, weights=sizes)),
            disagreement=float(sizes @ (1 - log.taken(held_out.chances))),
            untried=float(sizes @ held_out.lack),
            episodes_behind=float(abs(weights.sum()) / (weights @ weights + 1e-300)),
            one_step_gap=self._one_step_gap(held_out, practised, visits, terms),
            ratios=held_out.ratios,
        )

    def _targets(
        self, policy: Floats | FoldPolicies, practised: Practised, rho: Floats | None
    ) -> Iterator[Target]:
        """Yield the policy that each fold judges. Only one is in memory at a time."""

        def target(chances: Floats) -> Target:
            added = np.maximum(chances - practised.chances, 0)
            untried = np.where(practised.rows_behind < NO_ROWS, added, 0)
            if self.log.propensity is not None:
                # If the logged action was certain, no other could have been tried there.
                is_other = np.arange(self.log.n_actions) != self.log.action[:, None]
                untried = np.where(is_other & (self.log.propensity == 1)[:, None], chances, untried)
            chances, lack = chances - untried, untried.sum(axis=1)
            ratios = self.log.ratios(chances, practised.chances) + lack
            return Target(chances, lack, ratios if rho is None else ratios * rho)

        if callable(policy):
            return (target(policy(fold)) for fold in range(len(self.folds)))
        return iter([target(policy)] * len(self.folds))

    def _fit(
        self, targets: Iterator[Target], practised: Practised, trace: Trace, is_learned: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Return the mean of the folds' values, and each transition's visits and TD error."""
        log, solved = self.log, None
        values, (visits, errors) = np.zeros(log.n_states), np.empty((2, len(log)))
        for rows, target, logged in zip(self.folds, targets, self.fold_values, strict=True):
            if target is not solved:
                features = self.features.for_ratios(log, target.chances, practised.chances)
                equations, solved = TdEquations.of(log, features, target.ratios, trace), target
                steadied = equations.with_ridge(OFF_POLICY_RIDGE)
                all_visits = (steadied if self.lam else equations).visits(log.arrivals)
            own = logged + steadied.without(rows).values(log.td_errors(logged))
            visits[rows], errors[rows] = all_visits[rows], log.td_errors(own)[rows]
            # A learned policy favours actions that have many rows in the other folds, and so few in
            # this one. Unless they are weighted up, part of the values' optimism is not corrected.
            flow = all_visits * target.ratios
            share = np.clip(flow[rows].sum() / (flow.sum() or 1) / rows.mean(), 0.8, 1.25)
            visits[rows] /= share if is_learned else 1
            values += rows.mean() * own
        return values, visits, errors

    def _one_step_gap(
        self, target: Target, practised: Practised, visits: Floats, terms: Floats
    ) -> Estimate:
        log, one_step = self.log, visits
        if self.lam:
            features = self.features.for_ratios(log, target.chances, practised.chances)
            equations = TdEquations.of(log, features, target.ratios, Trace(log, 0))
            one_step = equations.with_ridge(OFF_POLICY_RIDGE).visits(log.arrivals)
        return Estimate.total(log.by_block((visits - one_step) * terms))

    def _thin_variance(
        self, target: Target, practised: Practised, visits: Floats, logged_visits: Floats
    ) -> float:
        """Return the usual noise of the actions that have too few transitions to show their own."""
        total = 0.0
        columns = target.chances.T, practised.chances.T, practised.support.T
        for chances, practice, support in zip(*columns, strict=True):
            change = visits * chances - logged_visits * practice
            total += change**2 @ ((1 - support) / np.maximum(practice, SMALLEST_CHANCE))
        return float(total * self.errors.var())

    def _cloning_terms(self, target: Target, practised: Practised) -> Floats | float:
        """Compare the practice that the policy keeps with the actions that were really taken."""
        if practised.advantages is None:
            return 0
        kept = np.minimum(target.chances, practised.chances) * practised.advantages
        return np.asarray(kept.sum(axis=1) - self.log.ratios(kept, practised.chances))

    def _cloning_variance(self, target: Target, practised: Practised, visits: Floats) -> float:
        """Return the variance that `_cloning_terms` would have from the advantages' own errors."""
        if practised.advantage_variances is None:
            return 0
        total = 0.0
        columns = target.chances.T, practised.chances.T, practised.advantage_variances.T
        for chances, practice, variances in zip(*columns, strict=True):
            kept = visits * np.minimum(chances, practice)
            total += kept**2 @ (variances * (1 - practice) / np.maximum(practice, SMALLEST_CHANCE))
        return float(total)

    def _logged_equations(self, trace: Trace) -> TdEquations:
        return TdEquations.of(self.log, self.features, np.ones(len(self.log)), trace)

    def _of_starts(self, values: Floats, corrections: Floats) -> Estimate:
        return self._of_episodes(values[self.log.state[self.log.is_start]], corrections)

    def _of_episodes(self, amounts: Floats, corrections: Floats) -> Estimate:
        """Return the mean of an amount for each episode, plus a correction for each transition."""
        terms = corrections.copy()
        terms[self.log.is_start] += (amounts - amounts.mean()) / len(amounts)
        return Estimate(float(amounts.mean() + corrections.sum()), self.log.by_block(terms))
