"""Feature maps with a few ones among many zeros."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, integers, spread
from fastvfa.features.base import Features, read_bounds
from fastvfa.saving import Setting


class TileCoder(Features):
    """Tile coding: overlapping grids, each with one active tile.

    Each grid is called a tiling. Tiling t is shifted by t·(1, 3, 5, …)/tilings of a tile, so
    nearby observations share most of their active features and distant ones share none.

    Parameters
    ----------
    low, high : float or array-like
        The bounds of each dimension. They give the observation its shape, and one of them may be a
        single number. Values outside them are clipped, except along a dimension in `wrap`.
    tiles : int or array-like of int, default 8
        The number of tiles from `low` to `high`, for all dimensions or for each. A dimension that
        is not in `wrap` takes ``tiles + 1`` cells, to cover the shift.
    tilings : int, default 16
        The number of grids in each group. A power of two spreads their shifts most evenly.
    wrap : iterable of int, default ()
        The numbers of the periodic dimensions, such as angles, for which `high` is `low` again.
    groups : iterable of iterables of int or None, default None
        Subsets of the dimensions, each tiled separately with all the tilings. None tiles all the
        dimensions together.
    size : int or None, default None
        Hash the tiles into this many features, at least one for each tiling of each group. None
        gives every tile a feature of its own.

    Notes
    -----
    A number of tilings that shares a factor with one of 1, 3, 5, … repeats its shifts along that
    dimension. A power of two never does.

    Hashing keeps no table and no memory of earlier observations. Each tiling has its own slice of
    the features, so an observation never collides with itself.

    References
    ----------
    Sutton and Barto (2018). Reinforcement Learning: An Introduction, 2nd edition, §9.5.4.

    Examples
    --------
    >>> import fastvfa as fv
    >>> tiles = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=8, tilings=16)
    >>> tiles.n_features == 16 * 9 * 9
    True
    >>> tiles.indices([-0.5, 0.0]).shape
    (16,)
    """

    low = Setting[Floats]()
    high = Setting[Floats]()
    tiles = Setting[int | list[int]]()
    tilings = Setting[int]()
    wrap = Setting[list[int]]()
    groups = Setting[list[list[int]] | None]()
    size = Setting[int | None]()

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        tiles: ArrayLike = 8,
        tilings: int = 16,
        wrap: Iterable[int] = (),
        groups: Iterable[Iterable[int]] | None = None,
        size: int | None = None,
    ) -> None:
        low, high = read_bounds(low, high)
        counts = integers(tiles, "tiles")
        each = spread(counts.ravel() if counts.ndim else counts, (low.size,), "tiles").tolist()
        tilings = _core.read_integer(tilings, "tilings")
        wrap = read_dimensions(wrap, "wrap")
        subsets = None if groups is None else _groups(groups)
        size = None if size is None else _core.read_integer(size, "size")
        super().__init__(
            _core.tile_coder(low, high, each, tilings, wrap, subsets or [], size),
            low=low,
            high=high,
            tiles=each if counts.ndim else counts.item(),
            tilings=tilings,
            wrap=wrap,
            groups=subsets,
            size=size,
        )


class OneHot(Features):
    """A table: one feature for each integer state.

    A linear learner on these features is the tabular form of its method.

    Parameters
    ----------
    n : int or array-like of int
        The number of states. With a list, a state is that many integers and each combination has
        a feature; the last integer changes fastest.
    start : int or array-like of int, default 0
        The first state, so that the last is ``start + n - 1``. Any other value is refused.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.OneHot(3, start=1)(3)
    array([0., 0., 1.])
    >>> fv.OneHot([2, 3]).indices([1, 0]).tolist()
    [3]
    """

    n = Setting[int | list[int]]()
    start = Setting[int | list[int]]()

    def __init__(self, n: ArrayLike, *, start: ArrayLike = 0) -> None:
        counts, first = integers(n, "n"), integers(start, "start")
        native = _core.one_hot(counts, spread(first, counts.shape, "start"))
        super().__init__(native, n=counts.tolist(), start=first.tolist())


def read_dimensions(value: Any, name: str) -> list[int]:
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of dimensions, got {value!r}")
    # Booleans are refused, since a flag for each dimension would be read as dimensions 0 and 1.
    dimensions = _core.read_real_array(list(value), name)
    if dimensions.dtype == bool or dimensions.ndim != 1:
        raise TypeError(f"{name} must list dimensions by number, got {value!r}")
    return [*integers(dimensions, name).tolist()]


def _groups(value: Any) -> list[list[int]]:
    groups = list(value) if isinstance(value, Iterable) else []
    if not groups:
        raise ValueError(f"groups must be None or lists of dimensions, got {value!r}")
    return [read_dimensions(group, "each of the groups") for group in groups]
