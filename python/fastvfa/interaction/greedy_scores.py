"""Scoring an agent's greedy policy at intervals while it learns."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv

from fastvfa._arguments import at_least
from fastvfa.interaction.endings import innermost
from fastvfa.interaction.evaluation import score
from fastvfa.interaction.history import History
from fastvfa.interaction.run import Watcher
from fastvfa.interaction.session import EnvOrId, EnvSession

# Every score starts from the same states, so a change in it comes from the agent.
SEED = 0

_REMEDY = "give a separate environment as eval_env"


class GreedyScores(Watcher):
    """Plays in an environment of its own, since the run's holds the open training episode."""

    def __init__(
        self,
        agent: Any,
        training: EnvSession,
        period: object,
        episodes: object,
        env: EnvOrId | None,
    ) -> None:
        self.period = at_least(period, 1, "eval_every")
        self._episodes = at_least(episodes, 1, "eval_episodes")
        self._agent, self._training, self._env = agent, training, env
        with self._session() as session:  # so that a mistake shows before any learning
            session.admit(agent)

    def paused(self, history: History, passed_period: bool) -> None:
        if passed_period:
            with self._session() as session:
                played = score(self._agent, session, self._episodes, SEED, None)
            history._scores.append((self._agent.steps, played.mean))

    @contextmanager
    def _session(self) -> Iterator[EnvSession]:
        with _global_generators_kept():
            session = EnvSession(self._source())
            if innermost(session) is innermost(self._training):
                raise ValueError(
                    f"eval_every cannot play in the very environment that is learned in; {_REMEDY}"
                )
            with session:
                yield session

    def _source(self) -> Any:
        source: Any = self._training.source
        if self._env is not None or source is not self._training.env:
            return source if self._env is None else self._env
        # A copy of its pipes would lead to the very same processes.
        if isinstance(source.unwrapped, AsyncVectorEnv):
            raise ValueError(f"eval_every cannot copy an AsyncVectorEnv; {_REMEDY}")
        try:
            # It is copied each time, since a wrapper may hold running statistics. An environment
            # may refer to the agent, as in self-play.
            return copy.deepcopy(source, {id(self._agent): self._agent})
        except Exception as error:  # Copying runs the environment's own code.
            raise ValueError(
                f"eval_every cannot copy {self._training.name} ({error}); {_REMEDY}"
            ) from error


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Many environments draw from these, and their training episodes must not change."""
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
