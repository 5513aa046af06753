"""The Gymnasium interface of an environment that runs in C++."""

from typing import Any

import gymnasium
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, at_least, generator_words, read_only
from fastvfa.saving import Saveable, Setting, State


class NativeEnv(Saveable, gymnasium.Env[Any, Any]):
    """An environment that `learn`, `evaluate` and `collect` step without leaving C++."""

    _native: _core.NativeEnv
    max_episode_steps = Setting[int | None]()

    def __init__(
        self,
        dynamics: _core.Dynamics,
        observation_space: gymnasium.Space[Any],
        actions: int | Discrete[Any] | Box,
        max_episode_steps: int | None,
        **settings: Any,
    ) -> None:
        if max_episode_steps is not None:
            max_episode_steps = at_least(max_episode_steps, 1, "max_episode_steps")
        space = actions if isinstance(actions, Discrete | Box) else Discrete(actions)
        first_action = int(space.start) if isinstance(space, Discrete) else 0
        self._native = _core.NativeEnv(dynamics, max_episode_steps or 0, first_action)
        self._native.seed(generator_words(None))
        self._settings = {**settings, "max_episode_steps": max_episode_steps}
        self.observation_space = observation_space
        self.action_space = space

    @property
    def state(self) -> Floats:
        """The full state, as a read-only copy. Assign to it to move the environment."""
        return read_only(self._native.state)

    @state.setter
    def state(self, state: ArrayLike) -> None:
        self._native.state = state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Parameters
        ----------
        seed : int or None, default None
            A new seed for the environment's random generator. None continues its sequence.
        options : dict or None, default None
            Must be empty. To start from a state of your choice, assign to `state` afterwards.

        Returns
        -------
        obs : ndarray or int
            The first observation.
        info : dict
            Holds ``"action_mask"`` if the environment has masks, and is otherwise empty.
        """
        if options:
            raise ValueError(f"options must be empty, got {options}; assign to `state` instead")
        super().reset(seed=seed)
        if seed is not None:
            self._native.seed(generator_words(seed))
        obs, *_, info = self._present(*self._native.reset())
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take an action in the open episode.

        Parameters
        ----------
        action : int or array-like of shape (1,)
            A member of `action_space`. If that is a Box, a number beyond its bounds is clipped.

        Returns
        -------
        obs : ndarray or int
            The next observation.
        reward : float
            The reward.
        terminated : bool
            Whether a terminal state was reached.
        truncated : bool
            Whether the episode has lasted `max_episode_steps`.
        info : dict
            As for `reset`.
        """
        return self._present(*self._native.step(action))

    def _present(
        self, obs: Floats, reward: float, terminated: bool, truncated: bool, mask: Any
    ) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        space = self.observation_space
        seen = (
            int(obs[0])
            if isinstance(space, Discrete)
            else obs.astype(space.dtype).reshape(space.shape or ())
        )
        return seen, reward, terminated, truncated, {} if mask is None else {"action_mask": mask}

    def _state(self, data: bool | None = True) -> State:
        return self._native._get_state()

    def _restore(self, state: State) -> None:
        self._native._set_state(state)


def runs_in_core(env: Any, base: Any) -> bool:
    """Tell whether `env` is of this native class, and overrides neither `step` nor `reset`."""
    return isinstance(env, base) and all(
        getattr(type(env), name) is getattr(base, name) and name not in vars(env)
        for name in ("step", "reset")
    )
