"""The equations of off-policy LSTD(λ) for state values, and their transpose.

Each TD error is weighted by its importance ratio ρ, and a trace carries it back with the weight
λ·min(ρ, 1), as in V-trace (Espeholt and others 2018). The equations give a policy's values. Their
transpose gives how often the policy would visit each logged state (Uehara, Huang and Jiang 2020).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, gcrotmk

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.offline.evaluation.decisions import SMALLEST_CHANCE, Decisions

# A sparse system is factorised as a dense one if it is small, or of moderate size and well filled.
SMALL_SYSTEM, MODERATE_SYSTEM, WELL_FILLED = 1200, 4000, 40

ROWS_AT_A_TIME = 1024
TOLERANCE, MOST_RESTARTS = 1e-5, 50


@dataclass(frozen=True)
class StateFeatures:
    """The features of each state, as a dense or sparse matrix, and the ridge of each feature.

    The first feature is a constant, with next to no ridge.
    """

    matrix: Any
    ridge: Floats

    def times(self, weights: Floats) -> Floats:
        """Return a number for each state."""
        # The constant is added in double precision, since it may dwarf the rest.
        rest = np.r_[0, weights[1:]].astype(self.matrix.dtype)
        return np.asarray(weights[0] + (self.matrix @ rest).astype(float))

    def total(self, amounts: Floats) -> Floats:
        """Return the sum of each state's features times its amount."""
        return np.asarray(amounts.astype(self.matrix.dtype) @ self.matrix, float)

    def for_ratios(self, log: Decisions, chances: Floats, practice: Floats) -> Self:
        """Scale the ridge by the expected square of the importance ratios.

        A transition with a ratio of 50 is still only one transition, and must not outweigh the
        ridge as 50 would.
        """
        squares = np.maximum((chances**2 / np.maximum(practice, SMALLEST_CHANCE)).sum(axis=1), 1)
        if not sparse.issparse(self.matrix):
            return replace(self, ridge=self.ridge * squares.mean())
        sizes = abs(self.matrix).T
        local = (sizes @ log.by_state(squares) + 1e-9) / (sizes @ log.by_state(None) + 1e-9)
        return replace(self, ridge=self.ridge * local)


class Trace:
    """How much of the next transition's error each transition takes on."""

    def __init__(self, log: Decisions, lam: float, ratios: Any = 1.0) -> None:
        self.is_one_step = lam == 0
        goes_on = np.r_[np.diff(log.block) == 0, False]
        self.decay: Floats = lam * log.discount * np.minimum(ratios, 1) * goes_on

    def back(self, amounts: Floats) -> Floats:
        """Add to each transition's amount its share of those that follow it."""
        return self._solve(amounts, "N")

    def forward(self, amounts: Floats) -> Floats:
        """Apply the transpose of `back`."""
        return self._solve(amounts, "T")

    def _solve(self, amounts: Floats, form: str) -> Floats:
        if self.is_one_step:
            return amounts
        # The recursion is a triangular system with one band, which LAPACK solves in one pass.
        return np.asarray(linalg.lapack.dtbtrs(self._bands, amounts, trans=form, diag="U")[0])

    @cached_property
    def _bands(self) -> Floats:
        return np.asfortranarray([-np.roll(self.decay, 1), np.ones(len(self.decay))])


@dataclass(frozen=True)
class TdEquations:
    """The equations of the policy with these ratios. A transition whose ratio is 0 is unused.

    For dense features, `matrix` is that of the equations. For sparse ones the traces would fill it,
    so it leaves them out and serves as the preconditioner of a Krylov solver.
    """

    log: Decisions
    features: StateFeatures
    ratios: Floats
    trace: Trace
    matrix: Any

    @classmethod
    def of(cls, log: Decisions, features: StateFeatures, ratios: Floats, trace: Trace) -> Self:
        build = (
            _sparse_matrix if sparse.issparse(features.matrix) else partial(_dense_matrix, trace)
        )
        return cls(log, features, ratios, trace, build(log, features.matrix, ratios))

    def without(self, rows: NDArray[np.bool_]) -> Self:
        """Return the equations without these transitions, which must be whole blocks."""
        part = self.of(self.log, self.features, self.ratios * rows, self.trace)
        return replace(self, ratios=self.ratios * ~rows, matrix=self.matrix - part.matrix)

    def with_ridge(self, factor: float) -> Self:
        features = replace(self.features, ridge=self.features.ridge * factor)
        return replace(self, features=features)

    def weights(self, rewards: Floats) -> Floats:
        """Return the weights of the policy's values for these rewards.

        Given the TD errors of some values in place of rewards, it returns their correction. The
        ridge then pulls towards those values, and not towards zero.
        """
        log, features = self.log, self.features

        def project(amounts: Floats) -> Floats:
            return features.total(log.by_state(self.trace.back(self.ratios * amounts)))

        def left_side(weights: Floats) -> Floats:
            values = features.times(weights)
            return project(values[log.state] - log.discount * values[log.next_state])

        return self._solve(left_side, project(rewards), transposed=False)

    def values(self, rewards: Floats) -> Floats:
        """Return the value of each state under `weights`."""
        return self.features.times(self.weights(rewards))

    def visits(self, arrivals: Floats) -> Floats:
        """Return how many of the policy's discounted visits each transition stands for.

        `arrivals` has the chance of starting in each state. An error in a transition's reward
        moves the value of that start by the error times its ratio times these visits.
        """
        log, features = self.log, self.features

        def spread(weights: Floats) -> Floats:
            return self.trace.forward(features.times(weights)[log.state])

        def left_side(weights: Floats) -> Floats:
            flow = self.ratios * spread(weights)
            onward = np.bincount(log.next_state, log.discount * flow, log.n_states)
            return features.total(log.by_state(flow) - onward)

        return spread(self._solve(left_side, features.total(arrivals), transposed=True))

    @cached_property
    def _inverse(self) -> tuple[Callable[..., Floats], bool]:
        """A function that about inverts `matrix`, and whether it solves the equations exactly."""
        matrix, ridge, is_exact = self.matrix, self.features.ridge, True
        if sparse.issparse(matrix):
            is_filled = len(ridge) <= MODERATE_SYSTEM and matrix.nnz > WELL_FILLED * len(ridge)
            if len(ridge) > SMALL_SYSTEM and not is_filled:
                diagonal = np.abs(matrix.diagonal()) + ridge
                return lambda b, trans: b / diagonal, False
            matrix, is_exact = matrix.toarray(), self.trace.is_one_step
        dense = linalg.lu_factor(matrix + np.diag(ridge), overwrite_a=True, check_finite=False)
        return partial(linalg.lu_solve, dense, check_finite=False), is_exact

    def _solve(self, left: Callable[[Floats], Floats], right: Floats, transposed: bool) -> Floats:
        inverse, is_exact = self._inverse
        precondition = partial(inverse, trans=int(transposed))
        if is_exact:
            return precondition(right)

        if self.trace.is_one_step:
            left = (self.matrix.T if transposed else self.matrix).dot

        def times(vector: Floats) -> Floats:
            weights = precondition(vector)
            return left(weights) + self.features.ridge * weights

        system = LinearOperator(right.shape * 2, times, dtype=float)
        found, _ = gcrotmk(system, right, rtol=TOLERANCE, maxiter=MOST_RESTARTS)
        if not np.linalg.norm(times(found) - right) <= 100 * TOLERANCE * np.linalg.norm(right):
            raise _core.DivergenceError(
                "the equations of the values did not converge. The likely cause is features too "
                "fine for the data; use fewer, or raise ridge or lower gamma"
            )
        return precondition(found)


def _sparse_matrix(log: Decisions, features: Any, ratios: Floats) -> Any:
    """Return Σ ρ·φ(φ − γφ′)ᵀ, by way of the counts of the moves between states."""
    rows = np.flatnonzero(ratios)
    state, amounts = log.state[rows], ratios[rows]
    entries = np.r_[amounts, -amounts * log.discount[rows]]
    places = np.r_[state, state], np.r_[state, log.next_state[rows]]
    return features.T @ (sparse.csr_array((entries, places), (log.n_states,) * 2) @ features)


def _dense_matrix(trace: Trace, log: Decisions, features: Any, ratios: Floats) -> Floats:
    """Return Σ ρ·z(φ − γφ′)ᵀ, where z is the trace of φ, from a few whole blocks at a time."""
    used = np.flatnonzero(log.by_block(ratios)[log.block] if not trace.is_one_step else ratios)
    block_starts = np.searchsorted(log.block[used], log.block[used[::ROWS_AT_A_TIME]])
    total = np.zeros((features.shape[1],) * 2)
    for rows in np.split(used, np.unique(block_starts)[1:]):
        columns = log.state, log.next_state, ratios, log.discount, trace.decay
        drops = _core.traced_drops(features, *(column[rows] for column in columns))
        total += features[log.state[rows]].T @ drops
    return total
