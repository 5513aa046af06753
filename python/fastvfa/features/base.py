"""What every feature map has, and how maps combine."""

from inspect import cleandoc, isfunction
from typing import Any

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, floats, instance_of, spread
from fastvfa.saving import Saveable, Setting


class Features(Saveable, _core.Features):
    """The base class of the feature maps, which turn an observation into a vector x(s).

    A map is stateless, so learners and threads can share one. Calling it is the same as calling
    `features`. Each subclass shows its constructor's arguments as read-only attributes. Use it for
    ``isinstance`` and annotations; to bring features of your own, use `FunctionFeatures`,
    `DenseInput`, `SparseInput` or `ActionInput`.

    Parameters
    ----------
    native : object
        The compiled map, which each subclass builds.
    **settings
        The subclass's arguments, from which the map is rebuilt on loading.

    Attributes
    ----------
    n_features : int
        The length of the feature vector.

    Examples
    --------
    >>> import fastvfa as fv
    >>> table = fv.OneHot(3)
    >>> isinstance(table, fv.Features), table.n_features
    (True, 3)
    >>> table(1)
    array([0., 1., 0.])
    >>> table.indices([2, 0]).tolist()
    [[2], [0]]
    """

    features = _core.documented(
        _core.Features.features,
        cleandoc(
            """Compute the dense feature vector of one observation, or of each in a batch.

            Parameters
            ----------
            obs : array-like, tuple or dict
                One observation, or a batch with a leading axis. Tuples and dicts are flattened in
                order, dicts by sorted key, and a batch of them is a list.

            Returns
            -------
            ndarray of shape (n_features,) or (n, n_features)
                The features, as float64.
            """
        ),
    )
    indices = _core.documented(
        _core.Features.indices,
        cleandoc(
            """Find the active features of a binary map, without building the dense vector.

            The binary maps are `TileCoder`, `OneHot`, `Lookup`, `Bias`, `SparseInput` when it is
            given no values, and a `Concat` of those.

            Parameters
            ----------
            obs : array-like, tuple or dict
                One observation or a batch, as for `features`.

            Returns
            -------
            ndarray of shape (n_active,) or (n, n_active)
                The indices of the active features, as int32.

            Raises
            ------
            TypeError
                If the map is not binary.
            """
        ),
    )
    __call__ = features

    def __init__(self, native: _core.FeatureMap, **settings: Any) -> None:
        _core.Features.__init__(self, native)
        self._settings = settings

    @property
    def _calls_python(self) -> bool:
        return any(part._calls_python for part in self._settings.get("parts", ()))

    def _check_has_code(self) -> None:
        for part in self._settings.get("parts", ()):
            part._check_has_code()


class Bias(Features):
    """A single feature that is always 1.

    Join it to another map with `Concat` to give a linear learner an intercept.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.Concat(fv.DenseInput(2), fv.Bias())([3.0, 4.0])
    array([3., 4., 1.])
    """

    def __init__(self) -> None:
        super().__init__(_core.bias())


class Concat(Features):
    """Several feature maps of the same observation, side by side.

    Parameters
    ----------
    *features : Features
        One or more maps, each of which sees the whole observation. At most one may be a
        `SparseInput`, and none an `ActionInput`.

    Attributes
    ----------
    parts : list of Features
        The maps, in the order of their features.

    Examples
    --------
    >>> import fastvfa as fv
    >>> both = fv.Concat(fv.OneHot(3), fv.Bias())
    >>> both(1)
    array([0., 1., 0., 1.])
    >>> both.parts
    [OneHot(n=3, start=0), Bias()]
    """

    parts = Setting[list[Features]]()

    def __init__(self, *features: Features) -> None:
        parts = [read_features(part, "each part of Concat") for part in features]
        super().__init__(_core.concat(parts), parts=parts)

    def _build(self, settings: dict[str, Any]) -> None:
        Concat.__init__(self, *settings["parts"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._settings['parts']))})"


def read_features(value: object, name: str = "features") -> Features:
    if isfunction(value):
        raise TypeError(f"{name} is a function; wrap it in FunctionFeatures, or give it to for_env")
    return instance_of(value, Features, name, "a feature map such as TileCoder(low, high)")


def read_bounds(low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    """Return both bounds in the observation's shape. One of them may be a single number."""
    lows, highs = floats(low, "low"), floats(high, "high")
    shape = lows.shape or highs.shape
    bounds = spread(lows, shape, "low"), spread(highs, shape, "high")
    _core.check_bounds(*bounds)
    return bounds
