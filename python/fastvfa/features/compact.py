"""Choosing features for a log: few enough to estimate from its data, and to solve directly."""

import itertools
import math

import numpy as np

from fastvfa._arguments import Floats, at_least, instance_of
from fastvfa.data import Transitions
from fastvfa.features.base import Features
from fastvfa.features.binary import OneHot, TileCoder

MOST_WEIGHTS = 3000
ROWS_PER_WEIGHT = 8
MOST_TILES = 10


def features_for(data: Transitions, *, n_actions: int | None = None) -> Features:
    """Choose a feature map of a size that suits least squares on these transitions.

    It aims for one weight for every 8 transitions and at most 3,000, shared among the actions.
    Integer observations with few enough combinations get a table. Any others get tiles over their
    range, less far outliers: over all dimensions together if that leaves at least 3 tiles across,
    or else over pairs of dimensions, or else over each alone.

    Parameters
    ----------
    data : Transitions
        At least one transition, with observations in a plain array.
    n_actions : int or None, default None
        The number of actions that share the weights. None counts the different actions in `data`.
        Pass 1 for a predictor, which then gets finer features.

    Returns
    -------
    OneHot or TileCoder
        The feature map.

    Examples
    --------
    >>> import fastvfa as fv
    >>> data = fv.collect("MountainCar-v0", steps=1_000, seed=0)
    >>> type(fv.features_for(data)).__name__
    'TileCoder'
    """
    obs = instance_of(data, Transitions, "data", "a Transitions").obs
    if not isinstance(obs, np.ndarray) or not len(obs):
        raise ValueError("data must have rows of plain observations to choose features from")
    if n_actions is None:
        n_actions = 1 if data.action is None else len(np.unique(data.action))
    sample = np.concatenate([obs, data.next_obs[~data.terminated]]).astype(np.float64)
    whole = bool((sample == np.floor(sample)).all())
    return compact_features(sample, whole, len(data), at_least(n_actions, 1, "n_actions"))


def compact_features(sample: Floats, whole: bool, rows: int, n_actions: int) -> Features:
    """Choose a table or tiles for a learner that will see `rows` transitions.

    `sample` must include the extreme observations. `whole` says that every value is an integer.
    """
    low, high = sample.min(axis=0), sample.max(axis=0)
    cells = math.prod(np.ravel(high - low + 1).tolist())
    if whole and cells * n_actions <= max(min(MOST_WEIGHTS, rows / ROWS_PER_WEIGHT), 64):
        return OneHot(high - low + 1, start=low)
    return compact_tiles(*usual_range(sample), rows, n_actions)


def usual_range(sample: Floats) -> tuple[Floats, Floats]:
    """Return the bounds of the sample, leaving out any far outliers."""
    first, last = np.quantile(sample, [0.002, 0.998], axis=0)
    margin = np.where(last > first, (last - first) / 4, np.inf)
    return _opened(
        np.maximum(sample.min(axis=0), first - margin),
        np.minimum(sample.max(axis=0), last + margin),
    )


def compact_tiles(low: Floats, high: Floats, rows: int, n_actions: int) -> TileCoder:
    """Tile all dimensions together if there is enough data, or else pairs, or else each alone."""
    budget = min(MOST_WEIGHTS, rows / ROWS_PER_WEIGHT) / n_actions
    dimensions = np.size(low)
    for size, tilings in itertools.product((dimensions, min(dimensions, 2), 1), (8, 4)):
        cells = budget / (tilings * math.comb(dimensions, size))
        if (tiles := min(int(cells ** (1 / size)) - 1, MOST_TILES)) >= 3:
            break
    groups = None if size == dimensions else itertools.combinations(range(dimensions), size)
    return TileCoder(*_opened(low, high), tiles=max(tiles, 2), tilings=tilings, groups=groups)


def _opened(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Raise the upper bound of each constant dimension, since tiles need a positive range."""
    return low, np.where(high > low, high, low + np.maximum(np.abs(low), 1))
