"""Feature maps with a few ones among many zeros."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, integers, spread
from fastvfa.features.base import Features, read_bounds
from fastvfa.saving import Setting


class TileCoder(Features):
    """Overlapping grids, each with one active tile (Sutton and Barto 2018, §9.5.4).

    `tiles` is one number or one per dimension. `wrap` lists the periodic dimensions; the others
    are clipped to their bounds. `groups` lists subsets of the dimensions, each tiled apart.
    `size` hashes the tiles into that many features. Tiling t is shifted by t·(1, 3, 5, …)/tilings
    of a tile.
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
        wrap = _dimensions(wrap, "wrap")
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
    """Table lookup on an integer state from `start` to `start + n - 1`.

    With a list for `n`, the state is that many integers and each combination has a feature.
    """

    n = Setting[int | list[int]]()
    start = Setting[int | list[int]]()

    def __init__(self, n: ArrayLike, *, start: ArrayLike = 0) -> None:
        counts, first = integers(n, "n"), integers(start, "start")
        native = _core.one_hot(counts, spread(first, counts.shape, "start"))
        super().__init__(native, n=counts.tolist(), start=first.tolist())


def _dimensions(value: Any, name: str) -> list[int]:
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of dimensions, got {value!r}")
    # Flags, one per dimension, would silently read as dimensions 0 and 1.
    dimensions = _core.read_real_array(list(value), name)
    if dimensions.dtype == bool or dimensions.ndim != 1:
        raise TypeError(f"{name} must list dimensions by number, got {value!r}")
    return [*integers(dimensions, name).tolist()]


def _groups(value: Any) -> list[list[int]]:
    groups = list(value) if isinstance(value, Iterable) else []
    if not groups:
        raise ValueError(f"groups must be None or lists of dimensions, got {value!r}")
    return [_dimensions(group, "each of the groups") for group in groups]
