"""What every agent has: a policy, and a way to learn in an environment."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import at_least, check_settings, read_seed
from fastvfa.features import ActionInput, Features
from fastvfa.interaction.history import History
from fastvfa.interaction.probe import features_for_env
from fastvfa.interaction.stage import EnvOrId, Stage
from fastvfa.interaction.training import Callback, Training
from fastvfa.learners import defaults, overrides
from fastvfa.learners.base import TransitionLearner
from fastvfa.saving import Setting, State
from fastvfa.schedules import Scheduled, read_scheduled


class Agent(TransitionLearner):
    """Learns the value of each action, q(s, a), and acts ε-greedily on it.

    Actions run from `action_start`, which if it is None is taken from the first environment that
    the agent learns in, and is 0 until then.
    """

    _uses_actions = True
    _training: Training
    n_actions = Setting[int]()
    action_start = Setting[int | None]()

    q_values = _core.Learner._q_values
    act = _core.Learner._act
    begin = _core.Learner._agent_begin
    step = _core.Learner._agent_step
    update = _core.Learner._agent_update

    _act_through_overrides = overrides.act

    _compact_features: ClassVar[bool] = False
    _default_epsilon: ClassVar[Scheduled] = defaults.EPSILON

    #: The id of the environment that it was made for or last learned in, if that has one.
    env_id: str | None

    def __init__(self, estimator: _core.Estimator, **settings: Any) -> None:
        super().__init__(estimator, **settings)
        if "features" in settings and not isinstance(self.features, ActionInput):
            self._weights_shape = (self.features.n_features, self.n_actions)
        self.epsilon = settings["epsilon"]
        if settings["action_start"] is not None:
            self._start_actions_at(_core.read_integer(settings["action_start"], "action_start"))
        self._training = Training()
        self.env_id = None

    @classmethod
    def for_env(
        cls, env_or_id: EnvOrId, *, features: Features | None = None, **settings: Any
    ) -> Self:
        """An agent for this environment, with features chosen from its observations.

        To find the scale of Box observations, this takes some random steps in the environment.
        Passing `features` skips that.
        """
        check_settings(cls, settings)
        with Stage(env_or_id) as stage:
            source = cls._input_for(stage, features, settings)
        build: Any = cls
        agent: Self = build(
            source, stage.n_actions, **{"action_start": stage.action_start, **settings}
        )
        agent.env_id = stage.id
        return agent

    @classmethod
    def _input_for(cls, stage: Stage, features: Features | None, settings: dict[str, Any]) -> Any:
        """The constructor's first argument. May add to the settings."""
        if features is not None:
            return features
        return features_for_env(stage, read_seed(settings.get("seed")), cls._compact_features)

    @property
    def epsilon(self) -> Scheduled | None:
        """The chance of a random action: a number or a schedule."""
        epsilon: Scheduled | None = self._settings["epsilon"]
        return epsilon

    @epsilon.setter
    def epsilon(self, epsilon: Scheduled | None) -> None:
        epsilon, native, greedy = self._read_epsilon(epsilon)
        self._set_epsilon(native, greedy)
        self._settings["epsilon"] = epsilon

    def _read_epsilon(
        self, epsilon: object
    ) -> tuple[Scheduled | None, _core.Schedule, _core.Greedy]:
        """Return it as a setting and as the core takes it, and when `act` ignores it."""
        setting, native = read_scheduled(epsilon, "epsilon")
        # The default explores in order to learn, which is of no use to an agent that a log taught.
        chosen = setting != self._default_epsilon or self._settings.get("temperature") is not None
        return setting, native, _core.Greedy.never if chosen else _core.Greedy.after_logs_only

    def _allowed(self, obs: Any, legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which of the legal actions it would consider, for each of a batch."""
        return legal

    def learn(
        self,
        env_or_id: EnvOrId,
        steps: int,
        *,
        callback: Callback | None = None,
        progress: bool | None = None,
    ) -> History:
        """Act and learn for `steps`, carrying on the open episode if it is in this environment.

        `callback(history)` runs after each episode and every 10,000 steps; returning True stops
        the run. `progress=None` shows a bar only on a terminal.
        """
        steps = at_least(steps, 0, "steps")
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function or None, got {type(callback).__name__}")
        stage = self._training.stage_for(env_or_id)
        stage.check_fits(self)
        self._start_actions_at(stage.action_start)
        self.env_id = stage.id
        return self._training.run(self, stage, steps, bool(self._overrides()), callback, progress)

    @property
    def _actions(self) -> range:
        return range(self.action_start or 0, (self.action_start or 0) + self.n_actions)

    def _start_actions_at(self, start: int) -> None:
        self._set_action_start(start)
        self._settings["action_start"] = start

    def _state(self, data: bool | None = True) -> State:
        return {**super()._state(data), "training": self._training.state(), "env_id": self.env_id}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._training = Training.restored(state["training"])
        self.env_id = state["env_id"]


def agent_settings(
    features: Features,
    n_actions: int,
    gamma: float,
    epsilon: Scheduled,
    action_start: int | None,
    seed: int | None,
) -> dict[str, Any]:
    """The settings that every linear agent has."""
    return {
        "features": features,
        "n_actions": _core.read_integer(n_actions, "n_actions"),
        "action_start": action_start,
        "gamma": gamma,
        "epsilon": epsilon,
        "seed": seed,
    }
