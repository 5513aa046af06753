"""Learning in a vector environment, with an episode and a trace for each of its environments."""

import time
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers
from fastvfa.interaction.stage import Stage
from fastvfa.interaction.vector_env import Pool, Tick

# As often as the native loop comes back, for progress.
PAUSE_SECONDS = 0.05


class VectorRun:
    def __init__(self, stage: Stage, seed: int | None, overridden: Any) -> None:
        self._overridden, self._last_choices = overridden, dict[int, Any]()
        self._pool, self._seed = Pool(stage), seed
        self._episodes = _core.Episodes(self._pool.size)
        self._actions = np.full(self._pool.size, stage.action_start)
        self._returns, self._lengths = np.zeros(self._pool.size), np.zeros(self._pool.size, int)
        self._tick: Tick | None = None

        # A budget can run out partway through a tick. These have a step that is not yet learned.
        self._waiting = np.empty(0, int)

        #: An exception leaves the environments and the episodes out of step.
        self.failed = False

    def advance(
        self, agent: _core.Learner, steps: int, one_episode: bool
    ) -> tuple[int, Floats, Integers, Integers]:
        """As `Loop.learn`: the steps taken, and each episode's return, length and end."""
        self.failed = True
        episodes: list[tuple[float, ...]] = []
        done, until = 0, time.perf_counter() + PAUSE_SECONDS
        while (
            done < steps
            and not (one_episode and episodes)
            and (not done or time.perf_counter() < until)
        ):
            tick = self._tick if self._tick and len(self._waiting) else self._next_tick(agent)
            envs, self._waiting = self._waiting[: steps - done], self._waiting[steps - done :]
            ended = tick.ended[envs]
            if one_episode and ended.any():
                count = ended.argmax() + 1
                envs, self._waiting, ended = (
                    envs[:count],
                    np.r_[envs[count:], self._waiting],
                    ended[:count],
                )
            outcome = tick.next_obs, tick.reward, tick.terminated, tick.truncated, tick.next_masks
            if self._overridden:
                for env in envs:
                    flags = bool(tick.terminated[env]), bool(tick.truncated[env])
                    given = tick.next_obs[env], float(tick.reward[env]), *flags
                    self._call(agent, env, self._overridden.step, given, tick.next_masks)
            else:
                self._actions[envs] = self._episodes.step(agent, envs, *outcome)
            self._returns[envs] += tick.reward[envs]
            self._lengths[envs] += 1
            for place in np.flatnonzero(ended):
                env = envs[place]
                episodes.append((self._returns[env], self._lengths[env], done + int(place) + 1))
                self._returns[env] = self._lengths[env] = 0
            done += len(envs)
        self.failed = False
        returns, lengths, ends = np.reshape(episodes, (-1, 3)).T
        return done, returns, lengths.astype(int), ends.astype(int)

    def close(self, agent: _core.Learner) -> None:
        self._episodes.close(agent)

    def _call(self, agent: Any, env: int, method: Any, given: tuple[Any, ...], masks: Any) -> None:
        self._episodes.resume(agent, env)
        agent._last_choice = self._last_choices.get(env)
        action = method(*given, None if masks is None else masks[env])
        self._last_choices[env] = agent._last_choice
        self._episodes.pause(agent, env)
        if action is not None:
            self._actions[env] = action

    def _next_tick(self, agent: _core.Learner) -> Tick:
        tick = self._tick or self._pool.reset(self._seed)
        began = np.flatnonzero(tick.began)
        if self._overridden:
            for env in began.tolist():
                self._call(agent, env, self._overridden.begin, (tick.obs[env],), tick.masks)
        elif len(began):
            self._actions[began] = self._episodes.begin(agent, began, tick.obs, tick.masks)
        self._tick = self._pool.step(self._actions)
        self._waiting = np.flatnonzero(self._tick.stepped)
        return self._tick
