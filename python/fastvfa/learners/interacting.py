"""What agents and predictors share in order to learn in an environment."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from fastvfa import _core
from fastvfa._arguments import check_settings, read_seed
from fastvfa.features import Features
from fastvfa.interaction.checkpoints import Checkpoints, Location
from fastvfa.interaction.history import History
from fastvfa.interaction.probe import features_for_env, function_features_for_env
from fastvfa.interaction.run import Callback, Limits, Run, Watcher
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.interaction.tensorboard_log import TensorBoardLog
from fastvfa.interaction.training import Training
from fastvfa.learners.base import Learner
from fastvfa.saving import State

type FeaturesOrFunction = Features | Callable[[Any], Any]


class Interacting(Learner):
    """The part of a learner that runs in an environment."""

    _compact_features: ClassVar[bool] = False  # as those that solve for their weights always have
    _training: Training

    #: The id of the environment that it was made for or last learned in, if that has one.
    env_id: str | None

    def __init__(
        self, rule: _core.Rule, gamma: object, seed: int | None, n_columns: int | None = None
    ) -> None:
        super().__init__(rule, gamma, seed, n_columns)
        self._training, self.env_id = Training(), None

    @property
    def steps_left(self) -> int | None:
        """How many steps its last call to `learn` had yet to take, or 0 if that call finished.

        A checkpoint holds this number, so ``learn(env, steps_left)`` finishes a run that was cut
        short. It is None if that run had a limit only on its episodes.
        """
        return self._training.left[0]

    @property
    def episodes_left(self) -> int | None:
        """The same as `steps_left`, for the limit on the episodes."""
        return self._training.left[1]

    @classmethod
    def _made_for(cls, env_or_id: EnvOrId, features: Any, settings: dict[str, Any]) -> Self:
        check_settings(cls, settings)
        with EnvSession(env_or_id) as session:
            actions = cls._actions_for(session, settings)
            if callable(features) and not isinstance(features, Features | type):
                features = function_features_for_env(features, session, settings.get("seed"))
            source, layout = cls._input_for(session, features, settings), session.layout
        build: Any = cls
        count = [actions.pop("n_actions")] if actions else []
        learner: Self = build(source, *count, **actions | settings)
        learner.env_id, learner.obs_layout = session.id, layout
        return learner

    @classmethod
    def _actions_for(cls, session: EnvSession, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the constructor's arguments for an environment's actions."""
        return {}

    @classmethod
    def _input_for(
        cls, session: EnvSession, features: Features | None, settings: dict[str, Any]
    ) -> Any:
        """Return the constructor's first argument. An override may also add to `settings`."""
        if features is not None:
            return features
        seed, columns = read_seed(settings.get("seed")), cls._uses_actions and session.n_actions
        return features_for_env(session, seed, cls._compact_features or cls._solves, columns or 1)

    @property
    def _copies(self) -> int:
        """The number of environments that `learn` makes from an id or a function."""
        return 1

    def _session_for(self, env_or_id: EnvOrId, callback: object) -> EnvSession:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function or None, got {type(callback).__name__}")
        self._check_has_code()
        session = self._training.session_for(env_or_id, self._copies)
        session.admit(self)
        return session

    def _run(
        self,
        session: EnvSession,
        limits: Limits,
        callback: Callback | None,
        progress: bool | None,
        log: Location | None,
        checkpoint: Location | None,
        *,
        policy: Any = None,
        scorer: Watcher | None = None,
    ) -> History:
        watchers = [] if scorer is None else [scorer]
        checkpoints = None if checkpoint is None else Checkpoints(checkpoint, self)
        if log is not None:
            watchers.append(TensorBoardLog(log, self, checkpoints))
        if checkpoints is not None:
            watchers.append(checkpoints)
        self._enter(session)
        return Run(self, session, policy, limits, callback, watchers).finish(progress)

    def _enter(self, session: EnvSession) -> None:
        self.env_id, self.obs_layout = session.id, session.layout_with(self)

    def _catch_up(self) -> None:
        self._training.catch_up(self)

    def _state(self, data: bool | None = True) -> State:
        data = self._training.is_checkpoint or data  # A run needs all its rows to carry on exactly.
        # The core's state comes last, as a save may keep the core busy from then on.
        training = self._training.state(self, with_rows=data is True)
        return {**super()._state(data), "training": training, "env_id": self.env_id}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._training = Training.restored(state["training"], self, self._copies)
        self.env_id = state["env_id"]
