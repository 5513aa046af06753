"""Deciding whether an agent is better off with one fine grid than with overlapping tiles.

Least squares on overlapping tiles overshoots beside a jump in the rewards, as a Fourier series
does. A greedy policy seeks out the overshoot, and may then pace beside a hazard for ever. A single
grid only averages, so it cannot overshoot (Gordon 1995). But it sees no move within a cell.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats
from fastvfa.data import Transitions
from fastvfa.features.binary import TileCoder

MOST_ROWS = 50_000
RIDGE_FOR_OVERLAP = 0.01

# In a task that terminates, each step of delay costs the median reward. An overshoot can outweigh
# that cost only if the range of the rewards is this many times as large.
LEAST_JUMP = 3

# Some action must lead at least this many cells away from where the others lead.
LEAST_MOVE = 0.5

# Each cell votes for the map that predicts its rewards better, with a vote for each of its rows.
# The grid needs this share of the votes, and this many standard errors more than a half.
LEAST_SHARE, SURELY = 0.6, 3


def prefers_grid(log: Transitions, tiles: TileCoder, grid: TileCoder) -> bool:
    """Return whether the rewards jump, and the grid is fine enough to tell the actions apart."""
    if log.action is None or log.reward.ndim > 1:
        return False
    usual = abs(np.median(log.reward)) if log.terminated.any() else 0
    if np.ptp(log.reward) <= LEAST_JUMP * usual:
        return False
    log = log[np.random.default_rng(0).permutation(len(log))[:MOST_ROWS]]
    return _tells_actions_apart(log[~log.terminated], grid) and _rewards_jump(log, tiles, grid)


def _tells_actions_apart(log: Transitions, grid: TileCoder) -> bool:
    """Regress the move on each choice of action, among the transitions from the same cell."""
    if not len(log):
        return False
    before, after = (np.clip(obs, grid.low, grid.high) for obs in (log.obs, log.next_obs))
    moves = ((after - before) / (grid.high - grid.low)).reshape(len(log), -1) * grid.tiles
    _, cells, visits = np.unique(grid.indices(log.obs), return_inverse=True, return_counts=True)
    cells = cells.ravel()
    for is_chosen in _choices(np.asarray(log.action)):
        surprises = is_chosen - (np.bincount(cells, is_chosen) / visits)[cells]
        if np.abs(surprises @ moves).max() > LEAST_MOVE * (surprises @ surprises):
            return True
    return False


def _choices(actions: NDArray[np.generic]) -> Iterator[NDArray[np.bool_]]:
    """Yield whether each action was taken, or else whether each entry of a vector was high."""
    if actions.ndim == 1:
        return (actions == action for action in np.unique(actions))
    return (entry > entry.mean() for entry in actions.reshape(len(actions), -1).T)


def _rewards_jump(log: Transitions, tiles: TileCoder, grid: TileCoder) -> bool:
    """Return whether the grid predicts held-out rewards better than the tiles, in most places.

    Tiles do better on a slope. They do worse only where their overshoots spoil a flat stretch.
    """
    # An action's own cost would look like noise here, and hide the flat stretches.
    rewards = log.reward.copy()
    for is_chosen in _choices(np.asarray(log.action)):
        rewards[is_chosen] -= np.median(rewards[is_chosen]) if is_chosen.any() else 0
    rewards -= rewards.mean()
    fitted, held_out = slice(0, None, 2), slice(1, None, 2)
    active, cells = tiles.indices(log.obs), grid.indices(log.obs)[:, 0]
    weights = _least_squares(active[fitted], rewards[fitted], tiles.n_features)
    visits = np.bincount(cells[fitted], minlength=grid.n_features)
    means = np.bincount(cells[fitted], rewards[fitted], grid.n_features) / np.maximum(visits, 1)

    leads = np.square(weights[active].sum(axis=1) - rewards) - np.square(means[cells] - rewards)
    votes = np.bincount(cells[held_out]) / len(cells[held_out])
    share = votes[np.bincount(cells[held_out], leads[held_out]) > 0].sum()
    return bool(share > max(LEAST_SHARE, 0.5 + SURELY * np.linalg.norm(votes) / 2))


def _least_squares(active: NDArray[np.int32], targets: Floats, size: int) -> Floats:
    """Fit `size` weights, given the active tiles of each row."""
    gram, totals = RIDGE_FOR_OVERLAP * active.shape[1] * np.eye(size), np.zeros(size)
    for tiling in active.T:
        pairs = tiling[:, None] * size + active
        gram += np.bincount(pairs.ravel(), minlength=size**2).reshape(size, size)
        totals += np.bincount(tiling, targets, size)
    return np.asarray(np.linalg.solve(gram, totals))
