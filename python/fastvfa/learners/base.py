"""What predictors and agents share."""

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, generator_words, instance_of, read_seed
from fastvfa.data import Transitions
from fastvfa.features import ActionInput, Features
from fastvfa.saving import Saveable, Setting, State


class Learner(Saveable, _core.Learner):
    """Weights on features, and the rule that moves them."""

    _uses_actions: ClassVar[bool]
    _weights_shape: tuple[int, ...]
    features = Setting[Features]()
    gamma = Setting[float]()
    seed = Setting[int | None]()

    def __init__(self, estimator: _core.Estimator, **settings: Any) -> None:
        settings["gamma"] = _core.read_number(settings["gamma"], "gamma")
        settings["seed"] = read_seed(settings["seed"])
        _core.Learner.__init__(
            self, estimator, settings["gamma"], generator_words(settings["seed"])
        )
        self._settings = settings
        self._weights_shape = (self.features.n_features,)

    @property
    def weights(self) -> Floats:
        """A copy of the weights. Assigning to this clears the trace."""
        return self._get_weights().reshape(self._weights_shape)

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        self._set_weights(weights, self._weights_shape)

    def fit(self, data: Transitions) -> Self:
        """Start from scratch and learn from each row. An unmarked last row is a truncation."""
        self._fit(read_transitions(data), self._uses_actions, True)
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Learn from each row. An episode that is still open carries on into the next call."""
        self._fit(read_transitions(data), self._uses_actions, False)
        return self

    def _state(self) -> State:
        return {"learner": self._get_state()}

    def _restore(self, state: State) -> None:
        self._set_state(state["learner"])


class Predictor(Learner):
    """Learns the value of each state, v(s)."""

    _uses_actions = False
    predict = _core.Learner._predict
    begin = _core.Learner._predictor_begin
    step = _core.Learner._predictor_step
    update = _core.Learner._predictor_update

    def __init__(self, estimator: _core.Estimator, **settings: Any) -> None:
        if isinstance(settings["features"], ActionInput):
            raise ValueError("features is an ActionInput, which only agents take; use DenseInput")
        super().__init__(estimator, **settings)


def read_transitions(data: object) -> Transitions:
    return instance_of(data, Transitions, "data", "a Transitions")
