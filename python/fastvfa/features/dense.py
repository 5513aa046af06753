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
    """The Fourier cosine basis.

    The features are cos(π c·s) for every c in {0, …, order}ᵈ, where s is the observation of d
    dimensions scaled to [0, 1]. The last entry of c changes fastest.

    Parameters
    ----------
    low, high : float or array-like
        The bounds of each dimension. They give the observation its shape, and one of them may be a
        single number. Values outside them are clipped.
    order : int, default 3
        The highest frequency along each dimension. There are (order + 1)ᵈ features.

    References
    ----------
    Konidaris, Osentoski and Thomas (2011). Value function approximation in reinforcement learning
    using the Fourier basis. AAAI.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.Fourier([0.0], [3.0], order=3)([1.0]).round(6).tolist()
    [1.0, 0.5, -0.5, -1.0]
    """

    low = Setting[Floats]()
    high = Setting[Floats]()
    order = Setting[int]()

    def __init__(self, low: ArrayLike, high: ArrayLike, *, order: int = 3) -> None:
        low, high = read_bounds(low, high)
        order = _core.read_integer(order, "order")
        super().__init__(_core.fourier(low, high, order), low=low, high=high, order=order)


class Polynomial(Features):
    """Every monomial of the observation, up to a total degree.

    The observation is first scaled to [−1, 1]. For two variables a and b, the features are
    1, a, b, a², ab, b², …

    Parameters
    ----------
    low, high : float or array-like
        The bounds of each dimension. They give the observation its shape, and one of them may be a
        single number. Values outside them are clipped.
    degree : int, default 2
        The highest total degree.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.Polynomial([-1, -1], [1, 1], degree=2)([0.5, -1.0]).round(6).tolist()
    [1.0, 0.5, -1.0, 0.25, -0.5, 1.0]
    """

    low = Setting[Floats]()
    high = Setting[Floats]()
    degree = Setting[int]()

    def __init__(self, low: ArrayLike, high: ArrayLike, *, degree: int = 2) -> None:
        low, high = read_bounds(low, high)
        degree = _core.read_integer(degree, "degree")
        super().__init__(_core.polynomial(low, high, degree), low=low, high=high, degree=degree)


class RBF(Features):
    """Gaussian radial basis functions.

    Each center c gives the feature exp(−‖(obs − c) / width‖² / 2). Observations are not clipped,
    and the features are not normalised. `RBF.grid` places the centers for you.

    Parameters
    ----------
    centers : array-like of shape (n_features, ...)
        A center for each feature, in the observation's shape.
    width : float or array-like, default 1.0
        The standard deviation of the Gaussians, for all dimensions or for each.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.RBF([[0.0], [1.0]], width=1.0)([0.0]).round(3).tolist()
    [1.0, 0.607]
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
        """Make radial basis functions whose centers lie on a regular grid.

        Parameters
        ----------
        low, high : float or array-like
            Opposite corners of the grid, both of which are centers.
        per_dim : int or array-like of int, default 5
            The number of centers along all dimensions or along each, at least 2.
        width : float or array-like or None, default None
            As for `RBF`. None uses the spacing of the grid along each dimension.

        Returns
        -------
        RBF
            The feature map.

        Examples
        --------
        >>> import fastvfa as fv
        >>> basis = fv.RBF.grid([0, 0], [1, 4], per_dim=3)
        >>> basis.n_features, basis.width.tolist()
        (9, [0.5, 2.0])
        """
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
