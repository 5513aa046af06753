"""Turning estimates into the numbers that users see."""

import numpy as np

from fastvfa.offline.evaluation.doubts import UNEVENTFUL, Auditor, Finding
from fastvfa.offline.evaluation.intervals import Estimate
from fastvfa.offline.evaluation.results import Gain, ValueEstimate

# Below this coverage, the doubts say so.
LEAST_COVERAGE = 0.9


class Summariser:
    """Gives estimates their intervals, within the range of returns that the rewards allow."""

    def __init__(self, auditor: Auditor, confidence: float, rng: np.random.Generator) -> None:
        self._auditor, self._confidence, self._rng = auditor, confidence, rng
        log = auditor.log
        self._limits = log.return_range() if log.discount.max() < 1 else (-np.inf, np.inf)

    def logged(self) -> ValueEstimate:
        unseen = self._auditor.unseen_failure
        estimate = self._auditor.logged.widened(unseen, unseen)
        return self._value(estimate, 1, (UNEVENTFUL,) if unseen > estimate.standard_error else ())

    def value(self, finding: Finding) -> ValueEstimate:
        thin = f"only {finding.coverage:.0%} of the policy's decisions would rest on enough rows"
        doubts = (thin,) * (finding.coverage < LEAST_COVERAGE) + finding.doubts
        return self._value(finding.value, finding.coverage, doubts)

    def gain(self, finding: Finding) -> Gain:
        logged = self.logged()
        worst, best = self._limits
        return Gain(*self._within(finding.gain, worst - logged.high, best - logged.low))

    def _value(self, found: Estimate, coverage: float, doubts: tuple[str, ...]) -> ValueEstimate:
        log, numbers = self._auditor.log, self._within(found, *self._limits)
        logged_return = float(log.returns[0].mean())
        return ValueEstimate(*numbers, round(coverage, 6), logged_return, log.n_episodes, doubts)

    def _within(self, found: Estimate, least: float, most: float) -> tuple[float, float, float]:
        """Return the value and the ends of its interval."""
        value = float(np.clip(found.value, least, most))
        low, high = found.interval(self._confidence, self._rng)
        # An estimate beyond a limit is moved to it, and keeps its noise on the other side.
        noise = 2 * found.standard_error * (value != found.value)
        low, high = np.clip([min(low, value - noise), max(high, value + noise)], least, most)
        return value, float(low), float(high)
