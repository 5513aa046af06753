"""An agent's run in one environment, which carries on across calls to `learn`."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from fastvfa import _core
from fastvfa.envs.registry import has_native_twin
from fastvfa.interaction.endings import innermost, time_limit
from fastvfa.interaction.history import History
from fastvfa.interaction.misfits import blaming_the_space
from fastvfa.interaction.python_actors import learning_actor
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.progress import progress_bar
from fastvfa.saving import State

type Callback = Callable[[History], object]

# A callback also runs this often, so that it can stop an episode that never ends.
CALLBACK_STEPS = 10_000

#: Called whenever the loop pauses, which it does several times a second. It may raise.
on_pause: ContextVar[Callable[[], None]] = ContextVar("on_pause", default=lambda: None)


class Training:
    """The loop's place in its episode, and the environment that the episode is in."""

    def __init__(self) -> None:
        self._loop = _core.Loop()
        self._session: EnvSession | None = None
        self._envs: object = None  # what the loop steps
        self._last_choices: dict[int, Any] = {}  # of a subclass, in each of several environments
        self._left_at: State = {}  # the state that a native environment was left in
        self._overridden = False  # whether the open episode runs through a subclass's methods
        self._running = threading.RLock()  # A callback may call `learn` on its own thread.
        self._has_ended = False  # whether any episode has ended in the session

    def session_for(self, env: EnvOrId, copies: int) -> EnvSession:
        """The session of the open episode if `env` is its environment, or else a new one."""
        held = self._session
        return held if held and held.stands_for(env) else EnvSession(env, copies)

    def run(
        self,
        agent: _core.Learner,
        session: EnvSession,
        steps: int,
        overridden: bool,
        callback: Callback | None,
        progress: bool | None,
    ) -> History:
        """Learn for `steps`. With `overridden`, the loop calls the agent's methods in Python."""
        history, started = History(), time.perf_counter()
        with self._one_thread(), progress_bar(steps, "step", progress) as bar:
            try:
                while (remaining := steps - history.total_steps) > 0:
                    on_pause.get()()
                    self._prepare(agent, session, overridden)
                    before = agent.steps + self._loop.waiting
                    until_callback = CALLBACK_STEPS - before % CALLBACK_STEPS
                    budget = (min(remaining, until_callback), 1) if callback else (remaining,)
                    reward = history._reward_sum(budget[0])
                    done = self._advance(agent, session, _core.Budget(*budget), reward)
                    history._add(done, before)
                    self._has_ended |= len(done["returns"]) > 0
                    history.seconds = time.perf_counter() - started
                    if bar is not None and bar.update(done["steps"]) and history.total_steps:
                        bar.set_postfix_str(_recent_score(history))
                    if callback and (len(done["returns"]) or done["steps"] == until_callback):
                        self._loop.catch_up(agent)
                        verdict = callback(history)
                        if isinstance(verdict, bool | np.bool_) and verdict:
                            break
            finally:
                self._loop.catch_up(agent)
        return history

    def ended_an_episode_in(self, session: EnvSession) -> bool:
        """Whether it last ran in this class of environment, and ended an episode with no limit."""
        own = self._session
        if own is None or not self._has_ended or time_limit(own):
            return False
        return type(innermost(own)) is type(innermost(session))

    @contextmanager
    def _one_thread(self) -> Iterator[None]:
        """Turn away a second thread, which would swap the environment under the first."""
        if not self._running.acquire(blocking=False):
            raise RuntimeError("this agent is busy in another thread's call to learn")
        try:
            yield
        finally:
            self._running.release()

    def _prepare(self, agent: _core.Learner, session: EnvSession, overridden: bool) -> None:
        """Carry on the open episodes if they are in this environment, or else abandon them."""
        seed = None
        if overridden != self._overridden or not self._continues_in(session):
            left, self._loop, self._envs = self._loop, _core.Loop(), None
            left.catch_up(agent, close=True)
            self._overridden, seed = overridden, agent._draw_seed()
            session.start(seed)
        if self._session is not session and self._session:
            self._session.close()
            self._has_ended = False
        if self._session is not session or self._envs is None:
            self._session, self._envs = session, session.for_loop(seed, overridden)
            self._last_choices = {}

    def _advance(
        self,
        agent: _core.Learner,
        session: EnvSession,
        budget: _core.Budget,
        reward: _core.RewardSum,
    ) -> dict[str, Any]:
        try:
            actor = learning_actor(agent, self._last_choices) if self._overridden else None
            with blaming_the_space(session.observation_space):
                return self._loop.learn(self._envs, agent, actor, budget, reward)
        finally:
            self._left_at = session.position()

    def _continues_in(self, session: EnvSession) -> bool:
        if session.native is None or session.is_vector:
            is_same = session is self._session and session.is_latest()
            return is_same and session.position() == self._left_at
        if session is self._session and session.source is not session.env:
            return True
        # The user's own object may have been stepped since, or be the one that a saved agent left.
        now = session.position()
        return now.keys() == self._left_at.keys() and all(
            np.array_equal(now[name], self._left_at[name]) for name in now
        )

    def state(self, agent: _core.Learner) -> State:
        """Return the open episode, or those in the native copies that it made from an id."""
        session = self._session
        native_id = session.source if session and session.native else None
        state = {
            "loop": self._loop._get_state(),
            "id": native_id if isinstance(native_id, str) else None,
            "env": {} if session and session.is_vector else self._left_at,
            "overridden": self._overridden,
        }
        has_copies = state["id"] and self._loop.has_streams and not self._overridden
        if session and session.native and has_copies:
            state["env"] = session.native._get_state()
            state["streams"] = self._loop.get_streams(agent, session.size)
        return state

    @classmethod
    def restored(cls, state: State, agent: _core.Learner, copies: int) -> Self:
        training = cls()
        training._loop._set_state(state["loop"])
        training._overridden = bool(state["overridden"])
        training._left_at = dict(state["env"])
        # Only our own ids: Gymnasium imports whatever module an id names.
        if not has_native_twin(state["id"]) or (copies > 1) != ("streams" in state):
            return training
        session = training._session = EnvSession(state["id"], copies)
        if session.native:
            session.native._set_state(state["env"])
        if copies > 1:
            training._loop.set_streams(agent, copies, state["streams"])
            session.start(None)
            training._left_at = session.position()
        return training


def _recent_score(history: History) -> str:
    if len(history):
        return f"return {history.returns[-100:].mean():.4g}"
    return f"reward per step {history._recent_rate():.4g}"
