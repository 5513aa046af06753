"""An environment or an id, made ready for the loop."""

import math
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, cast

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv

from fastvfa import _core
from fastvfa._arguments import generator_words
from fastvfa.actions import ActionGrid, PassedActions, same_actions
from fastvfa.data.by_name import check_column_order
from fastvfa.envs import make
from fastvfa.envs.layouts import Layout, shared_layout
from fastvfa.envs.native import NativeEnv, runs_in_core
from fastvfa.envs.registry import registration
from fastvfa.envs.spaces import space_layout
from fastvfa.envs.vector import NativeVectorEnv, is_env_function, made_by, make_vec
from fastvfa.features import OneHot
from fastvfa.interaction.gymnasium_adapters import GymnasiumEnv, GymnasiumVector
from fastvfa.saving import State
from fastvfa.saving.protocol import settings_digest

type EnvOrId = str | gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any] | Callable[[], Any]

# The session that last took each environment: any earlier one has lost its episode.
_latest: weakref.WeakValueDictionary[int, EnvSession] = weakref.WeakValueDictionary()


class EnvSession:
    """One use of an environment, single or vector.

    Given an id or a function, it makes `copies` environments itself. As a context manager, it
    closes those.
    """

    def __init__(self, source: EnvOrId, copies: int = 1) -> None:
        self._is_own = isinstance(source, str) or is_env_function(source)
        if not (self._is_own or isinstance(source, gymnasium.Env | VectorEnv)):
            raise TypeError(
                "env must be a gymnasium.Env, a VectorEnv, an id or a function that makes an "
                f"environment, got {type(source).__name__}"
            )
        self.source, self.env = source, cast(Any, source)
        if isinstance(source, str):
            self.env = make(source) if copies == 1 else make_vec(source, copies)
        elif self._is_own:
            self.env = made_by(source, gymnasium.Env | VectorEnv)
            if copies > 1 and isinstance(self.env, gymnasium.Env):
                self.env.close()
                self.env = make_vec(source, copies)
        self._registration = registration(source) if isinstance(source, str) else None
        self.is_vector = isinstance(self.env, VectorEnv)
        single = "single_" * self.is_vector
        self.observation_space: gymnasium.Space[Any] = getattr(
            self.env, f"{single}observation_space"
        )
        self.action_space: gymnasium.Space[Any] = getattr(self.env, f"{single}action_space")
        #: How the loop's actions map to the environment's, unless those are plain numbers.
        self.grid: ActionGrid | PassedActions | None = None
        #: Whether that is the grid of an agent, which offers only the agent's own levels.
        self.has_agents_grid = False
        self._admitted: dict[bool, object] = {}  # the last agent and predictor to be checked
        self.size: int = self.env.num_envs if self.is_vector else 1
        in_core = runs_in_core(self.env, NativeVectorEnv if self.is_vector else NativeEnv)
        self.native: _core.NativeEnv | None = self.env._native if in_core else None

    def act_through(self, grid: ActionGrid | PassedActions, is_agents: bool = False) -> None:
        self.grid, self.has_agents_grid = grid, is_agents
        if self.native and isinstance(grid, ActionGrid):
            self.native.use_levels(grid.listed.ravel().tolist())

    @property
    def branches(self) -> list[int]:
        """The number of the loop's actions, or of each dimension's if they are not listed."""
        return self.grid.branches if self.grid else [int(cast(Any, self.action_space).n)]

    @property
    def n_actions(self) -> int:
        return sum(self.branches)

    @property
    def action_start(self) -> int | None:
        space = self.action_space
        return int(space.start) if isinstance(space, Discrete) else None

    def stands_for(self, source: EnvOrId) -> bool:
        """Whether that is this very object, or this id with the registration that it had."""
        if isinstance(source, str):
            return source == self.source and registration(source) == self._registration
        return source is self.source

    @cached_property
    def id(self) -> str | None:
        """The id that would make this very environment, with no other wrapper or setting."""
        if isinstance(self.source, str):
            return self.source
        spec = None if self.is_vector else self.env.spec
        usual = gymnasium.registry.get(spec.id) if spec else None
        if spec is None or usual is None or spec.additional_wrappers:
            return None
        settings = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
        same = (
            repr(settings) == repr(usual.kwargs)
            and spec.entry_point == usual.entry_point
            and spec.max_episode_steps == usual.max_episode_steps
        )
        return spec.id if same else None

    @cached_property
    def layout(self) -> Layout:
        """The keys and sizes of the parts of a Tuple or Dict observation."""
        return space_layout(self.observation_space)

    def layout_with(self, agent: Any) -> Layout:
        """Return the layout that the agent has once it has learned here, or refuse its keys."""
        own: Layout = agent.obs_layout
        return own if self.layout is None else shared_layout(own, self.layout, self.name)

    @property
    def name(self) -> str:
        return self.id or type(self.env.unwrapped).__name__

    def start(self, seed: int | None) -> None:
        """Take over the environment from any other session, and seed its next episode."""
        _latest[id(self.env.unwrapped)] = self
        if self.native and seed is not None and self.is_vector:
            self.env._seed(seed)
        elif self.native and seed is not None:
            self.native.seed(generator_words(seed))

    def for_loop(self, seed: int | None, in_python: bool) -> _core.NativeEnv | GymnasiumEnv:
        """Return what the loop steps. A Python actor needs the environment's Python interface."""
        if self.native and not in_python:
            return self.native
        first = self.action_start or 0
        return (GymnasiumVector if self.is_vector else GymnasiumEnv)(
            self.env, range(first, first + self.n_actions), self.grid, seed, self.layout
        )

    def position(self) -> State:
        """Return what changes whenever a user steps a native environment."""
        if self.native and self.is_vector:
            return {"calls": self.env._calls}
        return self.native._get_state() if self.native else {}

    def snapshot(self, learner: Any, with_digest: bool) -> State:
        """Return a native environment's state, and with a digest enough to recognise its like."""
        assert self.native is not None
        return {
            "env": self.native._get_state(),
            "size": self.size,
            "n_actions": learner.n_actions if learner._uses_actions else self.n_actions,
            "digest": self._digest if with_digest else None,
        }

    def take_over(self, snapshot: State) -> bool:
        """Go to the snapshot's state, if that was of the same class with the same settings."""
        if self.native is None or snapshot["digest"] != self._digest:
            return False
        if (snapshot["size"], snapshot["n_actions"]) != (self.size, self.n_actions):
            return False
        self.native._set_state(snapshot["env"])
        self.start(None)
        return True

    @cached_property
    def _digest(self) -> str:
        return settings_digest(self.env._envs if self.is_vector else [self.env])

    def is_latest(self) -> bool:
        return _latest.get(id(self.env.unwrapped)) is self

    def admit(self, learner: Any) -> None:
        """Refuse a learner that was made for other spaces, or else take an agent's actions."""
        # A call to `learn` may be for one short episode, which costs less than these checks.
        start = learner._settings.get("action_start")
        checked = weakref.ref(learner), learner.obs_layout, learner.obs_names, start
        if self._admitted.get(learner._uses_actions) != checked:
            self._check_observations(learner)
            if learner._uses_actions:
                self._check_actions(learner)
            self._admitted[learner._uses_actions] = checked
        if learner._uses_actions and learner._grid:
            self.act_through(learner._grid, is_agents=True)

    def _check_observations(self, agent: Any) -> None:
        subject = "the agent" if agent._uses_actions else "the predictor"
        if (shape := self.observation_space.shape) is not None:
            _core.check_observation_size(agent, math.prod(shape))
        self.layout_with(agent)
        check_column_order(agent.obs_names, self.layout, subject, self.name)
        space, table = self.observation_space, agent.features
        if isinstance(space, Discrete) and isinstance(table, OneHot):
            first, last = int(space.start), int(space.start + space.n - 1)
            if first < np.min(table.start) or last >= np.min(table.start) + table.n_features:
                raise ValueError(f"{subject} has {table}, but {self.name} has the states {space}")

    def _check_actions(self, agent: Any) -> None:
        own, theirs = agent.action_space, self.action_space
        if agent._grid:
            fits = same_actions(own, theirs)
        else:
            fits = isinstance(theirs, Discrete) and agent.n_actions == theirs.n
            fits &= agent.action_start in (None, self.action_start)
        if not fits:
            remedy = "; make it by for_env, or with action_space=" * (type(own) is not type(theirs))
            raise ValueError(f"the agent acts in {own}, but {self.name} in {theirs}{remedy}")

    def close(self) -> None:
        if self._is_own:
            self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
