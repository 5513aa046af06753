"""What every feature map has, and how maps combine."""

from typing import Any

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, floats, instance_of, spread
from fastvfa.saving import Saveable, Setting


class Features(Saveable, _core.Features):
    """A stateless map. Call it on one observation or a batch for the dense vector or rows."""

    __call__ = _core.Features.features

    def __init__(self, native: _core.FeatureMap, **settings: Any) -> None:
        _core.Features.__init__(self, native)
        self._settings = settings


class Bias(Features):
    """A constant 1, whatever the observation."""

    def __init__(self) -> None:
        super().__init__(_core.bias())


class Concat(Features):
    """Several maps of the same observation, side by side. `parts` lists them, in order."""

    parts = Setting[list[Features]]()

    def __init__(self, *features: Features) -> None:
        parts = [read_features(part, "each part of Concat") for part in features]
        super().__init__(_core.concat(parts), parts=parts)

    def _build(self, settings: dict[str, Any]) -> None:
        Concat.__init__(self, *settings["parts"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._settings['parts']))})"


def read_features(value: object, name: str = "features") -> Features:
    return instance_of(value, Features, name, "a feature map such as TileCoder(low, high)")


def read_bounds(low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    """Both bounds in the observation's shape; one of them may be a single number."""
    lows, highs = floats(low, "low"), floats(high, "high")
    shape = lows.shape or highs.shape
    bounds = spread(lows, shape, "low"), spread(highs, shape, "high")
    _core.check_bounds(*bounds)
    return bounds
