"""Dense bases."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, floats, integers, spread
from fastvfa.features.base import Features, read_bounds
from fastvfa.saving import Setting


class Fourier(Features):
    """cos(π c·s) for every c in {0, …, order}^d (Konidaris, Osentoski and Thomas 2011).

    s is the observation clipped and scaled to [0, 1]. The last entry of c changes fastest.
    """

    low = Setting[Floats]()
    high = Setting[Floats]()
    order = Setting[int]()

    def __init__(self, low: ArrayLike, high: ArrayLike, *, order: int = 3) -> None:
        low, high = read_bounds(low, high)
        order = _core.read_integer(order, "order")
        super().__init__(_core.fourier(low, high, order), low=low, high=high, order=order)


class Polynomial(Features):
    """Every monomial of total degree up to `degree`: 1, a, b, a², ab, b², …

    The variables are the observation clipped and scaled to [-1, 1].
    """

    low = Setting[Floats]()
    high = Setting[Floats]()
    degree = Setting[int]()

    def __init__(self, low: ArrayLike, high: ArrayLike, *, degree: int = 2) -> None:
        low, high = read_bounds(low, high)
        degree = _core.read_integer(degree, "degree")
        super().__init__(_core.polynomial(low, high, degree), low=low, high=high, degree=degree)


class RBF(Features):
    """exp(-‖(obs - center) / width‖² / 2) for each row of `centers`.

    `width` is one number or one per dimension.
    """

    centers = Setting[Floats]()
    width = Setting[Floats]()

    def __init__(self, centers: ArrayLike, *, width: ArrayLike = 1.0) -> None:
        centers, width = floats(centers, "centers"), floats(width, "width")
        if centers.ndim == 0:
            raise ValueError(f"centers must have a row for each feature, got {centers}")
        native = _core.radial_basis(centers, spread(width, centers.shape[1:], "width"))
        super().__init__(native, centers=centers, width=width)

    @classmethod
    def grid(
        cls,
        low: ArrayLike,
        high: ArrayLike,
        *,
        per_dim: ArrayLike = 5,
        width: ArrayLike | None = None,
    ) -> Self:
        """Centers on a grid from corner to corner, by default as wide as its spacing."""
        low, high = read_bounds(low, high)
        counts = spread(integers(per_dim, "per_dim"), low.shape, "per_dim")
        if counts.min() < 2:
            raise ValueError(f"per_dim must be at least 2, got {per_dim!r}")
        cells = math.prod(counts.astype(float).ravel().tolist())
        _core.require_memory(40 * cells * low.size, "the grid", "lower per_dim")
        spacing = (high - low) / (counts - 1)
        steps = np.indices(counts.ravel().tolist()).reshape(low.size, -1).T
        centers = low + steps.reshape(-1, *low.shape) * spacing
        return cls(centers, width=spacing if width is None else width)
