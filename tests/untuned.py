"""Control problems with known answers, which the default settings have to get right."""

import gymnasium
import numpy as np
from scipy.stats import binom

import fastvfa as fv


def access_control():
    """Sutton and Barto (2018), example 10.2. A state is the free servers and the priority.

    The best reward per step is 2.7476.
    """
    chances, rewards = np.zeros((11, 4, 2, 11, 4)), np.zeros((11, 4, 2))
    for free, accept in np.ndindex(11, 2):
        left = free - (accept and free > 0)
        freed = binom.pmf(np.arange(11 - left), 10 - left, 0.06)
        chances[free, :, accept, left:] = freed[:, None] / 4
        rewards[free, :, accept] = (free - left) * np.array([1, 2, 4, 8])
    return chances.reshape(44, 2, 44), rewards.reshape(44, 2)


def river_swim(size=6):
    """A small reward at the near bank hides a large one upstream, which pays 0.4286 a step."""
    chances, rewards = np.zeros((size, 2, size)), np.zeros((size, 2))
    chances[np.arange(size), 0, np.maximum(np.arange(size) - 1, 0)] = 1
    chances[:, 1] = 0.05 * np.eye(size, k=-1) + 0.6 * np.eye(size) + 0.35 * np.eye(size, k=1)
    chances[0, 1, :2] = chances[-1, 1, -2:] = 0.4, 0.6
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return chances, rewards


def deep_sea(size, seed, slip=0.0):
    """Only `size` costly steps to the right reach the treasure. The last state is terminal.

    Which action goes right varies by cell, and it fails to with probability `slip`. The result
    ends with those actions, along the way to the treasure.
    """
    right, last = np.random.default_rng(seed).integers(2, size=(size, size)), size * size
    chances, rewards = np.zeros((last + 1, 2, last + 1)), np.zeros((last + 1, 2))
    chances[last, :, last] = 1
    for row, column, action in np.ndindex(size, size, 2):
        goes_right = int(action == right[row, column])
        for chance, move in (1 - slip, 2 * goes_right - 1), (slip, goes_right - 1):
            to = (row + 1) * size + np.clip(column + move, 0, size - 1)
            chances[row * size + column, action, min(to, last)] += chance
        rewards[row * size + column, action] = goes_right * ((column == size - 1) - 0.01 / size)
    return chances, rewards, right.diagonal()


def native(chances, rewards, noise=0.0, terminal=()):
    """The task as a native environment. Each reward is `noise` higher or lower, at random."""
    table = gymnasium.Env()
    table.observation_space, table.action_space = map(gymnasium.spaces.Discrete, rewards.shape)
    table.initial_state_distrib = np.eye(1, len(rewards))[0]
    table.P = {state: {action: [] for action in range(2)} for state in range(len(rewards))}
    for state, action, to in np.argwhere(chances).tolist():
        for error in -noise, noise:
            outcome = chances[state, action, to] / 2, to, rewards[state, action] + error
            table.P[state][action].append((*outcome, to in terminal))
    return fv.FiniteMDP.from_env(table)


def greedy_rate(task, steps, seed, *, kind=fv.Sarsa, scale=1, shift=0, noise=0, **settings):
    """The exact reward per step of the greedy policy after learning, in the task's own units."""
    chances, rewards = task
    env, states = native(chances, scale * rewards + shift, scale * noise), np.arange(len(rewards))
    agent = kind.for_env(env, seed=seed, **settings)
    agent.learn(env, steps, progress=False)
    policy = agent.act(states, greedy=True)
    return np.linalg.matrix_power(chances[states, policy], 4096)[0] @ rewards[states, policy]


def finds_treasure(size, steps, seed, *, kind=fv.Sarsa, scale=1, slip=0, noise=0, **settings):
    """Whether the greedy policy goes right all the way, after learning in a deep sea."""
    chances, rewards, right = deep_sea(size, seed, slip)
    env = native(chances, scale * rewards, scale * noise, terminal=[size * size])
    agent = kind.for_env(env, seed=seed, **settings)
    agent.learn(env, steps, progress=False)
    return np.array_equal(agent.act(np.arange(size) * (size + 1), greedy=True), right)
