"""Judging policies in features that the user chose."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastvfa import _core
from fastvfa._arguments import Floats, Integers
from fastvfa.data.order import require_time_order
from fastvfa.data.transitions import Transitions, take
from fastvfa.features import ActionInput, Features, SparseInput
from fastvfa.features.census import distinct_rows
from fastvfa.features.lookup import is_table
from fastvfa.offline.evaluation.decisions import N_FOLDS, Decisions, cut_off, read_decisions
from fastvfa.offline.evaluation.doubly_robust import Evaluator, Practised
from fastvfa.offline.evaluation.doubts import Auditor, Finding
from fastvfa.offline.evaluation.equations import StateFeatures, TdEquations, Trace
from fastvfa.offline.evaluation.support import NO_ROWS, rows_behind

# The default ridge of sparse features, and of dense ones after they are standardised.
SPARSE_RIDGE, DENSE_RIDGE = 0.05, 0.01

MOST_STATES_TO_CHECK = 1000

# A policy is sharp in a state if it gives one action more than this probability.
SHARP = 0.9


class Judge:
    """Holds one log in one feature map. `actions` is as for `read_decisions`."""

    def __init__(
        self,
        data: Transitions,
        features: Features,
        gamma: float,
        actions: Integers | None,
        ridge: float | None = None,
        n_folds: int = N_FOLDS,
    ) -> None:
        require_time_order(data, "an estimate needs")
        log = read_decisions(data, gamma, actions, None, n_folds)
        batches = [data.obs, take(data.next_obs, cut_off(data))][: 1 + (log.n_states > len(log))]
        matrix = sparse.vstack([_encoded(features, obs) for obs in batches], format="csr")
        # Equal states have equal projections, and merging them makes a table's equations small.
        projections = matrix @ np.random.default_rng(0).normal(size=matrix.shape[1])
        _, firsts, places = np.unique(projections, return_index=True, return_inverse=True)
        if len(firsts) < len(projections) / 2:
            log, matrix = log.renumbered(places), matrix[firsts]
        states = _state_features(log, matrix, ridge)
        is_exact = is_table(features) or _tells_all_apart(states, data.obs)
        n_dimensions = (
            1 if isinstance(features, SparseInput) else max(np.size(take(data.obs, 0)), 1)
        )
        resolution = None if is_exact else len(states.ridge) ** (1 / n_dimensions)
        self.log, self._rho = log, data.rho
        self.auditor = Auditor(Evaluator(log, states, resolution))

    def judge(self, policy: Floats | list[Floats]) -> Finding:
        """Judge a policy, or for each fold one that was learned without it."""
        if isinstance(policy, list):
            practised = self._practised(np.mean(policy, axis=0))
            found = self.auditor.evaluator.appraise(policy.__getitem__, practised, self._rho)
        else:
            found = self.auditor.evaluator.appraise(policy, self._practised(policy), self._rho)
        return self.auditor.audit(found)

    def _practised(self, policy: Floats) -> Practised:
        """Estimate the logged policy by weights that balance the features across the actions.

        The weight of an action's transitions is linear in the features, and makes them add up as
        all the transitions do (Chernozhukov, Newey and Singh 2022). It is the inverse of the
        action's probability, and for a table that is the action's share of the state's visits.
        """
        log, features = self.log, self.auditor.evaluator.features
        bandit, chances = replace(log, discount=0 * log.discount), np.zeros_like(policy)

        def chance_of(is_taken: NDArray[np.bool_]) -> Floats:
            equations = TdEquations.of(bandit, features, is_taken.astype(float), Trace(log, 0))
            return 1 / np.maximum(equations.visits(log.by_state(None)), 1)

        for action in np.unique(log.action):
            chances[:, action] = chance_of(log.action == action)
        # A log may follow a sharp policy more finely than the features can show for each action.
        likeliest, sharp = policy.argmax(axis=1), np.flatnonzero(policy.max(axis=1) > SHARP)
        if len(sharp):
            chances[sharp, likeliest[sharp]] = chance_of(log.action == likeliest)[sharp]
        rows = rows_behind(log.by_cell(None), features.matrix)[log.state]
        return Practised(np.where(rows < NO_ROWS, 0, chances), rows)


def _encoded(features: Features, obs: Any) -> Any:
    if isinstance(features, ActionInput):
        # A state is described by the features of all its actions.
        return sparse.csr_array(np.reshape(obs, (len(obs), -1)).astype(float))
    values, columns, offsets = _core.sparse_rows(features, obs)
    return sparse.csr_array((values, columns, offsets), (len(offsets) - 1, features.n_features))


def _state_features(log: Decisions, matrix: Any, ridge: float | None) -> StateFeatures:
    """Drop the features that never occur, standardise dense ones, and put a constant first."""
    used, columns = np.unique(matrix.indices, return_inverse=True)
    matrix = sparse.csr_array((matrix.data, columns, matrix.indptr), (log.n_states, len(used)))
    constant = np.ones((log.n_states, 1))
    if matrix.nnz <= matrix.shape[0] * matrix.shape[1] / 2:
        matrix, default = sparse.hstack([constant, matrix], format="csr"), SPARSE_RIDGE
        scale = np.square(matrix[:, 1:].data).mean() if len(used) else 1
    else:
        matrix = np.hstack([constant, _whitened(matrix.toarray(), log.by_state(None) / len(log))])
        default, scale = DENSE_RIDGE, 1
    ridges = np.full(matrix.shape[1], scale * default if ridge is None else max(ridge, 1e-9))
    ridges[0] = 1e-9
    return StateFeatures(matrix, ridges)


def _tells_all_apart(states: StateFeatures, obs: Any) -> bool:
    """Return whether the features can give each logged observation a value of its own."""
    count, width = states.matrix.shape
    if count > min(width, MOST_STATES_TO_CHECK):
        return False
    if isinstance(obs, np.ndarray) and len(distinct_rows(obs)[0]) > count:
        return False
    gram = states.matrix @ states.matrix.T
    gram = gram.toarray() if sparse.issparse(gram) else gram
    return bool(np.linalg.matrix_rank(gram, hermitian=True) == count)


def _whitened(matrix: Floats, shares: Floats) -> Floats:
    """Return uncorrelated features of variance 1 that span the same values, less the constant."""
    sizes = np.abs(matrix).max(axis=0)
    matrix /= np.where(sizes > 0, sizes, 1)
    matrix -= shares @ matrix
    variances, directions = np.linalg.eigh((matrix.T * shares) @ matrix)
    kept = variances > 1e-12 * max(variances.max(), 1e-6)
    return np.asarray(matrix @ (directions[:, kept] / np.sqrt(variances[kept])))
