"""Finding the jumps in a log's rewards that overlapping tiles would turn into false rewards.

Least squares on overlapping tiles overshoots beside a jump, as a Fourier series does. A greedy
policy seeks out the overshoot, and may then pace beside a hazard for ever. A single grid only
averages, so it cannot overshoot (Gordon 1995).
"""

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats
from fastvfa.data import Transitions
from fastvfa.features.binary import TileCoder

MOST_ROWS = 50_000
RIDGE = 0.1

# Where episodes end, pacing also costs the usual reward at each step. An overshoot can repay that
# only if the jump is this many times as large.
LEAST_JUMP = 3

# The grid must predict better in cells that hold this share of the rows, and by this many standard
# errors of a vote at random.
LEAST_SHARE, SURELY = 0.6, 3


def rewards_jump(log: Transitions, tiles: TileCoder, grid: TileCoder) -> bool:
    """Return whether the grid predicts held-out rewards better than the tiles, in most places.

    Tiles do better on a slope. They do worse only where their overshoots spoil a flat stretch.
    """
    usual = abs(np.median(log.reward)) if log.terminated.any() else 0
    if log.reward.ndim > 1 or np.ptp(log.reward) <= LEAST_JUMP * usual:
        return False
    rows = np.random.default_rng(0).permutation(len(log))[:MOST_ROWS]
    obs, rewards = log.obs[rows], log.reward[rows] - log.reward.mean()
    cells = grid.indices(obs)
    tile_errors = _held_out_errors(tiles.indices(obs), tiles.n_features, rewards)
    grid_errors = _held_out_errors(cells, grid.n_features, rewards)
    held_out = cells[1::2, 0]
    leads, votes = np.bincount(held_out, tile_errors - grid_errors), np.bincount(held_out)
    share = votes[leads > 0].sum() / len(held_out)
    noise = np.linalg.norm(votes) / len(held_out) / 2
    return bool(share > max(LEAST_SHARE, 0.5 + SURELY * noise))


def _held_out_errors(indices: NDArray[np.int32], n_features: int, rewards: Floats) -> Floats:
    """Fit the even rows by least squares, and return the squared errors of the odd ones."""
    fitted = indices[::2].astype(np.int64)
    pairs = fitted[:, :, None] * n_features + fitted[:, None, :]
    gram = np.bincount(pairs.ravel(), minlength=n_features**2).reshape(n_features, n_features)
    totals = np.bincount(fitted.ravel(), rewards[::2].repeat(fitted.shape[1]), n_features)
    ridge = RIDGE if fitted.shape[1] > 1 else 1e-10
    weights = np.linalg.solve(gram + ridge * np.eye(n_features), totals)
    return np.square(weights[indices[1::2]].sum(axis=1) - rewards[1::2])
