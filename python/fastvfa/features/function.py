"""A Python function as a feature map."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvfa import _core
from fastvfa._arguments import Shape, at_least, read_dtype, read_shape
from fastvfa.features.base import Features
from fastvfa.features.inputs import DenseInput
from fastvfa.saving import Setting
from fastvfa.saving.protocol import unsaved_function


class FunctionFeatures(Features):
    """Your own Python function as a feature map.

    Unlike `DenseInput`, this leaves the observations as they are, so a learner can run in the
    environment itself. ``for_env(env, features=function)`` makes one from a function that returns
    a dense vector.

    The function must always give the same result for the same observation, and is called twice for
    each transition of a log. A file holds no code, so after `load`, assign `function` again.

    Parameters
    ----------
    function : callable
        Takes one observation, as an array of `obs_shape`, or a number if that is ``()``. A tuple
        or a dict is flattened first. It returns what `into` takes.
    obs_shape : int or tuple of int
        The shape of an observation.
    into : int or Features
        The length of the feature vector that the function returns. Or else a map that encodes the
        function's result, such as a `SparseInput` for a list of active features, or a `TileCoder`
        of the quantities that the function derives.
    n_active : int, optional
        The most indices that the function returns, which a `SparseInput` needs.
    obs_dtype : dtype, default float64
        The type of the numbers that the function is given.

    Examples
    --------
    >>> import fastvfa as fv
    >>> powers = fv.FunctionFeatures(lambda s: [1, s, s**2], (), 3)
    >>> powers(3)
    array([1., 3., 9.])

    This groups 1,000 states in hundreds.

    >>> groups = fv.FunctionFeatures(lambda s: s // 100, (), fv.OneHot(10), obs_dtype=int)
    >>> groups.indices(250).tolist()
    [2]
    """

    obs_shape = Setting[tuple[int, ...]]()
    into = Setting[Features]()
    n_active = Setting[int | None]()
    obs_dtype = Setting[str]()

    def __init__(
        self,
        function: Callable[[Any], Any],
        obs_shape: Shape,
        into: int | Features,
        *,
        n_active: int | None = None,
        obs_dtype: DTypeLike = np.float64,
    ) -> None:
        shape, dtype = read_shape(obs_shape, "obs_shape"), read_dtype(obs_dtype, "obs_dtype")
        into = into if isinstance(into, Features) else DenseInput(at_least(into, 1, "into"))
        if _core.takes_indices(into) == (n_active is None):
            raise ValueError("n_active must be given if into takes sparse input, and only then")
        n_active = None if n_active is None else at_least(n_active, 1, "n_active")
        settings: dict[str, Any] = {"function": _read_function(function)}

        # It reads the settings and not `self`, since Python cannot see a cycle through the core.
        def call(obs: NDArray[np.float64]) -> Any:
            return _usable(settings["function"])(_as_given(obs, dtype))

        super().__init__(_core.function_features(call, shape, into, n_active or 0))
        settings |= {"obs_shape": shape, "into": into, "n_active": n_active, "obs_dtype": dtype}
        self._settings = settings

    @property
    def function(self) -> Callable[[Any], Any]:
        """The function, which can be assigned."""
        function: Callable[[Any], Any] = self._settings["function"]
        return function

    @function.setter
    def function(self, function: Callable[[Any], Any]) -> None:
        self._settings["function"] = _read_function(function)

    @property
    def _calls_python(self) -> bool:
        return True

    def _check_has_code(self) -> None:
        _usable(self.function)


def _usable(function: Any) -> Any:
    if function is unsaved_function:
        raise ValueError(
            "the features need a Python function, which a file cannot hold; load it in Python, and "
            "assign it again as learner.features.function"
        )
    return function


def _read_function(function: Any) -> Any:
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"function must be a function, got {type(function).__name__}")
    return function


def _as_given(obs: NDArray[np.float64], dtype: str) -> Any:
    if dtype == "float64":
        return obs[()]
    with np.errstate(invalid="ignore", over="ignore"):
        given = obs.astype(dtype)
    if given.dtype.kind != "f" and not np.array_equal(given, obs):
        raise ValueError(f"the observation is {obs}, which obs_dtype {dtype} cannot hold")
    return given[()]
