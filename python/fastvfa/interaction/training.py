"""An agent's run in one environment, which carries on across calls to `learn`."""

import time
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers
from fastvfa.envs.registry import has_native_twin
from fastvfa.interaction.history import History
from fastvfa.interaction.python_actors import OverriddenSteps
from fastvfa.interaction.stage import EnvOrId, Stage
from fastvfa.interaction.vector_learning import VectorRun
from fastvfa.progress import progress_bar
from fastvfa.saving import State

Callback: TypeAlias = Callable[[History], object]

# A callback also runs this often, so that it can stop an episode that never ends.
CALLBACK_STEPS = 10_000


class Training:
    """The loop's place in its episode, and the environment that the episode is in."""

    def __init__(self) -> None:
        self._loop = _core.Loop()
        self._stage: Stage | None = None
        self._seed: int | None = None  # for a first reset that is still to come
        self._vector: VectorRun | None = None
        self._left_at: State = {}  # the state that a native environment was left in
        self._overridden = False  # whether the open episode runs through a subclass's methods

    def stage_for(self, env: EnvOrId) -> Stage:
        """The stage of the open episode if `env` is its environment, or else a new one."""
        held = self._stage
        return held if held and held.stands_for(env) else Stage(env)

    def run(
        self,
        agent: _core.Learner,
        stage: Stage,
        steps: int,
        overridden: bool,
        callback: Callback | None,
        progress: bool | None,
    ) -> History:
        history = History()
        started = time.perf_counter()
        with progress_bar(steps, "step", progress) as bar:
            while (remaining := steps - history.total_steps) > 0:
                before = agent.steps
                budget = min(remaining, CALLBACK_STEPS - before % CALLBACK_STEPS)
                done, returns, lengths, ends = self._advance(
                    agent,
                    stage,
                    budget if callback else remaining,
                    callback is not None,
                    overridden,
                )
                history._extend(returns, lengths, before + ends)
                history.total_steps += done
                history.seconds = time.perf_counter() - started
                if bar is not None and bar.update(done) and len(history):
                    bar.set_postfix_str(f"return {history.returns[-100:].mean():.4g}")
                if callback and (len(returns) or done == CALLBACK_STEPS - before % CALLBACK_STEPS):
                    verdict = callback(history)
                    if isinstance(verdict, bool | np.bool_) and verdict:
                        break
        return history

    def _advance(
        self, agent: _core.Learner, stage: Stage, steps: int, one_episode: bool, overridden: bool
    ) -> tuple[int, Floats, Integers, Integers]:
        methods = OverriddenSteps(agent) if overridden else None
        broken = overridden != self._overridden or (self._vector and self._vector.failed)
        if broken or not self._continues_in(stage):
            self._overridden = overridden
            left, self._vector = self._vector, None
            if left:
                left.close(agent)
            self._loop, self._seed = _core.Loop(), agent._draw_seed()
            stage.take(self._seed)
        if self._stage is not stage and self._stage:
            self._stage.close()
        self._stage = stage
        seed, self._seed = self._seed, None
        if stage.is_vector:
            self._vector = self._vector or VectorRun(stage, seed, methods)
            return self._vector.advance(agent, steps, one_episode)
        try:
            runner = stage.env if methods else stage.runner
            return self._loop.learn(runner, agent, seed, steps, one_episode, methods)
        finally:
            self._left_at = stage.native._get_state() if stage.native else {}

    def _continues_in(self, stage: Stage) -> bool:
        if stage.native is None:
            return stage is self._stage and stage.is_latest()
        if stage is self._stage and isinstance(stage.source, str):
            return True
        # The user's own object may have been stepped since, or be the one that a saved agent left.
        now = stage.native._get_state()
        return now.keys() == self._left_at.keys() and all(
            np.array_equal(now[name], self._left_at[name]) for name in now
        )

    def state(self) -> State:
        source = self._stage.source if self._stage and self._stage.native else None
        native_id = source if isinstance(source, str) else None
        return {
            "loop": self._loop._get_state(),
            "id": native_id,
            "env": self._left_at,
            "overridden": self._overridden,
        }

    @classmethod
    def restored(cls, state: State) -> Self:
        training = cls()
        training._loop._set_state(state["loop"])
        training._overridden = bool(state["overridden"])
        training._left_at = dict(state["env"])
        # Only our own ids: Gymnasium imports whatever module an id names.
        if has_native_twin(state["id"]):
            training._stage = Stage(state["id"])
            if training._stage.native:
                training._stage.native._set_state(state["env"])
        return training
