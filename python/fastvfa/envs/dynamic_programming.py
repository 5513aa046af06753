"""The exact values of a finite MDP, by policy evaluation and policy iteration on sparse matrices.

SciPy is slow to import, so this module is imported only when it is needed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph, linalg

from fastvfa._arguments import Floats, Integers
from fastvfa.envs.outcomes import Outcomes

type Flags = NDArray[np.bool_]

# Up to this many states, an LU factorisation is quick even if it fills in completely.
MOST_FACTORISED = 500

# Relative to the largest value: a residual that is only rounding, and a gain that is more than it.
RESIDUAL, GAIN = 1e-14, 1e-12


class Model:
    """An MDP as matrices. Pair ``s * n_actions + a`` stands for action a in state s.

    Nothing follows a terminal state: every action there pays 0 and ends the episode.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self.legal = outcomes.legal
        self.n_states, self.n_actions = self.legal.shape
        pairs = outcomes.state * self.n_actions + outcomes.action
        is_terminal = outcomes.terminal[outcomes.state]
        # The environment, too, scales probabilities whose sum is only close to 1.
        chance = outcomes.chance / np.bincount(pairs, outcomes.chance)[pairs]
        goes_on = ~(outcomes.terminates | is_terminal)

        def by_pair(amounts: Floats) -> Any:
            return np.bincount(pairs, amounts, self.legal.size).reshape(self.legal.shape)

        self.rewards: Floats = by_pair(np.where(is_terminal, 0, chance * outcomes.reward))
        self.endings: Floats = by_pair(chance * ~goes_on)
        kept = goes_on & (chance > 0)
        self.moves = sparse.csr_array(
            (chance[kept], (pairs[kept], outcomes.next_state[kept])),
            shape=(self.legal.size, self.n_states),
        )

    def expected(self, values: Floats | Flags) -> Floats:
        """Return the mean of `values` over each pair's next state, with 0 for a termination."""
        means: Floats = (self.moves @ values.astype(float)).reshape(self.legal.shape)
        return means

    def chain(self, policy: Floats | Flags) -> Any:
        """Return the matrix of moves from state to state, given a weight for each pair."""
        pairs = np.flatnonzero(policy)
        weights = (policy.ravel()[pairs].astype(float), (pairs // self.n_actions, pairs))
        return sparse.csr_array(weights, shape=(self.n_states, self.legal.size)) @ self.moves

    def visited(self, start: Floats) -> Flags:
        """Return the states in which some policy may have to act."""
        return np.isfinite(_distances(self.chain(self.legal), start > 0))


def policy_values(model: Model, gamma: float, policy: Floats) -> Floats:
    """Solve v = r + γPv. A state whose row of `policy` is all zeros ends the episode."""
    chain, rewards = model.chain(policy), (policy * model.rewards).sum(axis=1)
    if gamma == 1:
        may_end = (policy * model.endings).any(axis=1) | ~policy.any(axis=1)
        endless = _recurrent(chain, may_end)
        if (paying := endless & (np.abs(rewards) > GAIN * np.abs(model.rewards).max())).any():
            raise _endless(paying.argmax())
        # The rest of these states pay nothing for ever, and would make the equations singular.
        chain, rewards = sparse.diags_array(1.0 * ~endless) @ chain, rewards * ~endless
    values = _solve(sparse.eye_array(model.n_states, format="csr") - gamma * chain, rewards)
    if not np.isfinite(values).all():
        raise ValueError("the values are too large to compute; lower gamma or the rewards")
    return values


def optimal_q(model: Model, gamma: float) -> Floats:
    """Run policy iteration, in which a state changes its action only for a strictly better one.

    With γ = 1, a state that can go on for ever at no reward gets one more action, which stops with
    a value of 0. The first policy ends from every state. So does each later one, unless some cycle
    gains reward without end.
    """
    states = np.arange(model.n_states)
    may_stop = _may_idle(model) if gamma == 1 else np.zeros(model.n_states, bool)

    def backup(values: Floats) -> Floats:
        q = np.where(model.legal, model.rewards + gamma * model.expected(values), -np.inf)
        return np.column_stack([q, np.where(may_stop, 0, -np.inf)])

    if gamma == 1:
        actions = _towards_an_end(model, may_stop)
    else:
        # A random policy feels distant rewards, which saves an iteration for each step to them.
        uniform = model.legal / model.legal.sum(axis=1, keepdims=True)
        actions = backup(policy_values(model, gamma, uniform)).argmax(axis=1)
    tried = set()
    while (key := hash(actions.tobytes())) not in tried:  # Rounding could make it go in circles.
        tried.add(key)
        policy = 1.0 * (actions[:, None] == np.arange(model.n_actions))
        q = backup(values := policy_values(model, gamma, policy))
        gains = q.max(axis=1) - q[states, actions]
        actions = np.where(gains > GAIN * np.abs(values).max(), q.argmax(axis=1), actions)
    return q[:, :-1].copy()


def _solve(matrix: Any, rewards: Floats) -> Floats:
    """Try an iterative solver before a direct one, since each is quick where the other is slow.

    Where moves go anywhere, an LU factorisation fills in but the chain mixes fast. Where they are
    local, as in a grid, the chain mixes slowly but the factors stay sparse.
    """
    values: Floats = np.zeros(len(rewards))
    if len(rewards) > MOST_FACTORISED:
        with np.errstate(all="ignore"):
            for _ in range(3):  # Each round corrects the rounding errors of the one before.
                residual = rewards - matrix @ values
                if (size := np.abs(residual).max()) <= RESIDUAL * np.abs(values).max():
                    return values
                step, failed = linalg.bicgstab(matrix, residual / size, rtol=1e-9, maxiter=300)
                if failed > 0:
                    break
                values = values + size * step
    try:
        values = linalg.splu(matrix.tocsc()).solve(rewards)
    except RuntimeError:  # Singular to rounding: episodes end, but too rarely.
        values = np.full(len(rewards), np.inf)
    return values


def _recurrent(chain: Any, may_end: Flags) -> Flags:
    """Return the states of the chain's closed classes, which an episode never leaves."""
    _, classes = csgraph.connected_components(chain, connection="strong")
    sources, targets = (classes[states] for states in chain.nonzero())
    return ~np.isin(classes, np.concatenate([sources[sources != targets], classes[may_end]]))


def _may_idle(model: Model) -> Flags:
    """Return the states from which some policy never again gets a reward other than 0."""
    free, idle = model.legal & (model.rewards == 0), np.ones(model.n_states, bool)
    while True:
        still: Flags = np.any(free & (model.expected(~idle) == 0), axis=1)
        if (still == idle).all():
            return idle
        idle = still


def _towards_an_end(model: Model, may_stop: Flags) -> Integers:
    """Return a policy that ends from every state: the action likeliest to come nearer to an end."""
    may_end = (model.legal & (model.endings > 0)).any(axis=1) | may_stop
    distances = _distances(model.chain(model.legal).T, may_end)
    if np.isinf(distances).any():
        raise _endless(distances.argmax())
    moves = model.moves.tocoo()
    is_nearer = distances[moves.col] < distances[moves.row // model.n_actions]
    nearer = np.bincount(moves.row, moves.data * is_nearer, model.legal.size)
    progress = (nearer.reshape(model.legal.shape) + model.endings) * model.legal
    return np.where(may_stop, model.n_actions, progress.argmax(axis=1))


def _distances(graph: Any, sources: Flags) -> Floats:
    """Return the fewest moves from any of the sources to each state."""
    if not sources.any():
        return np.full(len(sources), np.inf)
    indices = np.flatnonzero(sources)
    found: Floats = csgraph.dijkstra(graph, indices=indices, unweighted=True, min_only=True)
    return found


def _endless(state: Any) -> ValueError:
    return ValueError(
        f"gamma is 1, but an episode from state {state} goes on for ever with rewards that are "
        "not 0, so its value is not finite; lower gamma"
    )
