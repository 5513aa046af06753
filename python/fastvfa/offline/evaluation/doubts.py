"""The ways in which a log can mislead, and how much each widens an interval."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastvfa._arguments import Floats
from fastvfa.offline.evaluation.decisions import N_FOLDS
from fastvfa.offline.evaluation.doubly_robust import Appraisal, Evaluator
from fastvfa.offline.evaluation.equations import Trace
from fastvfa.offline.evaluation.intervals import Estimate

# Importance weights shrink a log's effective size. If it is worth fewer of the policy's episodes
# than this, it may not show where the policy leads. Inaccurate values need the larger number.
LEAST_EPISODES_BEHIND, LEAST_IF_ROUGH = 4, 16

# The λ of advantages that rest on the logged rewards, and hardly at all on the fitted values.
LONG_LAM = 0.97

# A sign of bias counts once it is this many standard errors from zero.
SIGNIFICANT = 3

# Approximate features blur the states that a policy leads to, over about this many features.
BLUR = 1.5

# Even fine features can understate a gain by this share of it.
LEAST_UNDERSTATEMENT = 0.3

# A gain below this share of the spread of the rewards and values may be only rounding error.
ROUNDING = 1e-5

UNTRIED = "the policy takes actions that the log never tried in those states"
STRAYS = "the policy strays so far from the log that few rows show where it leads"
BLURRED = "the states can be told apart only roughly, which blurs where the policy leads"
MISJUDGED = "the fitted values misjudge what follows an action"
UNEVENTFUL = "the logged episodes all went alike, so the log cannot show what makes one go wrong"
TOO_SHORT = "the log is too short to show how much its outcomes vary"
MISSING = (
    "the columns do not account for the logged returns, so something that matters may be missing "
    "from them, such as the time left"
)


@dataclass(frozen=True)
class Finding:
    """A policy's value and gain with every allowance made, and the reasons for those in words."""

    value: Estimate
    gain: Estimate
    coverage: float
    doubts: tuple[str, ...]
    strays: bool  # whether too few transitions show where the policy leads

    def including(self, other: Self) -> Self:
        """Widen it to take in another finding on nearly the same policy."""
        return replace(
            self,
            value=self.value.including(other.value),
            gain=self.gain.including(other.gain),
            coverage=other.coverage,
            doubts=tuple(dict.fromkeys(other.doubts + self.doubts)),
        )


class Auditor:
    """Checks an evaluator's estimates against what the log shows without a model."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.log = evaluator, evaluator.log
        #: In words, any reason to think that the logged actions had a cause that is not a feature.
        self.hidden_cause: str | None = None

    @cached_property
    def logged(self) -> Estimate:
        """The logged policy's value, from its returns if there are enough of them."""
        if self.log.n_episodes < N_FOLDS:
            return self._by_model[0]
        return self.evaluator.logged_by_returns()

    @cached_property
    def unseen_failure(self) -> float:
        """What one episode that lost everything would change, beyond the noise that is known.

        If every step pays the same, only failures matter. A log without one shows no noise, yet
        the next episode could fail.
        """
        if self.evaluator.resolution is None or np.ptp(self.log.reward) > 0:
            return 0
        lost = abs(self.logged.value) / len(self.logged.influences)
        return max(lost - 2 * self.logged.standard_error, 0)

    @cached_property
    def later_errors(self) -> Floats:
        """The sum of the TD errors after each transition. With exact values it is pure noise."""
        return np.asarray(
            Trace(self.log, LONG_LAM).back(self.evaluator.errors) - self.evaluator.errors
        )

    @property
    def logged_visits(self) -> Floats:
        """How many of the logged policy's discounted visits each transition stands for."""
        return self._by_model[1]

    @cached_property
    def _by_model(self) -> tuple[Estimate, Floats]:
        return self.evaluator.logged_by_model(Trace(self.log, 0))

    def audit(self, found: Appraisal, values_mislead: bool = False) -> Finding:
        """Widen the estimates by each kind of bias for which the log gives evidence."""
        rounding = ROUNDING * float(self.log.reward.std() + self.evaluator.values.std())
        value, gain, doubts = found.value, found.gain.widened(rounding, rounding), []
        thinness = self._thinness(found, values_mislead)
        for below, above, doubt in self._allowances(found, thinness, values_mislead):
            value, gain = value.widened(below, above), gain.widened(below, above)
            is_large = max(below, above) > gain.standard_error / 2 + 1e-6 * abs(value.value)
            if is_large or (doubt == STRAYS and thinness > 0.25):
                doubts.append(doubt)

        # If the state is not Markov, the model misjudges the logged policy and any other alike.
        gap = self.logged.minus(self._by_model[0])
        if gap.beyond_noise(SIGNIFICANT):
            size = abs(gap.value)
            share = min(size / (self._typical_value + 1e-300), 1)
            value = replace(value, value=value.value + gap.value).widened(size, size)
            gain = gain.widened(share * abs(gain.value), share * abs(gain.value))
            if share > 0.05:
                doubts.append(MISSING)
        return Finding(value, gain, found.coverage * (1 - thinness), tuple(doubts), thinness > 0)

    def _allowances(
        self, found: Appraisal, thinness: float, values_mislead: bool
    ) -> Iterator[tuple[float, float, str]]:
        """Yield how far below and above the estimate each cause could put the truth."""
        log, level = self.log, self._value_at_risk
        stake = float(np.ptp(log.reward) + np.ptp(self.evaluator.values[log.state]))
        untried = found.untried * stake + min(found.untried, 1) * level
        yield untried, untried, UNTRIED
        lost = thinness * level
        yield lost, lost, STRAYS
        if self.hidden_cause:
            # The logged policy may then have been right wherever this one would choose otherwise.
            unknown = found.disagreement * 2 * float(self.evaluator.errors.std())
            yield unknown, unknown, f"{self.hidden_cause}; a propensity for each row would help"
        yield self.unseen_failure, self.unseen_failure, UNEVENTFUL
        if len(found.gain.influences) < 2 * N_FOLDS:
            span = np.ptp(log.return_range())
            yield span, span, TOO_SHORT

        # This is the gain if the policy visited the same states as the log. It needs no model of
        # where the policy leads, and the later errors free it from the fitted values too.
        shifts = self.logged_visits * (found.ratios - 1)
        in_place = self._total(shifts * self.evaluator.errors)
        correction = self._total(shifts * self.later_errors)
        if values_mislead or correction.beyond_noise(SIGNIFICANT):
            direct = self._total(shifts * (self.evaluator.errors + self.later_errors))
            both, excess = found.gain.including(direct), correction.beyond_noise(2)
            yield both.below + max(-excess, 0), both.above + max(excess, 0), MISJUDGED
        if resolution := self.evaluator.resolution:
            # The truth may lie towards that gain, or further from zero, since blurring makes two
            # policies more alike. Traces remove part of the error, and as much again may be left.
            later = 1 - 1 / max(self.logged_visits.sum(), 1)
            share, gain = float(min(BLUR / resolution, 1) * later), found.gain.value
            errors = (
                share * (in_place.value - gain),
                float(max(share, LEAST_UNDERSTATEMENT * later)) * gain,
                found.one_step_gap.beyond_noise(2),
            )
            yield -min(*errors, 0), max(*errors, 0), BLURRED

    @cached_property
    def _typical_value(self) -> float:
        """The size of a return, which may be large although their mean is near zero."""
        return max(abs(self.logged.value), float(np.sqrt(np.square(self.log.returns[0]).mean())))

    @property
    def _value_at_risk(self) -> float:
        """What a policy could lose by going where the log has not been."""
        whole, spread = self._typical_value, float(np.ptp(self.log.reward))
        # If episodes never end, a constant part of the rewards is paid whatever happens.
        if spread > 0 and self.log.discount.min() > 0:
            return min(whole, spread * abs(self.logged_visits.sum()))
        return whole

    def _thinness(self, found: Appraisal, values_mislead: bool) -> float:
        """Return how far, from 0 to 1, the policy lacks the episodes that it needs behind it."""
        # A short log is thin for its own policy too, but the noise already shows that.
        in_log = abs(self.logged_visits.sum()) / (self.logged_visits @ self.logged_visits + 1e-300)
        is_rough = values_mislead or self.evaluator.is_rough
        wanted = LEAST_IF_ROUGH if is_rough else LEAST_EPISODES_BEHIND
        enough = min(wanted, float(in_log) / 2) + 1e-300
        return float(max(1 - found.episodes_behind / enough, 0))

    def _total(self, terms: Floats) -> Estimate:
        return Estimate.total(self.log.by_block(terms))
