"""Bayesian regression of the TD errors on the states, for each action.

An action's TD errors are modelled as a smooth function of the state, plus an effect of the state's
own if it is listed, plus noise (Fay and Herriot 1979). The prior variance of each group of features
is set by the evidence (MacKay 1992), so the log decides how much the states are pooled.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from fastvfa._arguments import Floats, Integers
from fastvfa.offline.evaluation.decisions import Decisions
from fastvfa.offline.improvement.advantages import STATES_AT_A_TIME, Advantages

TUNING_STEPS = 10

# A rare action's noise is pulled towards that of all actions, by the weight of so many transitions.
POOLED_ROWS = 5

# A state's size of error is fitted with this ridge, and kept above this share of its mean.
SIZE_RIDGE, LEAST_SIZE = 100.0, 0.3

# Errors smaller than this share of the rewards are rounding, and show nothing.
NEGLIGIBLE = 1e-9

ROUNDING = 1e-5


class Regression:
    """The regression on one log, with its variances tuned to the logged policy's TD errors.

    `features`, `usual` and `listing` have a row for each state. `row_weights` undo any dependence
    of the logged actions on what the states do not show.
    """

    def __init__(
        self,
        log: Decisions,
        features: Any,
        group_sizes: list[int],
        usual: Floats,
        listing: Integers,
        row_weights: Floats,
    ) -> None:
        self.log, self.features, self.usual, self.row_weights = log, features, usual, row_weights
        self.is_listed = listing >= 0
        self.groups = np.repeat(np.arange(len(group_sizes) + 1), [*group_sizes, 1])
        self.counts = log.by_cell(row_weights)
        self._count_grams = self._grams(self.counts)

    def tune(self, errors: Floats) -> None:
        """Fit the size of the errors in each state, and then the variances of the model."""
        log, n_actions = self.log, self.log.n_actions
        gram = self._count_grams.sum(axis=0)[:-1, :-1]
        ridge = np.r_[1e-3, np.full(len(gram) - 1, SIZE_RIDGE)]
        sizes = log.by_state(self.row_weights * np.abs(errors)).astype(np.float32) @ self.features
        self.size_weights = np.linalg.solve(gram + np.diag(ridge), sizes)
        negligible = NEGLIGIBLE * np.abs(log.reward).mean() + 1e-30
        self.least_size = float(max(LEAST_SIZE * np.abs(errors).mean(), negligible))
        sizes = self.features @ self.size_weights.astype(np.float32)
        self.size = np.maximum(sizes, self.least_size, dtype=float)

        scaled = errors / self.size[log.state]
        total = max(scaled.var(), 1)
        means = self._means(scaled, self.row_weights, self.counts)
        within = (log.by_cell(self.row_weights * scaled**2) - self.counts * means**2).sum(axis=0)
        self.priors = np.full(self.groups[-1] + 1, 0.05 * total)
        self.noise = np.full(n_actions, total)
        self.state_variance = float(0.05 * total * self.is_listed.any())
        for _ in range(TUNING_STEPS):
            self._update_variances(means, within, total)
        self._invert()
        factors = np.linalg.cholesky(self.grams + self.prior_precision)
        self.roots = np.ascontiguousarray(np.linalg.inv(factors).mT, np.float32)

    def _invert(self) -> None:
        """Find the posterior covariance of each action's weights under the current variances."""
        self.precisions = self._precisions(self.counts)
        if self.is_listed.any():
            self.grams = self._grams(self.precisions)
        else:
            self.grams = self._count_grams / self.noise[:, None, None]
        self.prior_precision = np.diag(1 / self.priors[self.groups])
        self.covariances = np.linalg.inv(self.grams + self.prior_precision)

    def _update_variances(self, means: Floats, within: Floats, total: float) -> None:
        """Take one step of MacKay's fixed-point iteration for each variance."""
        self._invert()
        counts, precisions = self.counts, self.precisions
        weights = np.einsum("aij,ja->ia", self.covariances, self._totals(precisions * means))
        residuals = means - self._smooth(weights)
        # How far the data, and not the prior, determine each weight.
        determined = 1 - np.einsum("aii->ia", self.covariances) / self.priors[self.groups, None]
        squares = np.bincount(self.groups, np.square(weights).sum(axis=1))
        freedom = np.bincount(self.groups, determined.sum(axis=1))
        # The small constants keep a group from being dropped before the others have settled.
        self.priors = np.clip((squares + 3e-4 * total) / (freedom + 0.3), 1e-7 * total, 100 * total)

        # The noise is what the fit leaves over, per degree of freedom that it leaves over.
        shares, cells = self._shares(precisions), np.maximum((counts > 0).sum(axis=0), 1)
        fitted = determined.sum(axis=0) / cells
        squares = within + (counts * np.square((1 - shares) * residuals)).sum(axis=0)
        freedom = np.maximum(
            counts.sum(axis=0) - shares.sum(axis=0) * (1 - fitted) - fitted * cells, 0
        )
        pooled = squares.sum() / max(freedom.sum(), 1)
        self.noise = np.maximum(
            (squares + POOLED_ROWS * pooled) / (freedom + POOLED_ROWS), 1e-4 * total
        )
        if self.is_listed.any():
            listed, residuals = precisions[self.is_listed], residuals[self.is_listed]
            ratio = np.square(listed * residuals).sum() / max((listed * (1 - fitted)).sum(), 1e-300)
            self.state_variance = float(
                np.clip(self.state_variance * ratio, 1e-5 * total, 1e3 * total)
            )

    def solver(self, used: NDArray[np.bool_]) -> Callable[[Floats], Advantages]:
        """Prepare to fit errors on just these transitions."""
        precisions = self._precisions(self.log.by_cell(self.row_weights * used))
        grams = self.grams - self._grams(self.precisions - precisions)
        factors = [*map(linalg.lu_factor, grams + self.prior_precision)]

        def fit(errors: Floats) -> Advantages:
            # These are found afresh, since keeping them for every fold would take much memory.
            counts = self.log.by_cell(row_weights := self.row_weights * used)
            precisions = self._precisions(counts)
            means = self._means(errors / self.size[self.log.state], row_weights, counts)
            pairs = zip(factors, self._totals(precisions * means).T, strict=True)
            weights = np.column_stack([linalg.lu_solve(*pair) for pair in pairs])
            return Advantages(
                weights=weights[None],
                shares=self._of_listed(self._shares(precisions))[None],
                own_errors=self._of_listed(means)[None],
                roots=self.roots,
                state_variance=self.state_variance,
                size_weights=self.size_weights,
                least_size=self.least_size,
            )

        return fit

    def _of_listed(self, per_cell: Floats) -> Floats:
        """Keep the rows of the listed states, and add one of zeros for all the others."""
        return np.vstack([per_cell[self.is_listed], np.zeros(self.log.n_actions)])

    def _precisions(self, counts: Floats) -> Floats:
        """Return the precision of the mean error of each state and action, about the smooth fit."""
        if not self.state_variance:
            return np.asarray(counts / self.noise)
        own = self.state_variance * counts * self.is_listed[:, None]
        return np.asarray(counts / (self.noise + own))

    def _shares(self, precisions: Floats) -> Floats:
        return np.asarray(self.state_variance * precisions * self.is_listed[:, None])

    def _means(self, errors: Floats, row_weights: Floats, counts: Floats) -> Floats:
        return self.log.by_cell(row_weights * errors) / np.maximum(counts, 1e-300)

    def _smooth(self, weights: Floats) -> Floats:
        return np.asarray(
            self.features @ weights[:-1].astype(np.float32) + self.usual * weights[-1]
        )

    def _totals(self, amounts: Floats) -> Floats:
        """Apply the transpose of `_smooth`."""
        smooth = (amounts.T.astype(self.features.dtype) @ self.features).T
        return np.vstack([smooth, (amounts * self.usual).sum(axis=0)])

    def _grams(self, amounts: Floats) -> Floats:
        """For each action, return Σ amount·xxᵀ, where x is a state's features and its usualness."""
        size = len(self.groups)
        grams = np.zeros((self.log.n_actions, size, size))
        for action, gram in enumerate(grams):
            used = np.flatnonzero(amounts[:, action] > 0)
            for states in np.split(used, range(STATES_AT_A_TIME, len(used), STATES_AT_A_TIME)):
                rows = np.empty((len(states), size), np.float32)
                rows[:, :-1], rows[:, -1] = self.features[states], self.usual[states, action]
                rows *= np.sqrt(amounts[states, action, None]).astype(np.float32)
                gram += rows.T @ rows
        # Rounding to single precision could otherwise give a sum a negative eigenvalue.
        return np.asarray(grams * (1 + ROUNDING * np.eye(size)))
