"""Feature maps as scikit-learn transformers, which learn their bounds in `fit`."""

from typing import Any, Self

import numpy as np

from fastvfa._arguments import Floats, at_least, import_extra
from fastvfa.features import Fourier, TileCoder

base = import_extra("sklearn.base", "sklearn")

from scipy import sparse  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

# Past these sizes each column is encoded separately, since few rows would share a joint feature.
MOST_JOINT_TILES = 2**20
MOST_JOINT_WAVES = 2**12


class _Encoder(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, base.BaseEstimator):  # type: ignore[misc,name-defined]
    def _bounds(self, X: Any) -> tuple[Floats, Floats]:
        rows = validate_data(self, X, dtype=np.float64)
        low, high = rows.min(axis=0), rows.max(axis=0)
        margin = np.where(high > low, 0, np.maximum(np.abs(low), 1))  # for a constant column
        return low - margin, high + margin

    def _rows(self, X: Any) -> Floats:
        check_is_fitted(self)
        rows: Floats = validate_data(self, X, dtype=np.float64, reset=False)
        return rows


class TileEncoder(_Encoder):
    """Tile coding as a scikit-learn transformer, with a sparse result.

    `fit` takes the bounds of each column from the data, and `transform` clips to them.

    Parameters
    ----------
    tiles : int or array-like of int, default 8
        The number of tiles across the range of all columns or of each.
    tilings : int, default 16
        The number of shifted grids in each group.
    wrap : iterable of int, default ()
        The numbers of the periodic columns, whose period is their range in `fit`.
    groups : iterable of iterables of int or None, default None
        Subsets of the columns, each tiled separately. None tiles all the columns together, unless
        `size` is also None and that would make more than 2²⁰ features; then each is tiled alone.
    size : int or None, default None
        Hash the tiles into this many features. None gives every tile a feature of its own.

    Attributes
    ----------
    features_ : fastvfa.TileCoder
        The fitted feature map.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> import fastvfa as fv
    >>> encoded = fv.sklearn.TileEncoder(tiles=4, tilings=2).fit_transform([[0.0], [0.3], [1.0]])
    >>> encoded.shape, encoded.nnz
    ((3, 10), 6)
    """

    def __init__(
        self,
        tiles: Any = 8,
        tilings: int = 16,
        *,
        wrap: Any = (),
        groups: Any = None,
        size: int | None = None,
    ) -> None:
        self.tiles, self.tilings, self.wrap, self.groups, self.size = (
            tiles,
            tilings,
            wrap,
            groups,
            size,
        )

    def fit(self, X: Any, y: object = None) -> Self:
        """Lay the tiles over the range of each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_columns)
            The training data.
        y : object, default None
            Ignored.

        Returns
        -------
        TileEncoder
            This encoder.
        """
        low, high = self._bounds(X)
        settings = self.get_params()
        if self.groups is None and self.size is None:
            apart = TileCoder(low, high, **settings | {"groups": [[d] for d in range(len(low))]})
            joint = np.log2(np.broadcast_to(apart.tiles, low.shape) + 1).sum() + np.log2(
                apart.tilings
            )
            if joint > np.log2(MOST_JOINT_TILES):
                settings["groups"] = apart.groups
        self.features_ = TileCoder(low, high, **settings)
        self._n_features_out = self.features_.n_features
        return self

    def transform(self, X: Any) -> Any:
        """Encode each row as its active tiles.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_columns)
            The rows to encode.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_samples, n_features_out)
            A 1 for the active tile in each tiling of each group.
        """
        rows = self._rows(X)
        indices = self.features_.indices(rows)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        parts = np.ones(indices.size), indices.ravel(), starts
        matrix = sparse.csr_matrix(parts, shape=(len(rows), self._n_features_out))
        matrix.sum_duplicates()
        return matrix


class FourierEncoder(_Encoder):
    """The Fourier cosine basis as a scikit-learn transformer.

    `fit` takes the bounds of each column from the data, and `transform` clips to them. See
    `fastvfa.Fourier` for the formula.

    Parameters
    ----------
    order : int, default 3
        The highest frequency along each column.
    coupled : bool or None, default None
        True includes the waves that vary across several columns, for (order + 1)ᵈ features from d
        columns. False keeps only those along one column, for 1 + order·d. None couples them if
        that makes at most 4,096 features.

    Attributes
    ----------
    features_ : list of fastvfa.Fourier
        The fitted bases: one if the columns are coupled, or else one for each column.
    columns_ : list of slice
        The columns that each basis reads.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> import fastvfa as fv
    >>> X = [[0.0, 10.0], [0.5, 30.0], [1.0, 20.0]]
    >>> fv.sklearn.FourierEncoder(order=3).fit_transform(X).shape
    (3, 16)
    >>> fv.sklearn.FourierEncoder(order=3, coupled=False).fit_transform(X).shape
    (3, 7)
    """

    def __init__(self, order: int = 3, *, coupled: bool | None = None) -> None:
        self.order, self.coupled = order, coupled

    def fit(self, X: Any, y: object = None) -> Self:
        """Scale the basis to the range of each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_columns)
            The training data.
        y : object, default None
            Ignored.

        Returns
        -------
        FourierEncoder
            This encoder.
        """
        low, high = self._bounds(X)
        order, coupled = at_least(self.order, 0, "order"), self.coupled
        if coupled is None:
            coupled = (order + 1) ** len(low) <= MOST_JOINT_WAVES
        self.columns_ = [slice(None)] if coupled else [slice(d, d + 1) for d in range(len(low))]
        self.features_ = [Fourier(low[part], high[part], order=order) for part in self.columns_]
        self._n_features_out = 1 + sum(basis.n_features - 1 for basis in self.features_)
        return self

    def transform(self, X: Any) -> Floats:
        """Evaluate the basis at each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_columns)
            The rows to encode.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features, of which the first is the constant 1.
        """
        rows = self._rows(X)
        first, *rest = (
            basis(rows[:, part]) for basis, part in zip(self.features_, self.columns_, strict=True)
        )
        # Every basis starts with the constant 1, so only the first one's is kept.
        return np.hstack([first, *(waves[:, 1:] for waves in rest)]) if rest else first
