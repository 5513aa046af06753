"""A learner's place in its environment, which carries on across calls to `learn`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from fastvfa import _core
from fastvfa._arguments import at_least
from fastvfa.actions import PassedActions
from fastvfa.envs.registry import has_native_twin
from fastvfa.envs.vector import read_num_envs
from fastvfa.interaction.endings import innermost, time_limit
from fastvfa.interaction.misfits import blaming_the_space
from fastvfa.interaction.python_actors import Draws, acts_in_python, learning_actor, playing_actor
from fastvfa.interaction.rollouts import is_agent
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.saving import State

#: Called whenever the loop pauses, which it does several times a second. It may raise.
on_pause: ContextVar[Callable[[], None]] = ContextVar("on_pause", default=lambda: None)


class Training:
    """The loop's place in its episode, and the environment that the episode is in."""

    def __init__(self) -> None:
        #: The steps and episodes that the last call to `learn` has yet to take. None is no limit.
        self.left: tuple[int | None, int | None] = 0, 0
        #: Whether `state` is for a checkpoint, which holds every row and any native environment.
        self.is_checkpoint = False
        self._loop = _core.Loop()
        self._session: EnvSession | None = None
        self._envs: object = None  # what the loop steps
        self._form: tuple[bool, object] = False, None  # whether that is in Python, and its grid
        self._draws: Draws | None = None  # of the policy that a predictor follows
        self._last_choices: dict[int, Any] = {}  # of a subclass, in each of several environments
        self._left_at: State = {}  # the state that a native environment was left in
        self._loaded: State | None = None  # a checkpoint's environment, until the next run
        self._overridden = False  # whether the open episode runs through a subclass's methods
        self._monitor: _core.Monitor | None = None  # while transitions may wait to be learned
        self._running = threading.RLock()  # A callback may call `learn` on its own thread.
        self._has_ended = False  # whether any episode has ended in the session

    def session_for(self, env: EnvOrId, copies: int) -> EnvSession:
        """The session of the open episode if `env` is its environment, or else a new one."""
        held = self._session
        return held if held and held.stands_for(env) else EnvSession(env, copies)

    def ended_an_episode_in(self, session: EnvSession) -> bool:
        """Whether it last ran in this class of environment, and ended an episode with no limit."""
        own = self._session
        if own is None or not self._has_ended or time_limit(own):
            return False
        return type(innermost(own)) is type(innermost(session))

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        """Turn away a second thread, which would swap the environment under the first."""
        if not self._running.acquire(blocking=False):
            raise RuntimeError("this learner is busy in another thread's call to learn")
        try:
            yield
        finally:
            self._running.release()

    def prepare(self, learner: Any, session: EnvSession, policy: Any) -> None:
        """Carry on the open episodes if they are in this environment, or else abandon them."""
        overridden = bool(learner._overrides())
        is_passed = isinstance(session.grid, PassedActions)
        form = overridden or is_passed or acts_in_python(policy), session.grid
        # A file does not hold the next action, unless that is one of the core's numbers.
        is_alike = not is_passed if self._envs is None else form == self._form
        seed = None
        if not (is_alike and overridden == self._overridden and self._continues_in(session)):
            left, self._loop, self._envs = self._loop, _core.Loop(), None
            left.catch_up(learner, _core.Monitor(), close=True)
            self._overridden, seed = overridden, self._next_seed(learner)
            session.start(seed)
        if self._session is not session and self._session:
            self._session.close()
            self._has_ended = False
        if self._session is not session or self._envs is None:
            self._session, self._envs = session, session.for_loop(seed, in_python=form[0])
            self._form, self._last_choices, self._loaded = form, {}, None

    def advance(
        self, learner: Any, policy: Any, budget: _core.Budget, monitor: _core.Monitor
    ) -> dict[str, Any]:
        """Run the loop until it pauses. A predictor follows `policy`."""
        session, self._monitor = self._session, None
        assert session is not None
        actor = learning_actor(learner, self._last_choices) if self._overridden else None
        arguments = self._envs, learner, actor, budget, monitor
        try:
            with blaming_the_space(session.observation_space):
                if self._draws is None:
                    done = self._loop.learn(*arguments)
                else:
                    done = self._observe(arguments, session, policy, self._draws)
        finally:
            self._left_at, self._monitor = session.position(), monitor
        self._has_ended |= len(done["returns"]) > 0
        return done

    def catch_up(self, learner: _core.Learner) -> None:
        """Learn any transitions that wait while the loop is paused in several environments."""
        if self._monitor is not None:
            monitor, self._monitor = self._monitor, None
            self._loop.catch_up(learner, monitor)

    @property
    def has_several(self) -> bool:
        return self._loop.has_streams

    def _observe(
        self,
        arguments: tuple[Any, Any, Any, Any, Any],
        session: EnvSession,
        policy: Any,
        draws: Draws,
    ) -> dict[str, Any]:
        agent = policy if is_agent(policy) else None
        with playing_actor(draws.or_random(policy, session), False, draws) as actor:
            done = self._loop.observe(*arguments, agent, actor, draws.words, session.branches)
        if actor is None:
            draws.words = done["generator"]
        return done

    def _next_seed(self, learner: Any) -> int:
        if learner._uses_actions:
            return int(learner._draw_seed())
        # So a new predictor sees the transitions that `collect` gives for the same seed.
        is_first = self._draws is None and learner.seed is not None
        seed: int = learner.seed if is_first else learner._draw_seed()
        self._draws = Draws(seed)
        return seed

    def _continues_in(self, session: EnvSession) -> bool:
        if self._loaded and session is not self._session and session.take_over(self._loaded):
            return True
        if session.native is None or session.is_vector:
            is_same = session is self._session and session.is_latest()
            return is_same and session.position() == self._left_at
        if session is self._session and session.source is not session.env:
            return True
        # The user's own object may have been stepped since, or be the one that a saved agent left.
        now = session.position()
        return now.keys() == self._left_at.keys() and all(
            now[name].tobytes() == self._left_at[name].tobytes() for name in now
        )

    def state(self, learner: Any, with_rows: bool) -> State:
        """Return the open episode, or those in native copies from an id or for a checkpoint."""
        # The episodes of several environments may point into the rows that the learner stores.
        session, held = self._session, self._loaded if with_rows else None
        native_id = session.source if session and session.native else None
        native_id = native_id if isinstance(native_id, str) else None
        is_vector = bool(session and session.is_vector)
        # The Python interface of a vector keeps part of the last step to itself.
        is_whole = session and session.native and not (is_vector and self._form[0])
        if session and is_whole and not held and (self.is_checkpoint or (native_id and is_vector)):
            held = session.snapshot(learner, with_digest=self.is_checkpoint)
        state = {
            "loop": self._loop._get_state(),
            "id": native_id,
            "env": {} if is_vector else self._left_at,
            "overridden": self._overridden,
            "left": list(self.left),
            "draws": self._draws and self._draws.state(),
            "held": held if held and (held["size"] > 1) == self._loop.has_streams else None,
        }
        if held and state["held"] and held["size"] > 1:
            state["streams"] = self._loop.get_streams(learner, held["size"], held["n_actions"])
        return state

    @classmethod
    def restored(cls, state: State | None, learner: Any, copies: int) -> Self:
        training = cls()
        if state is None:
            return training
        training._loop._set_state(state["loop"])
        training._overridden = bool(state["overridden"])
        training._left_at = {name: numbers[:] for name, numbers in state["env"].items()}
        steps, episodes = (None if n is None else at_least(n, 0, "left") for n in state["left"])
        training.left = steps, episodes
        if state["draws"] and not learner._uses_actions:
            training._draws = Draws.restored(state["draws"])
        elif not learner._uses_actions:
            return cls()  # It has never run.

        held, size = state["held"], 1
        if held is not None:
            size = read_num_envs(held["size"], "size")
            if learner._uses_actions and held["n_actions"] != learner.n_actions:
                raise ValueError("its environment does not have the agent's actions")
            training._loaded = held if held["digest"] else None
        if size > 1:
            training._loop.set_streams(learner, size, held["n_actions"], state["streams"])
            training._monitor = _core.Monitor()
        # Only our own ids: Gymnasium imports whatever module an id names.
        if has_native_twin(state["id"]) and size == copies:
            session = training._session = EnvSession(state["id"], copies)
            if session.native:
                session.native._set_state(held["env"] if size > 1 else state["env"])
            if size > 1:
                session.start(None)
                training._left_at = session.position()
        return training
