"""Choosing features for a log: few enough to estimate from its data, and to solve directly."""

import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa._arguments import Floats, at_least, instance_of
from fastvfa.data import Transitions
from fastvfa.data.actions import count_actions
from fastvfa.features.base import Features
from fastvfa.features.binary import OneHot, TileCoder
from fastvfa.features.census import Census, take_census
from fastvfa.features.lookup import Lookup
from fastvfa.features.single_grid import prefers_grid

MOST_WEIGHTS = 3000
ROWS_PER_WEIGHT = 8
MOST_TILES = 10
MANY_DIMENSIONS = 20

# The cells along each dimension of a single grid, from the most to the fewest that are of use.
GRID_SIZES = range(32, 3, -1)

# A table this small suits any log.
FEW_WEIGHTS = 64

# A table's equations are sparse, so the solvers cope with more weights than they do for tiles.
MOST_TABLE_WEIGHTS = 500_000
MOST_STATES = 50_000

# Unless neighbouring states are alike, tiles only blur them together. A table is then better even
# with half the usual data.
ROWS_PER_WEIGHT_OF_IDS = 4

# The share of transitions whose state occurs only once estimates the chance that the next state
# will be a new one (the Good-Turing estimate). Above this, a table would miss too often.
MOST_NEW_STATES = 0.05


def features_for(data: Transitions, *, n_actions: int | None = None) -> Features:
    """Choose a feature map of a size that suits least squares on these transitions.

    It gives a table if the distinct states are few and well covered, whatever their numbering: a
    `OneHot` for a small range of integers, and otherwise a `Lookup` of the states that occur. A
    quantity whose values recur only within an episode does not count as well covered. Any other
    observations get tiles over their range, less far outliers, with about one weight for
    every 8 transitions and at most 3,000, shared among the actions. The tiles cover all dimensions
    together if that leaves at least 3 across, or else pairs of dimensions, or else each alone. A
    column of categories has a cell for each category. If there are several actions and the rewards
    jump, as at the edge of a hazard, it may give one fine grid in place of overlapping ones.

    Parameters
    ----------
    data : Transitions
        At least one transition, with observations in a plain array.
    n_actions : int or None, default None
        The number of actions that share the weights. None counts the different actions in `data`,
        and takes continuous actions as one. Pass 1 for a predictor, which then gets finer features.

    Returns
    -------
    OneHot, Lookup or TileCoder
        The feature map.

    Raises
    ------
    ValueError
        If ids are so large that float64 cannot tell them apart.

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
        n_actions = count_actions(data.action)
    n_actions = at_least(n_actions, 1, "n_actions")
    given = np.concatenate([obs, data.next_obs[~data.terminated]])
    sample = given.astype(np.float64, copy=False)
    whole = bool((sample == np.floor(sample)).all())
    categories = data.obs_encoding.categories if data.obs_encoding else [None]
    categorical = [names is not None for names in categories]
    features = compact_features(
        sample, whole, len(data), n_actions, categorical, [data], lambda: data
    )
    if isinstance(features, Lookup):
        _check_ids_differ(given)
    return features


def compact_features(
    sample: Floats,
    whole: bool,
    rows: int,
    n_actions: int,
    categorical: ArrayLike = False,
    chunks: Iterable[Transitions] = (),
    get_steps: Callable[[], Transitions] | None = None,
) -> Features:
    """Choose a table or tiles for a learner that will see `rows` transitions.

    `sample` must include the extreme observations. `whole` says that every value is an integer, and
    `categorical` flags the dimensions that hold codes of categories. `chunks` is the whole log,
    without which no `Lookup` is possible. It is read only until it has shown too many states.
    `get_steps` is as for `compact_tiles`.
    """
    budget = max(min(MOST_WEIGHTS, rows / ROWS_PER_WEIGHT), FEW_WEIGHTS)
    if whole and (whole_range := _whole_range(sample, budget / n_actions)):
        return whole_range
    is_code = np.broadcast_to(np.ravel(categorical), sample[0].size)
    most_weights = max(min(MOST_TABLE_WEIGHTS, rows / ROWS_PER_WEIGHT_OF_IDS), FEW_WEIGHTS)
    most_states = min(int(most_weights / n_actions), MOST_STATES)
    # Tiles leave out far outliers, so they take larger numbers than a table can list.
    census = take_census(chunks, most_states) if np.abs(sample).max() <= 1e38 else None
    if census and (table := _if_well_covered(census, n_actions, is_code)):
        return table
    is_code = is_code.reshape(sample.shape[1:])
    low, high = usual_range(sample)
    low, high = np.where(is_code, 0, low), np.where(is_code, sample.max(axis=0), high)
    return compact_tiles(low, high, rows, n_actions, is_code, get_steps)


def table_features(chunks: Iterable[Transitions], categorical: ArrayLike = False) -> Features:
    """Return a table for a log, however thinly it is covered. The arguments are as above."""
    census = take_census(chunks, 2**20)
    if census is None:
        raise ValueError(f'features="table" takes up to {2**20:,} states, and the log has more')
    if not census.are_whole() and _chance_of_new_state(census) > 0.5:
        raise ValueError(
            'features="table" needs observations that are integers or that recur, and most of '
            "these occur only once"
        )
    most_cells = max(MOST_WEIGHTS, 2 * len(census.states))
    if census.are_whole() and (whole_range := _whole_range(census.states, most_cells)):
        return whole_range
    is_code = np.broadcast_to(np.ravel(categorical), census.states[0].size)
    return Lookup(census.states, ordered=census.ordered_dimensions(is_code))


def _whole_range(sample: Floats, most_cells: float) -> OneHot | None:
    """Return a table over every integer in the sample's range, if there are few enough of them."""
    low, high = sample.min(axis=0), sample.max(axis=0)
    fits = math.prod(np.ravel(high - low + 1).tolist()) <= most_cells and np.abs(low).max() <= 1e15
    return OneHot(high - low + 1, start=low) if fits else None


def _if_well_covered(census: Census, n_actions: int, is_code: NDArray[np.bool_]) -> Lookup | None:
    if _chance_of_new_state(census) > MOST_NEW_STATES:
        return None
    ordered, weights = census.ordered_dimensions(is_code), len(census.states) * n_actions
    # A quantity that is fixed through an episode, such as a customer's income, recurs there. But a
    # table would take it for the episode's id, and the next episode would bring a new value.
    if ordered and census.share_in_one_episode(ordered) > MOST_NEW_STATES:
        return None
    is_thin = weights > max(census.visits.sum() / ROWS_PER_WEIGHT, FEW_WEIGHTS)
    if is_thin and any(map(census.is_smooth_along, ordered)):
        return None
    return Lookup(census.states, ordered=ordered)


def _chance_of_new_state(census: Census) -> float:
    return float(np.count_nonzero(census.visits <= 1) / census.visits.sum())


def _check_ids_differ(sample: NDArray[np.generic]) -> None:
    if sample.dtype.kind not in "iu" or np.abs(sample.astype(np.float64)).max() < 2**53:
        return
    for dimension, column in enumerate(sample.reshape(len(sample), -1).T):
        ids = np.unique(column)
        for at in np.flatnonzero(np.diff(ids.astype(np.float64)) == 0)[:1]:
            raise ValueError(
                f"dimension {dimension} of obs has the ids {ids[at]} and {ids[at + 1]}, which are "
                "the same as float64; renumber them, as categorical= does in Transitions.from_table"
            )


def usual_range(sample: Floats) -> tuple[Floats, Floats]:
    """Return the bounds of the sample, leaving out any far outliers."""
    first, last = np.quantile(sample, [0.002, 0.998], axis=0)
    margin = np.where(last > first, (last - first) / 4, np.inf)
    return _opened(
        np.maximum(sample.min(axis=0), first - margin),
        np.minimum(sample.max(axis=0), last + margin),
    )


def compact_tiles(
    low: Floats,
    high: Floats,
    rows: int,
    n_actions: int,
    categorical: ArrayLike = False,
    get_steps: Callable[[], Transitions] | None = None,
) -> TileCoder:
    """Tile all dimensions together if there is enough data, or else pairs, or else each alone.

    A `categorical` dimension holds the whole numbers from `low` to `high`. Its tiles are one unit
    wide, so that no two of them ever share a tile. `get_steps()` gives typical transitions, which
    may show that an agent is better off with a single grid. It is called only if one would fit.
    """
    budget = min(MOST_WEIGHTS, rows / ROWS_PER_WEIGHT) / n_actions
    low, high = _opened(low, high)
    dimensions = low.size

    def tiles_of(across: int) -> ArrayLike:
        return np.where(categorical, high - low, across) if np.any(categorical) else across

    def cells(size: int, across: int) -> float:
        """Count the cells of one tiling of each group of this size."""
        sides = (np.broadcast_to(tiles_of(across), low.shape).ravel() + 1.0).tolist()
        if size == dimensions:
            return float(math.prod(sides))
        return float(sum(sides) if size == 1 else (sum(sides) ** 2 - np.square(sides).sum()) / 2)

    # Shifted copies of a grid would all be the same along a dimension of categories.
    shifts = (1,) if np.all(categorical) else (8, 4)
    sizes = dimensions, min(dimensions, 2), 1
    for size, tilings, across in itertools.product(sizes, shifts, range(MOST_TILES, 2, -1)):
        if tilings * cells(size, across) <= budget:
            break
    else:
        across = 2
        if dimensions >= MANY_DIMENSIONS and tilings * cells(1, across) > MOST_WEIGHTS / n_actions:
            # So many dimensions can afford only a low and a high half each. The third cell starts
            # at the upper bound, so widening the range keeps it for values far beyond the sample.
            margin = np.where(categorical, 0, (high - low) / 4)
            low, high, tilings = low - margin, high + margin, 1
    groups = None if size == dimensions else itertools.combinations(range(dimensions), size)
    tiles = TileCoder(low, high, tiles=tiles_of(across), tilings=tilings, groups=groups)
    finest = next((across for across in GRID_SIZES if cells(dimensions, across) <= budget), None)
    if get_steps is None or n_actions == 1 or tilings == 1 or finest is None:
        return tiles
    # A grid's last cell starts at `high`, so it would be nearly empty unless `high` is lowered.
    # States far above `high` count as unsupported, so it falls by at most a twelfth of the range.
    high = np.where(categorical, high, high - (high - low) / max(finest + 1, 12))
    grid = TileCoder(low, high, tiles=tiles_of(finest), tilings=1)
    return grid if prefers_grid(get_steps(), tiles, grid) else tiles


def _opened(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Raise the upper bound of each constant dimension, since tiles need a positive range."""
    return low, np.where(high > low, high, low + np.maximum(np.abs(low), 1))
