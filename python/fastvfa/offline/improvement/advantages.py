"""Each action's advantage in any state, with its uncertainty, from a fitted regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastvfa._arguments import Floats, Integers

STATES_AT_A_TIME = 2048


@dataclass(frozen=True)
class Advantages:
    """The fitted model, with one fit for each fold. Advantages are in units of a state's `size`.

    The last row of an array over the listed states is for all the others.
    """

    weights: Floats  # folds × features × actions
    shares: Floats  # folds × listed × actions: how far a state's own errors replace the smooth fit
    own_errors: Floats  # folds × listed × actions
    roots: Any  # for each action, a matrix R such that RRᵀ is the covariance of its weights
    state_variance: float
    size_weights: Floats
    least_size: float

    def size(self, features: Any) -> Floats:
        """Return the typical size of a TD error in each state."""
        sizes = features @ self.size_weights.astype(np.float32)
        return np.asarray(np.maximum(sizes, self.least_size, dtype=float))

    def smooth_variances(self, features: Any, usual: Floats) -> Floats:
        """Return the variance of the smooth part, for each state and action."""
        variances = np.empty_like(usual)
        for first in range(0, len(usual), STATES_AT_A_TIME):
            states = slice(first, first + STATES_AT_A_TIME)
            parts = features[states] @ self.roots[:, :-1]
            parts += usual[states].T[:, :, None].astype(np.float32) * self.roots[:, -1:]
            variances[states] = np.einsum("aij,aij->ia", parts, parts)
        return variances

    def means(self, features: Any, usual: Floats, listing: Integers) -> Floats:
        """Return the advantage for each fold, state and action."""
        # One product for all the folds reads the features only once.
        n_folds, _, n_actions = self.weights.shape
        smooth = (features @ self._smooth_weights).reshape(-1, n_folds, n_actions).swapaxes(0, 1)
        means: Floats = smooth + usual * self.weights[:, -1:]
        if self.shares.shape[1] > 1:
            means += self.shares[:, listing] * (self.own_errors[:, listing] - means)
        return means

    def variances(self, smooth_variances: Floats, listing: Integers) -> Floats:
        """Return the variance of each of `means`."""
        if self.shares.shape[1] == 1:
            return np.broadcast_to(smooth_variances, (len(self.shares), *smooth_variances.shape))
        rest = 1 - self.shares[:, listing]
        return np.asarray(rest**2 * smooth_variances + rest * self.state_variance)

    @cached_property
    def _smooth_weights(self) -> Any:
        return np.concatenate(self.weights[:, :-1], axis=1, dtype=np.float32)


def usualness(practice: Floats) -> Floats:
    """Return how much more often each action is taken than the one that is taken on average.

    As a feature, it lets the whole log say whether the usual action tends to be the better one.
    """
    return np.asarray(practice - np.square(practice).sum(axis=1, keepdims=True))


def joined(fits: Sequence[Advantages]) -> Advantages:
    """Put the fits of all the folds in one."""
    return replace(
        fits[0],
        weights=np.concatenate([fit.weights for fit in fits]),
        shares=np.concatenate([fit.shares for fit in fits]),
        own_errors=np.concatenate([fit.own_errors for fit in fits]),
    )
