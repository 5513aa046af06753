"""Problems that were written after the method of `improve` and its defaults were chosen."""

import numpy as np
import pandas as pd
from scipy import stats

from logged_problems import Problem


class Seats(Problem):
    """Twelve seats to sell in fifteen days, at one of four prices. The habit is to ask 60."""

    episodes, horizon, gamma, prices = 1500, 15, 1.0, np.array([40.0, 60.0, 90.0, 130.0])

    def __init__(self):
        self.seats, self.days = np.divmod(np.arange(12 * 15), 15) + np.array([[1], [1]])
        self.moves, self.rewards = np.zeros((180, 4, 180)), np.zeros((180, 4))
        for state, (seats, days) in enumerate(zip(self.seats, self.days, strict=True)):
            demand = 2.5 * np.exp(-self.prices / (45 + 50 / days))
            for sold in range(seats + 1):
                is_all = sold == seats
                chance = (
                    stats.poisson.sf(sold - 1, demand)
                    if is_all
                    else stats.poisson.pmf(sold, demand)
                )
                self.rewards[state] += chance * sold * self.prices
                if days > 1 and not is_all:
                    self.moves[state, :, state - 15 * sold - 1] = chance
        self.practice = np.tile([0.08, 0.76, 0.08, 0.08], (180, 1))
        self.start = (self.days == 15) * (self.seats > 4) / 8

    def reward(self, state, action, following, rng):
        # At the end the state does not show the sales, so their mean stands in.
        sold = self.seats[state] - self.seats[np.minimum(following, 179)]
        last = (
            self.rewards[state, action]
            - (self.moves[state, action] * (self.seats[state, None] - self.seats)).sum(axis=1)
            * self.prices[action]
        )
        ends = np.maximum(1 - self.moves[state, action].sum(axis=1), 1e-12)
        return np.where(following < 180, sold * self.prices[action], last / ends)

    def emit(self, state, rng):
        return pd.DataFrame({"seats": self.seats[state], "days": self.days[state]})


class Queue(Problem):
    """One, two or three servers for a queue. The log is just three long runs."""

    episodes, horizon = 3, 6000

    def __init__(self):
        length, servers = np.arange(25), np.arange(1, 4)
        self.moves = np.zeros((25, 3, 25))
        for action, done in enumerate(0.19 * servers):
            for step, chance in ((1, 0.35), (-1, done), (0, 0.65 - done)):
                np.add.at(self.moves, (length, action, np.clip(length + step, 0, 24)), chance)
        self.rewards = -0.4 * length[:, None] - 1.5 * servers
        self.practice = 0.05 + 0.85 * np.eye(3)[np.digitize(length, [7, 14])]
        self.start = np.eye(25)[0]

    def reward(self, state, action, following, rng):
        return self.rewards[state, action] + rng.normal(size=len(state))

    def emit(self, state, rng):
        return pd.DataFrame({"waiting": state})


class Offers(Problem):
    """One decision for each customer. An offer draws some and puts off as many others."""

    episodes, horizon, draws = 20_000, 1, 20

    def __init__(self):
        self.age, self.tier = np.divmod(np.arange(30), 3)
        effect = np.sin(self.age / 1.5) * np.array([1, -1, 0.3])[self.tier] * 0.08
        self.rewards = (0.2 + 0.01 * self.age)[:, None] + np.outer(effect, [0, 1, -0.5])
        self.moves, self.start = np.zeros((30, 3, 30)), np.full(30, 1 / 30)
        self.practice = np.tile([0.6, 0.25, 0.15], (30, 1))

    def reward(self, state, action, following, rng):
        return 1.0 * (rng.random(len(state)) < self.rewards[state, action])

    def emit(self, state, rng):
        columns = {"age": 20 + 5 * (self.age[state] + rng.random(len(state)))}
        columns["tier"] = np.array(["gold", "new", "silver"])[self.tier[state]]
        return pd.DataFrame(columns | {f"score{i}": rng.normal(size=len(state)) for i in range(6)})


class Dosing(Problem):
    """A blood level to keep in range, seen through noise. Far too much ends the course."""

    episodes, horizon, draws, gamma = 600, 30, 30, 0.95

    def __init__(self):
        self.level, self.weight = np.divmod(np.arange(20 * 5), 5)
        self.moves = np.zeros((100, 4, 100))
        for state in range(100):
            means = 0.7 * self.level[state] + np.arange(4) * (2.6 - 0.35 * self.weight[state])
            edges = stats.norm.cdf(np.arange(0.5, 20), means[:, None], 1.2)
            self.moves[state, :, self.weight[state] :: 5] = np.diff(edges, prepend=0)
        comfort = 1 - np.square((self.level - 10) / 5)
        self.rewards = comfort[:, None] - 20 * (1 - self.moves.sum(axis=2))
        self.comfort = comfort
        scores = np.exp(-np.square(np.arange(4) - (2.2 - self.level / 7)[:, None]))
        self.practice = 0.02 + 0.92 * scores / scores.sum(axis=1, keepdims=True)
        self.start = (self.level < 4) / 20

    def reward(self, state, action, following, rng):
        return self.comfort[state] - 20 * (following == 100)

    def emit(self, state, rng):
        within = rng.random((2, len(state)))
        level, weight = self.level[state] + within[0], 50 + 10 * (self.weight[state] + within[1])
        return pd.DataFrame(
            {"level": level, "weight": weight, "pulse": rng.normal(70, 9, len(state))}
        )


class Expert(Problem):
    """A short, noisy log of a policy that is already the best but for 3% of random actions."""

    episodes, horizon, gamma = 60, 50, 0.95

    def __init__(self):
        rng = np.random.default_rng(1)
        self.moves, self.rewards = (
            rng.dirichlet(np.full(40, 0.1), (40, 3)),
            2 + rng.normal(size=(40, 3)),
        )
        best = np.eye(3)[np.zeros(40, int)]
        for _ in range(20):
            best = np.eye(3)[(self.rewards + 0.95 * self.moves @ self.values(best)).argmax(axis=1)]
        self.practice, self.start = 0.01 + 0.97 * best, np.full(40, 1 / 40)

    def reward(self, state, action, following, rng):
        return self.rewards[state, action] + 3 * rng.standard_t(4, len(state))

    def emit(self, state, rng):
        return pd.DataFrame({"case": [f"type {number}" for number in state]})
