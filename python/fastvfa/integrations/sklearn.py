"""Feature maps as scikit-learn transformers, which learn their bounds in `fit`."""

from typing import Any, Self

import numpy as np

from fastvfa._arguments import Floats, at_least, import_extra
from fastvfa.features import Fourier, TileCoder

base = import_extra("sklearn.base", "sklearn")

from scipy import sparse  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

# With more, the columns are encoded one by one: few rows would ever share a joint feature.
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
    """Tile coding, as a sparse matrix. The settings are `TileCoder`'s, which is `features_`.

    With neither `groups` nor `size`, columns are tiled together if that makes at most 2²⁰ features,
    and otherwise each apart.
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
        rows = self._rows(X)
        indices = self.features_.indices(rows)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        parts = np.ones(indices.size), indices.ravel(), starts
        matrix = sparse.csr_matrix(parts, shape=(len(rows), self._n_features_out))
        matrix.sum_duplicates()
        return matrix


class FourierEncoder(_Encoder):
    """The Fourier basis up to `order`. Values outside the fitted bounds are clipped.

    With `coupled=None`, it has waves across columns if that makes at most 4,096 features, and
    otherwise only along each.
    """

    def __init__(self, order: int = 3, *, coupled: bool | None = None) -> None:
        self.order, self.coupled = order, coupled

    def fit(self, X: Any, y: object = None) -> Self:
        low, high = self._bounds(X)
        order, coupled = at_least(self.order, 0, "order"), self.coupled
        if coupled is None:
            coupled = (order + 1) ** len(low) <= MOST_JOINT_WAVES
        self.columns_ = [slice(None)] if coupled else [slice(d, d + 1) for d in range(len(low))]
        self.features_ = [Fourier(low[part], high[part], order=order) for part in self.columns_]
        self._n_features_out = 1 + sum(basis.n_features - 1 for basis in self.features_)
        return self

    def transform(self, X: Any) -> Floats:
        rows = self._rows(X)
        first, *rest = (
            basis(rows[:, part]) for basis, part in zip(self.features_, self.columns_, strict=True)
        )
        # Each basis starts with the same constant.
        return np.hstack([first, *(waves[:, 1:] for waves in rest)]) if rest else first
