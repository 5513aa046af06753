"""Feature maps for callers who bring their own features."""

from typing import Any

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.features.base import Features
from fastvfa.saving import Setting


class DenseInput(Features):
    """The observation is the feature vector, of length `n`."""

    n = Setting[int]()

    def __init__(self, n: int) -> None:
        n = _core.read_integer(n, "n")
        super().__init__(_core.dense_input(n), n=n)


class SparseInput(Features):
    """The observation is the active indices out of `n`, or a tuple `(indices, values)`.

    An index that repeats adds up. A batch is a 2-d array of indices, a tuple of two 2-d arrays
    or a SciPy sparse matrix.
    """

    n = Setting[int]()

    def __init__(self, n: int) -> None:
        n = _core.read_integer(n, "n")
        super().__init__(_core.sparse_input(n), n=n)


class ActionInput(Features):
    """The observation is an `(n_actions, n)` matrix of x(s, a); the actions share their weights."""

    n = Setting[int]()

    def __init__(self, n: int) -> None:
        n = _core.read_integer(n, "n")
        super().__init__(_core.action_input(n), n=n)

    def features(self, obs: Any) -> Floats:
        """The matrix, or the batch of them, checked and as float64."""
        matrix = _core.read_real_array(obs, "obs")
        if matrix.ndim not in (2, 3) or matrix.shape[-1] != self.n:
            raise ValueError(
                f"obs has shape {matrix.shape}; expected (n_actions, {self.n}) for one "
                f"observation or (n, n_actions, {self.n}) for a batch"
            )
        return super().features(matrix.reshape(-1, self.n)).reshape(matrix.shape)

    __call__ = features
