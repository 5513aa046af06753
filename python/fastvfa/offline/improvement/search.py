"""Learning candidate policies, and choosing the one whose gain is surest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastvfa._arguments import Floats
from fastvfa.offline.evaluation.doubly_robust import FoldPolicies, Practised
from fastvfa.offline.evaluation.doubts import LONG_LAM, Auditor, Finding
from fastvfa.offline.evaluation.equations import TdEquations, Trace
from fastvfa.offline.evaluation.intervals import Estimate
from fastvfa.offline.improvement.advantages import Advantages, joined, usualness
from fastvfa.offline.improvement.departures import Departure, exploration_floors
from fastvfa.offline.improvement.practice import Practice, restricted
from fastvfa.offline.improvement.regression import Regression
from fastvfa.offline.improvement.representation import Representation

# An action may become as many times likelier as the log has multiples of these rows, within limits.
ROWS_PER_RATIO, RATIO_LIMITS = 400, (10, 500)

# The leads over which probability moves, as `Departure` takes them. The second pair is for a log in
# which the fitted values mislead.
LEAD, CAUTIOUS_LEAD = [0.5, 2.0], [1.5, 3.0]

# The fitted values mislead if the later errors surely take back this share of an advantage.
TAKEN_BACK, SURELY = 0.15, 3.5

# In smooth features, where an iteration is slow, a step under this share of the move is the last.
ITERATIONS, SETTLED = 4, 0.1

ROWS_AT_A_TIME = 4096

# Each iteration maximises the gain less this many of its standard errors (Swaminathan and Joachims
# 2015). That keeps a policy out of a state in which a few lucky transitions show no loss.
VARIANCE_PENALTY = 0.2

# Visits cannot be negative. If their sizes add up to this many times their sum, the equations are
# extrapolating, and iterating further would chase their errors.
MOST_EXTRAPOLATION = 1.5

# If the log cannot show where the whole move leads, these shares of it are tried in turn.
STEPS = (1, 0.5, 0.25)

# It cannot show that if the gain has this many times the noise of the logged policy's own value.
MOST_NOISE = 3

# Candidates are compared by their gain less this many standard errors. Advantages from sound values
# have passed a test of their own, so they need little more evidence.
DOUBT, SLIGHT_DOUBT = 2, 0.25


@dataclass(frozen=True)
class Candidate:
    """A policy for each fold, and what the log says of them. Their mean is the policy to use."""

    departure: Departure
    advantages: Advantages
    value_weights: Floats
    finding: Finding

    @property
    def gain(self) -> Estimate:
        return self.finding.gain


class Search:
    """Policy improvement on one log, in one representation."""

    def __init__(self, states: Representation, practice: Practice) -> None:
        self.states, self.log = states, (log := states.log)
        self.evaluator = states.evaluator()
        self.auditor = Auditor(self.evaluator)
        self._state_practice = practice.chances(states.scales, states.obs, states.listing)
        self._usual = usualness(self._state_practice)
        self.practice = restricted(self._state_practice[log.state], log.allowed)
        row_weights = np.clip(log.ratios(self.practice, self.practice), 0.05, 20)
        self._regression = Regression(
            log, states.smooth, states.basis.group_sizes, self._usual, states.listing, row_weights
        )
        self._values_mislead = False
        advantages = self._fit_logged_advantages()
        slope = self._slope_of_later_errors(advantages)
        if slope.value < -TAKEN_BACK and slope.beyond_noise(SURELY):
            self._values_mislead = True
            advantages = self._fit_logged_advantages()

        logged = joined(self._logged_fits)
        self._smooth_variances = logged.smooth_variances(states.smooth, self._usual)
        self._practised = self._what_the_log_shows(logged, advantages)

    def best(self) -> Candidate:
        """Try dropping the random exploration, and then moving to better actions."""
        keep = Departure(float(np.clip(len(self.log) / ROWS_PER_RATIO, *RATIO_LIMITS)))
        if self.auditor.hidden_cause:
            return self._fixed(keep)
        steady = self._steady(keep)
        is_steady = steady.gain.lower_bound(DOUBT) > 0
        lead, doubt = (CAUTIOUS_LEAD, DOUBT) if self._values_mislead else (LEAD, SLIGHT_DOUBT)
        learned = self._learned(replace(steady.departure if is_steady else keep, lead=lead))
        if not is_steady:
            return learned if learned.gain.lower_bound(doubt) > 0 else self._fixed(keep)
        # A gain that is proven is given up only for a larger one that is proven too. In rough
        # features the estimate of a learned policy shares its errors, so it must be surely larger.
        least = steady.gain.value if self.evaluator.is_rough or self._values_mislead else 0
        is_larger = learned.gain.lower_bound(doubt) > steady.gain.lower_bound(doubt)
        return learned if is_larger and learned.gain.lower_bound(DOUBT) > least else steady

    def chances(self, departure: Departure, fit: Advantages) -> Floats:
        """Return each action's probability in each transition, averaged over the folds of `fit`."""
        log, states = self.log, self.states
        # Without masks, the policy is the same in every transition from a state.
        practice = self._state_practice if log.allowed is None else self.practice
        found = np.empty_like(practice)
        for first in range(0, len(found), ROWS_AT_A_TIME):
            rows = slice(first, first + ROWS_AT_A_TIME)
            at = rows if log.allowed is None else log.state[rows]
            means = fit.means(states.smooth[at], self._usual[at], states.listing[at])
            variances = fit.variances(self._smooth_variances[at], states.listing[at])
            found[rows] = departure.chances(practice[rows], means, variances).mean(axis=0)
        return found[log.state] if log.allowed is None else found

    def _fit_logged_advantages(self) -> Floats:
        """Fit the logged policy's advantages for each fold, and return the held-out ones."""
        log, evaluator = self.log, self.evaluator
        trace = Trace(log, LONG_LAM if self._values_mislead else 0)
        self._regression.tune(trace.back(log.td_errors(evaluator.values)))
        self._solvers = [self._regression.solver(~held_out) for held_out in evaluator.folds]
        pairs = zip(self._solvers, evaluator.fold_values, strict=True)
        self._logged_fits = [fit(trace.back(log.td_errors(values))) for fit, values in pairs]
        advantages = np.empty_like(self.practice)
        for rows, fit in zip(evaluator.folds, self._logged_fits, strict=True):
            advantages[rows] = self._in_rewards(fit)[log.state[rows]]
        return advantages

    def _what_the_log_shows(self, fit: Advantages, advantages: Floats) -> Practised:
        states, log, regression = self.states, self.log, self._regression
        counts, is_listed = log.by_cell(None), (states.listing >= 0)[:, None]
        variances = fit.variances(self._smooth_variances, states.listing).mean(axis=0)
        rows = regression.noise / (variances + 1e-300)
        rows = np.clip(rows, counts * is_listed, counts.sum(axis=0))
        # The prior can pull a real advantage to zero, so only nearby transitions can rule it out.
        nearby = self._state_practice * len(log) / states.smooth.shape[1]
        nearby = np.where(is_listed, counts, nearby)
        unknown = regression.noise * regression.size[:, None] ** 2 / (nearby + 1)
        return Practised(self.practice, rows[log.state], advantages, unknown[log.state])

    def _in_rewards(self, fit: Advantages) -> Floats:
        """Return one fold's advantages in each state, in the units of the rewards."""
        means = fit.means(self.states.smooth, self._usual, self.states.listing)[0]
        return np.asarray(means * self._regression.size[:, None])

    def _slope_of_later_errors(self, advantages: Floats) -> Estimate:
        """Regress the later TD errors on the taken action's advantage. Exact values give 0."""
        log, regression = self.log, self._regression
        effects = log.taken(advantages) - (self.practice * advantages).sum(axis=1)
        weighted = effects * regression.row_weights / regression.size[log.state] ** 2
        terms = weighted * self.auditor.later_errors / (weighted @ effects + 1e-300)
        return Estimate.total(log.by_block(terms))

    def _fixed(self, departure: Departure) -> Candidate:
        """Judge a departure that does not depend on the rewards."""
        policy = departure.without_exploration(self.practice)
        return self._candidate(departure, policy, self._logged_fits, self.evaluator.fold_weights)

    def _steady(self, keep: Departure) -> Candidate:
        floors = exploration_floors(self.practice)
        return self._largest_step(lambda step: self._fixed(replace(keep, floors=step * floors)))

    def _learned(self, departure: Departure) -> Candidate:
        """Learn a policy for each fold, and judge each on the fold that it did not see."""

        def judge(fits: Sequence[Advantages], weights: Sequence[Floats], step: float) -> Candidate:
            moved = replace(departure, step=step)
            return self._candidate(moved, lambda k: self.chances(moved, fits[k]), fits, weights)

        first = partial(judge, self._logged_fits, self.evaluator.fold_weights)
        if self._values_mislead:
            # Iterating would compound their errors (Brandfonbrener and others 2021).
            return self._largest_step(first)
        folds = range(len(self.evaluator.folds))
        fits, weights = zip(*(self._iterate(departure, fold) for fold in folds), strict=True)
        iterated = self._largest_step(partial(judge, fits, weights))
        return self._largest_step(first) if iterated.gain.beyond_noise(DOUBT) < 0 else iterated

    def _largest_step(self, judge: Callable[[float], Candidate]) -> Candidate:
        """Return the candidate of the largest step whose outcome the log can show."""
        for step in STEPS:
            gain = (found := judge(step)).gain
            if gain.beyond_noise(DOUBT) > 0:
                is_clear = gain.lower_bound(DOUBT) > 0
            else:
                most = MOST_NOISE * self.auditor.logged.standard_error
                is_clear = gain.beyond_noise(DOUBT) < 0 or gain.standard_error <= most
            if is_clear and not found.finding.strays:
                break
        return found

    def _candidate(
        self,
        departure: Departure,
        policy: Floats | FoldPolicies,
        fits: Sequence[Advantages],
        weights: Sequence[Floats],
    ) -> Candidate:
        found = self.evaluator.appraise(policy, self._practised)
        finding = self.auditor.audit(found, self._values_mislead)
        return Candidate(departure, joined(fits), np.mean(weights, axis=0), finding)

    def _iterate(self, departure: Departure, fold: int) -> tuple[Advantages, Floats]:
        """Run policy iteration without a fold. Return the last advantages and value weights."""
        log, evaluator = self.log, self.evaluator
        fit, weights = self._logged_fits[fold], evaluator.fold_weights[fold]
        used = ~evaluator.folds[fold]
        # A policy's values exceed the logged policy's by its own sum of the logged advantages.
        advantages = self._in_rewards(fit)[log.state, log.action]
        noise = log.td_errors(evaluator.fold_values[fold])[used].std()
        logged_flow = used * self.auditor.logged_visits / used.mean()
        penalties, chances = np.zeros(len(log)), self.practice
        for _ in range(ITERATIONS - 1):
            chances, before = self.chances(departure, fit), chances
            step, move = (np.abs(chances - other).sum() for other in (before, self.practice))
            if evaluator.resolution and step < SETTLED * move:
                break
            features = evaluator.features.for_ratios(log, chances, self.practice)
            ratios = used * log.ratios(chances, self.practice)
            equations = TdEquations.of(log, features, ratios, Trace(log, 0))
            flow = ratios * equations.visits(log.arrivals)
            if np.abs(flow).sum() > MOST_EXTRAPOLATION * flow.sum():
                break
            # This is the gradient of the gain's standard error with respect to the flow.
            excess = flow - logged_flow
            gradient = noise * excess / (np.linalg.norm(excess) + 1e-300)
            penalties = np.maximum(penalties, VARIANCE_PENALTY * gradient)
            weights = evaluator.fold_weights[fold] + equations.weights(advantages - penalties)
            fit = self._solvers[fold](log.td_errors(features.times(weights)) - penalties)
        return fit, weights
