"""The algorithms in plain dense NumPy, as their papers state them."""

import itertools

import numpy as np


def tile_coordinates(obs, low, high, tiles, tilings, wrap=()):
    """The grid cell of each tiling: Sutton and Barto, §9.5.4, with offsets 1, 3, 5, …"""
    unit = (np.asarray(obs) - low) / np.subtract(high, low)
    wraps = np.isin(np.arange(len(unit)), wrap)
    unit = np.where(wraps, unit % 1, np.clip(unit, 0, 1))
    shifts = np.outer(np.arange(tilings), 2 * np.arange(len(unit)) + 1) % tilings / tilings
    cells = np.floor(unit * tiles + shifts).astype(int)
    return np.where(wraps, cells % tiles, cells)


def fourier(unit, order):
    frequencies = np.array(list(itertools.product(range(order + 1), repeat=len(unit))))
    return np.cos(np.pi * frequencies @ unit)


def monomials(variables, degree):
    terms = itertools.chain.from_iterable(
        itertools.combinations_with_replacement(variables, k) for k in range(degree + 1)
    )
    return np.array([np.prod(term) for term in terms])


class TD:
    """TD(λ) on feature vectors: Sutton and Barto, §12.2; with ρ, §12.9.

    The dutch trace is that of van Hasselt, Mahmood and Sutton (2014), with no gradient correction.
    """

    def __init__(self, n, lam, trace):
        self.w, self.z, self.lam, self.trace = np.zeros(n), np.zeros(n), lam, trace
        self.previous = self.w

    def update(self, x, reward, next_value, alpha, discount, rho=1.0):
        delta = reward + discount * next_value - self.w @ x
        before = self.w
        if self.trace == "dutch":
            self.z = rho * (self.z + alpha * (1 - rho * self.z @ x) * x)
            shift = (self.w - self.previous) @ x
            self.w = self.w + delta * self.z + shift * (self.z - alpha * rho * x)
        else:
            self.z = rho * (
                np.where(x != 0, x, self.z) if self.trace == "replacing" else self.z + x
            )
            self.w = self.w + alpha * delta * self.z
        self.previous = before
        self.z = discount * self.lam * self.z
        return delta

    def cut(self):
        self.z = np.zeros_like(self.z)


def online_lambda_return(xs, rewards, alphas, gamma, lam, start):
    """Redoes the whole episode at each horizon: Sutton and Barto, §12.4. It ends in termination."""
    ends = [start]
    for horizon in range(1, len(rewards) + 1):
        values = [ends[t] @ xs[t + 1] if t + 1 < len(xs) else 0.0 for t in range(horizon)]
        targets, target = [], values[-1]
        for t in reversed(range(horizon)):
            target = rewards[t] + gamma * ((1 - lam) * values[t] + lam * target)
            targets.insert(0, target)
        w = start
        for x, target, alpha in zip(xs, targets, alphas, strict=False):
            w = w + alpha * (target - w @ x) * x
        ends.append(w)
    return ends[-1]


def state_values(transitions, rewards, policy, gamma, terminal=()):
    """Solves the Bellman equation. `rewards` and the chances in `policy` are (S, A)."""
    chain = np.einsum("sa,sat->st", policy, transitions)
    chain[:, list(terminal)] = 0
    return np.linalg.solve(np.eye(len(chain)) - gamma * chain, (policy * rewards).sum(axis=1))


def optimal_values(transitions, rewards, gamma):
    q = np.zeros_like(rewards)
    for _ in range(2000):
        q = rewards + gamma * transitions @ q.max(axis=1)
    return q


def optimal_gain(transitions, rewards):
    """The best reward per step and its action values, by relative value iteration."""
    q = np.zeros_like(rewards)
    for _ in range(3000):
        change = rewards + transitions @ q.max(axis=1) - q
        q += (change - change.mean()) / 2
    assert np.ptp(change) < 1e-9
    return change.mean(), q


def lstd_equations(xs, next_xs, rewards, discounts, ends, lam, rhos=None):
    """A and b of LSTD(λ): Boyan (2002), with importance ratios as in Yu (2010)."""
    size = len(xs[0])
    a, b, z = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    rhos = np.ones(len(xs)) if rhos is None else rhos
    for x, next_x, reward, discount, end, rho in zip(
        xs, next_xs, rewards, discounts, ends, rhos, strict=True
    ):
        z = rho * (z + x)
        a += np.outer(z, x - discount * next_x)
        b += z * reward
        z = z * discount * lam * (not end)
    return a, b
