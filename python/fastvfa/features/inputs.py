"""Feature maps for callers who bring their own features."""

from typing import Any

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.features.base import Features
from fastvfa.saving import Setting


class DenseInput(Features):
    """Your own dense features: the observation is the feature vector.

    Parameters
    ----------
    n : int
        The length of the vector.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.DenseInput(2)([3, 4])
    array([3., 4.])
    """

    n = Setting[int]()

    def __init__(self, n: int) -> None:
        n = _core.read_integer(n, "n")
        super().__init__(_core.dense_input(n), n=n)


class SparseInput(Features):
    """Your own sparse features: the observation lists the active ones.

    An observation is an array of indices, each of whose features is 1, or a tuple
    ``(indices, values)``. An index that repeats adds up. A batch is a 2-d array of indices, a tuple
    of two 2-d arrays or a SciPy sparse matrix.

    Parameters
    ----------
    n : int
        The number of features. Indices run from 0 to ``n - 1``.

    Examples
    --------
    >>> import fastvfa as fv
    >>> sparse = fv.SparseInput(4)
    >>> sparse([0, 2, 2])
    array([1., 0., 2., 0.])
    >>> sparse(([1, 3], [0.5, 2.0])).tolist()
    [0.0, 0.5, 0.0, 2.0]
    """

    n = Setting[int]()

    def __init__(self, n: int) -> None:
        n = _core.read_integer(n, "n")
        super().__init__(_core.sparse_input(n), n=n)


class ActionInput(Features):
    """Your own state-action features: the observation has a vector x(s, a) for each action.

    An observation is a matrix of shape (n_actions, n). All actions share one weight vector, so
    q(s, a) = w·x(s, a), and what is learned about one action carries over to similar ones.

    Parameters
    ----------
    n : int
        The number of features of each action.

    Examples
    --------
    >>> import fastvfa as fv
    >>> agent = fv.Sarsa(fv.ActionInput(2), 3)
    >>> agent.weights = [1.0, 10.0]
    >>> agent.q_values([[1, 0], [0, 1], [1, 1]]).tolist()
    [1.0, 10.0, 11.0]
    """

    n = Setting[int]()

    def __init__(self, n: int) -> None:
        n = _core.read_integer(n, "n")
        super().__init__(_core.action_input(n), n=n)

    def features(self, obs: Any) -> Floats:
        """Check a matrix of state-action features, or a batch of them.

        Parameters
        ----------
        obs : array-like of shape (n_actions, n) or (batch, n_actions, n)
            The features of each action.

        Returns
        -------
        ndarray
            The same numbers in the same shape, as float64.
        """
        matrix = _core.read_real_array(obs, "obs")
        if matrix.ndim not in (2, 3) or matrix.shape[-1] != self.n:
            raise ValueError(
                f"obs has shape {matrix.shape}; expected (n_actions, {self.n}) for one "
                f"observation or (n, n_actions, {self.n}) for a batch"
            )
        return super().features(matrix.reshape(-1, self.n)).reshape(matrix.shape)

    __call__ = features
