"""Logs of simple rules on Gymnasium's tasks, where a policy's value is found by playing it."""

from functools import cached_property
from types import MappingProxyType

import gymnasium as gym
import numpy as np

import fastvfa as fv
from logged_problems import pick


def balance(obs):
    return (obs[:, 2] + 0.3 * obs[:, 3] > 0).astype(int)


def land(obs):
    x, y, x_speed, y_speed, angle, spin = obs[:, :6].T
    is_down = obs[:, 6:].any(axis=1)
    turn = ~is_down * ((np.clip(x / 2 + x_speed, -0.4, 0.4) - angle) / 2 - spin)
    lift = (~is_down * (0.55 * abs(x) - y) - y_speed) / 2
    return np.select([lift > np.maximum(abs(turn), 0.05), turn < -0.05, turn > 0.05], [2, 3, 1])


def swing(obs):
    return np.where(obs[:, 5] > 0, 2, 0)


def pump(obs):
    return np.where(obs[:, 1] > 0, 2, 0)


class Simulated:
    """A rule that takes a random action with probability `epsilon`. `best` is the rule alone."""

    gamma, steps, horizon = 0.99, 20_000, 500
    _no_limit = MappingProxyType({"max_episode_steps": 10_000})

    def __init__(self, env_id, rule, epsilon, episodes):
        self.env_id, self.rule, self.epsilon, self.episodes = env_id, rule, epsilon, episodes
        self.n_actions = gym.make(env_id).action_space.n

    def transitions(self, seed):
        rng = np.random.default_rng(seed)

        def act(obs):
            is_random = rng.random() < self.epsilon
            return int(rng.integers(self.n_actions) if is_random else self.rule(np.array([obs]))[0])

        return fv.collect(self.env_id, steps=self.steps, policy=act, seed=1000 + seed)

    def value(self, policy, times=1):
        """Return the mean discounted return. What follows the horizon is under 1% of it."""
        envs, rng = (
            gym.make_vec(self.env_id, times * self.episodes, **self._no_limit),
            np.random.default_rng(0),
        )
        obs, _ = envs.reset(seed=0)
        returns, is_going = np.zeros(len(obs)), np.ones(len(obs), bool)
        for t in range(self.horizon):
            actions = np.minimum(pick(policy(obs), rng), self.n_actions - 1)
            obs, rewards, terminated, _, _ = envs.step(actions)
            returns += is_going * rewards * self.gamma**t
            is_going &= ~terminated
            if not is_going.any():
                break
        # The last reward stands in for the rest, as it would in a task that pays for each step.
        return float(
            np.mean(returns + is_going * rewards * self.gamma ** (t + 1) / (1 - self.gamma))
        )

    def _of_rule(self, epsilon):
        choices = epsilon / self.n_actions + (1 - epsilon) * np.eye(self.n_actions)
        return self.value(lambda obs: choices[self.rule(obs)], times=5)

    @cached_property
    def logged(self):
        return self._of_rule(self.epsilon)

    @cached_property
    def best(self):
        return self._of_rule(0)

    @property
    def tolerance(self):
        return max(0.02 * (self.best - self.logged), 0.01 * abs(self.logged))
