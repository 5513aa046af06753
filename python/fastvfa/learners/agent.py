"""What every agent has: a policy, and a way to learn in an environment."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import at_least, check_settings, instance_of, read_seed
from fastvfa.data import Transitions
from fastvfa.features import ActionInput, Features
from fastvfa.interaction.history import History
from fastvfa.interaction.probe import features_for_env
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.interaction.training import Callback, Training
from fastvfa.learners import defaults, overrides
from fastvfa.learners.base import Learner
from fastvfa.policies import EpsilonGreedy, Exploration
from fastvfa.saving import Setting, State
from fastvfa.schedules import Scheduled, read_scheduled


class Agent(Learner):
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
    probabilities = _core.Learner._probabilities
    begin = _core.Learner._agent_begin
    step = _core.Learner._agent_step
    update = _core.Learner._agent_update

    _act_through_overrides = overrides.act
    _probabilities_through_overrides = overrides.probabilities

    _is_linear: ClassVar[bool] = True
    _compact_features: ClassVar[bool] = False
    _default_epsilon: ClassVar[Scheduled | None] = defaults.EPSILON

    #: The id of the environment that it was made for or last learned in, if that has one.
    env_id: str | None

    def __init__(
        self,
        rule: _core.Rule,
        gamma: float,
        epsilon: Scheduled | None,
        exploration: Exploration | None,
        action_start: int | None,
        seed: int | None,
    ) -> None:
        by_action = self._is_linear and not isinstance(self.features, ActionInput)
        super().__init__(rule, gamma, seed, self.n_actions if by_action else None)
        self._explore_by(epsilon, exploration)
        self._keep(action_start=None)
        if action_start is not None:
            self._start_actions_at(_core.read_integer(action_start, "action_start"))
        self._training = Training()
        self.env_id = None

    def _keep_spaces(self, features: Features, n_actions: int) -> None:
        self._keep_features(features)
        self._keep(n_actions=_core.read_integer(n_actions, "n_actions"))

    @classmethod
    def for_env(
        cls, env_or_id: EnvOrId, *, features: Features | None = None, **settings: Any
    ) -> Self:
        """An agent for this environment, with features chosen from its observations.

        To find the scale of Box observations, this takes some random steps in the environment.
        Passing `features` skips that.
        """
        check_settings(cls, settings)
        with EnvSession(env_or_id) as session:
            source = cls._input_for(session, features, settings)
        build: Any = cls
        agent: Self = build(
            source, session.n_actions, **{"action_start": session.action_start, **settings}
        )
        agent.env_id = session.id
        return agent

    @classmethod
    def _input_for(
        cls, session: EnvSession, features: Features | None, settings: dict[str, Any]
    ) -> Any:
        """The constructor's first argument. May add to the settings."""
        if features is not None:
            return features
        return features_for_env(session, read_seed(settings.get("seed")), cls._compact_features)

    @property
    def epsilon(self) -> Scheduled | None:
        """The chance of a random action: a number or a schedule. It is 0 under `Softmax`."""
        given = self._settings["exploration"]
        own: Scheduled | None = self._settings["epsilon"]
        return own if given is None else given.epsilon if isinstance(given, EpsilonGreedy) else 0.0

    @epsilon.setter
    def epsilon(self, epsilon: Scheduled | None) -> None:
        self._explore_by(epsilon, None)

    @property
    def exploration(self) -> Exploration | None:
        """The policy that it was given to explore by, or None if `epsilon` decides."""
        given: Exploration | None = self._settings["exploration"]
        return given

    @exploration.setter
    def exploration(self, exploration: Exploration | None) -> None:
        self._explore_by(self._default_epsilon, exploration)

    def _explore_by(self, epsilon: Scheduled | None, exploration: Exploration | None) -> None:
        if epsilon is not self._default_epsilon:
            epsilon = read_scheduled(epsilon, "epsilon")[0]
        if exploration is None:
            self._set_exploration(self._own_exploration(epsilon))
        else:
            instance_of(exploration, Exploration, "exploration", "an EpsilonGreedy or a Softmax")
            if epsilon != self._default_epsilon:
                raise ValueError("epsilon and exploration both set the policy; give only one")
            self._set_exploration(exploration._native)
        self._keep(epsilon=epsilon, exploration=exploration)

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        """Return the policy of an agent that was given no `exploration`."""
        # The default explores in order to learn, which is of no use to an agent that a log taught.
        is_default = epsilon == self._default_epsilon
        greedy = _core.Greedy.after_logs_only if is_default else _core.Greedy.never
        return _core.Exploration(read_scheduled(epsilon, "epsilon")[1], None, greedy, False)

    def fit(self, data: Transitions) -> Self:
        """Start from scratch and learn from each row. An unmarked last row is a truncation."""
        self._learn_rows(data, from_scratch=True)
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Learn from each row. An episode that is still open carries on into the next call."""
        self._learn_rows(data, from_scratch=False)
        return self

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
        session = self._training.session_for(env_or_id)
        session.check_fits(self)
        self._start_actions_at(session.action_start)
        self.env_id = session.id
        return self._training.run(self, session, steps, bool(self._overrides()), callback, progress)

    @property
    def _actions(self) -> range:
        return range(self.action_start or 0, (self.action_start or 0) + self.n_actions)

    def _start_actions_at(self, start: int) -> None:
        self._set_action_start(start)
        self._keep(action_start=start)

    def _state(self, data: bool | None = True) -> State:
        return {**super()._state(data), "training": self._training.state(), "env_id": self.env_id}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._training = Training.restored(state["training"])
        self.env_id = state["env_id"]
