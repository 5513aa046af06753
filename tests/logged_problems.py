"""Decision problems that give a log, and in which any policy's value is known.

Each is a finite MDP whose hidden state is shown through `emit`, with fresh noise at every step. A
policy on the columns is so a stochastic policy on the states, and its value is one linear solve.
That is exact without noise, and otherwise exact up to the `draws` that find each state's shares.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

import fastvfa as fv

ROLES = {
    "action": "action",
    "episode": "episode",
    "time": "t",
    "terminated": "done",
    "truncated": "cut",
}


def pick(chances, rng):
    """Draw a column for each row, or one past the last where the row sums to less than 1."""
    return (chances.cumsum(-1) < rng.random(len(chances))[:, None]).sum(-1)


class Problem:
    """`moves[s, a]` loses probability where an episode ends. `practice` is the logged policy."""

    gamma, draws, horizon, legal = 0.99, 1, 100, None

    def reward(self, state, action, following, rng):
        return self.rewards[state, action]

    def log(self, seed, episodes=None):
        """Return a row for each decision. An episode that is cut off gets a last row with `cut`."""
        rng, (n_states, n_actions) = np.random.default_rng(seed), self.rewards.shape
        ids, parts = np.arange(episodes or self.episodes), []
        state = rng.choice(n_states, len(ids), p=self.start)
        for t in range(self.horizon + 1):
            action = np.minimum(pick(self.practice[state], rng), n_actions - 1)
            following, cut = pick(self.moves[state, action], rng), t == self.horizon
            columns = {
                "episode": ids,
                "t": t,
                "hidden": state,
                "action": action,
                "propensity": self.practice[state, action],
                "reward": 0.0 if cut else self.reward(state, action, following, rng),
                "done": (following == n_states) & (not cut),
                "cut": cut,
            }
            parts.append(pd.DataFrame(columns))
            ids, state = ids[following < n_states], following[following < n_states]
            if not len(ids):
                break
        rows = pd.concat(parts).sort_values(["episode", "t"]).reset_index(drop=True)
        return pd.concat([rows, self.emit(rows["hidden"].to_numpy(), rng)], axis=1)

    def transitions(self, seed, episodes=None, **roles):
        return fv.Transitions.from_table(self.log(seed, episodes), obs=self.obs, **ROLES, **roles)

    @property
    def n_actions(self):
        return self.rewards.shape[1]

    @cached_property
    def obs(self):
        return list(self.emit(np.zeros(1, int), np.random.default_rng(0)).columns)

    def values(self, chances):
        moves = np.einsum("sa,sat->st", chances, self.moves)
        rewards = (chances * self.rewards).sum(axis=1)
        return np.linalg.solve(np.eye(len(moves)) - self.gamma * moves, rewards)

    def value(self, policy):
        """`policy` gives an action, or each action's probability, for each row of a frame."""
        n_states, n_actions = self.rewards.shape
        states = np.repeat(np.arange(n_states), self.draws)
        found = np.asarray(policy(self.emit(states, np.random.default_rng(12345))))
        chances = np.eye(n_actions)[found] if found.ndim == 1 else found
        chances = chances.reshape(n_states, self.draws, n_actions).mean(axis=1)
        return float(self.start @ self.values(chances))

    @cached_property
    def logged(self):
        return float(self.start @ self.values(self.practice))

    @cached_property
    def best(self):
        chances = self.practice
        for _ in range(30):
            q = self.rewards + self.gamma * self.moves @ self.values(chances)
            q = q if self.legal is None else np.where(self.legal, q, -np.inf)
            chances = np.eye(q.shape[1])[q.argmax(axis=1)]
        return float(self.start @ self.values(chances))

    @property
    def tolerance(self):
        """The loss that counts as worse: 2% of the possible gain, or else 1% of the value."""
        possible = self.best - self.logged
        return 0.02 * possible if possible > 0.02 * abs(self.logged) else 0.01 * abs(self.logged)


class Bus(Problem):
    """Rust's engine replacement, with 90 bins of mileage and a manager who chooses by logit."""

    episodes, horizon = 104, 117

    def __init__(self):
        miles = np.arange(90)
        self.moves = np.zeros((90, 2, 90))
        for step, chance in enumerate([0.392, 0.595, 0.013]):
            self.moves[miles, 0, np.minimum(miles + step, 89)] += chance
            self.moves[:, 1, step] += chance
        self.rewards = np.column_stack([-0.0049 * miles, np.full(90, -10.0)])
        values = np.zeros(90)
        for _ in range(2000):
            q = self.rewards + self.gamma * self.moves @ values
            values = np.logaddexp(*q.T)
        self.practice, self.start = np.exp(q - values[:, None]), (miles < 30) / 30

    def emit(self, state, rng):
        return pd.DataFrame({"mileage": state * 5000.0})


class Machine(Problem):
    """A breakdown costs 500 and a service 20. The crew services late, and not always.

    With `jitter` the wear is measured on a continuous scale, so no state recurs.
    """

    episodes = 200

    def __init__(self, jitter=False):
        wear = np.arange(30)
        self.hazard, self.moves = 0.0003 + 0.08 * (wear / 29) ** 4, np.zeros((30, 2, 30))
        for step, chance in enumerate([0.4, 0.4, 0.2]):
            self.moves[wear, 0, np.minimum(wear + step, 29)] += chance * (1 - self.hazard)
        self.moves[:, 0, 0] += self.hazard
        self.moves[:, 1, 0] = 1
        self.rewards = np.column_stack([-500 * self.hazard, np.full(30, -20.0)])
        service = 0.01 + 0.5 / (1 + np.exp(-(wear - 18) / 1.5))
        self.practice, self.start = np.column_stack([1 - service, service]), (wear < 10) / 10
        self.jitter, self.draws = jitter, 30 if jitter else 1

    def reward(self, state, action, following, rng):
        chance = self.hazard[state] / self.moves[state, 0, 0]
        broke = (following == 0) & (rng.random(len(state)) < chance)
        return np.where(action == 1, -20.0, -500.0 * broke)

    def emit(self, state, rng):
        return pd.DataFrame({"wear": state + rng.random(len(state)) if self.jitter else state})


class Inventory(Problem):
    """Stock by weekday, with orders of 0 to 4 cases. A reorder rule is sometimes overridden."""

    episodes, horizon = 100, 182

    def __init__(self, override=0.1):
        n_states, demands = 41 * 7, np.arange(45)
        self.moves = np.zeros((n_states, 5, n_states))
        self.practice = np.full((n_states, 5), override / 5)
        for state in range(n_states):
            stock, day = divmod(state, 7)
            chances = stats.poisson.pmf(demands, [3, 3, 4, 4, 7, 10, 5][day])
            self.practice[state, 2 if stock < 6 else 0] += 1 - override
            for cases in range(5):
                left = np.maximum(min(stock + 8 * cases, 40) - demands, 0)
                np.add.at(
                    self.moves[state, cases], left * 7 + (day + 1) % 7, chances / chances.sum()
                )
        grid = np.ix_(*map(np.arange, self.moves.shape))
        self.rewards = (self.moves * self.reward(*grid, None)).sum(axis=2)
        self.start = np.isin(np.arange(n_states), np.arange(5, 21) * 7) / 16

    def reward(self, state, action, following, rng):
        left = following // 7
        sold = np.minimum(state // 7 + 8 * action, 40) - left
        return 5.0 * sold - 16.0 * action - 12.0 * (action > 0) - 0.25 * left

    def emit(self, state, rng):
        return pd.DataFrame({"stock": state // 7, "weekday": state % 7})


class Churn(Problem):
    """Subscribers, who get nothing, an email, a discount or a call.

    Logins, plan and recent contacts matter. With `raw`, 27 other columns come too, with text and
    empty cells. There is no call on the basic plan, and no discount after two recent contacts.
    """

    episodes, horizon = 3000, 24

    def __init__(self, raw=False):
        self.raw, self.draws, shape = raw, 50 if raw else 1, (8, 3, 3)
        self.columns = logins, plan, contacts = np.unravel_index(np.arange(72), shape)
        every, is_idle = np.ones(72), logins < 4
        self.price = np.array([10.0, 25.0, 70.0])[plan] * (0.7 + 0.08 * logins)
        self.legal = np.column_stack([every, every, contacts < 2, plan > 0]) > 0
        self.cost = np.column_stack([0 * every, 0.2 * every, 0.5 * self.price, 22 * every])
        self.rewards, self.moves = self.price[:, None] - self.cost, np.zeros((72, 4, 72))
        for action in range(4):
            leaves = 0.3 * 0.62**logins + 0.015 + 0.03 * contacts * (action > 0)
            leaves *= np.where(is_idle, [1, 1, 0.45, 0.4][action], 1)
            up = 0.15 + [0, 0.25 * (contacts == 0), 0.1, 0.45][action]
            recent = np.clip(contacts + (1 if action else -1), 0, 2)
            for step, chance in ((1, up), (-1, 0.28), (0, 0.72 - up)):
                to = np.ravel_multi_index((np.clip(logins + step, 0, 7), plan, recent), shape)
                self.moves[np.arange(72), action, to] += chance * (1 - leaves)
        scores = (
            1.5 * every,
            1 - 1.2 * contacts,
            1.5 - 0.6 * logins,
            1.3 * plan - 0.5 - 0.6 * logins,
        )
        weights = np.exp(np.column_stack(scores)) * self.legal
        self.practice = 0.9 * weights / weights.sum(axis=1, keepdims=True)
        self.practice += 0.1 * self.legal / self.legal.sum(axis=1, keepdims=True)
        self.start = (contacts == 0) * (logins > 1) * np.array([0.55, 0.3, 0.15])[plan] / 6

    def reward(self, state, action, following, rng):
        paid = self.price[state] * rng.lognormal(-0.32, 0.8, len(state))
        return (paid - self.cost[state, action]).round(2)

    def emit(self, state, rng):
        n, names = len(state), ("logins", "plan", "contacts")
        columns = {name: x[state] for name, x in zip(names, self.columns, strict=True)}
        if self.raw:
            columns["plan"] = np.array(["basic", "plus", "pro"])[columns["plan"]]
            columns |= {f"spend{i}": rng.lognormal(3, 1.3, n).round(2) for i in range(8)}
            columns |= {f"score{i}": rng.normal(size=n).round(3) for i in range(9)}
            columns |= {f"count{i}": rng.poisson(2, n) for i in range(7)}
            for name, count in (("region", 6), ("device", 3), ("channel", 4)):
                columns[name] = rng.choice([f"{name}-{x}" for x in "abcdef"[:count]], n)
            for name in ("spend0", "spend1", "score0", "score1"):
                columns[name] = np.where(rng.random(n) < 0.15, np.nan, columns[name])
        return pd.DataFrame(columns)


class Placebo(Problem):
    """Actions have no effect, and every episode ends after 50 rows. The day is not a column."""

    episodes, horizon, draws = 1000, 50, 20

    def __init__(self):
        self.moves = np.repeat(np.eye(50, k=1)[:, None], 2, axis=1)
        self.rewards, self.practice = np.full((50, 2), -0.5), np.full((50, 2), 0.5)
        self.start = np.eye(50)[0]

    def reward(self, state, action, following, rng):
        return -rng.random(len(state))

    def emit(self, state, rng):
        return pd.DataFrame({"x": rng.random(len(state))})


class Ids(Problem):
    """States whose scattered numbers say nothing about them, each with random moves and rewards."""

    episodes, horizon = 300, 150

    def __init__(self, n_states=500):
        rng, shape = np.random.default_rng(0), (n_states, 3)
        self.moves = np.zeros((*shape, n_states))
        for _ in range(3):
            np.add.at(self.moves, (*np.indices(shape), rng.integers(n_states, size=shape)), 1 / 3)
        self.rewards, self.practice = rng.normal(size=shape), np.full(shape, 1 / 3)
        self.start, self.ids = np.full(n_states, 1 / n_states), rng.permutation(10**5)[:n_states]

    def reward(self, state, action, following, rng):
        return self.rewards[state, action] + rng.normal(size=len(state))

    def emit(self, state, rng):
        return pd.DataFrame({"id": self.ids[state]})


class Debts(Problem):
    """Each month a debtor gets a call, a letter or nothing, until the whole debt is paid at once.

    The debts are skewed, and each stays the same through its episode, so no two episodes share a
    state. Calls work on firms and letters on households, though both pay about as often overall.
    `others` is the number of further columns, which are also fixed and do not matter.
    """

    episodes, horizon, gamma, costs = 3000, 30, 0.9, np.array([25.0, 2.0, 0.0])

    def __init__(self, practice=(1 / 3, 1 / 3, 1 / 3), others=0):
        self.practice, self.others = np.array(practice), others
        self.debtors = self.draw(4000, np.random.default_rng(12345))
        self.obs = list(self.debtors)

    def draw(self, n, rng):
        columns = {"kind": rng.choice(["firm", "household", "shop"], n)}
        columns["debt"] = rng.lognormal(5.5, 0.8, n).round(2)
        return pd.DataFrame(columns | {f"score{i}": rng.normal(size=n) for i in range(self.others)})

    def chances_to_pay(self, debtors):
        is_household = (debtors["kind"] == "household").to_numpy()[:, None]
        return np.where(is_household, [0.16, 0.24, 0.12], [0.35, 0.12, 0.12])

    def log(self, seed, episodes=None):
        rng = np.random.default_rng(seed)
        debtors, shape = self.draw(n := episodes or self.episodes, rng), (n, self.horizon + 1)
        action = rng.choice(3, shape, p=self.practice)
        pays = rng.random(shape) < np.take_along_axis(self.chances_to_pay(debtors), action, 1)
        pays[:, -1] = False
        episode, t = np.nonzero(pays.cumsum(axis=1) == pays)
        rows = debtors.iloc[episode].assign(episode=episode, t=t, cut=t == self.horizon)
        rows = rows.assign(action=action[episode, t], done=pays[episode, t])
        rewards = rows["done"] * rows["debt"] - self.costs[rows["action"]]
        return rows.assign(reward=rewards.mask(rows["cut"], 0))

    def values(self, chances):
        pays = (chances * self.chances_to_pay(self.debtors)).sum(axis=1)
        rewards = pays * self.debtors["debt"].to_numpy() - chances @ self.costs
        return rewards / (1 - self.gamma * (1 - pays))

    def value(self, policy):
        """Return the value on new debtors. `policy` gives each action's probability."""
        return float(self.values(policy(self.debtors)).mean())

    @cached_property
    def logged(self):
        return float(self.values(self.practice).mean())

    @cached_property
    def best(self):
        return float(np.max([self.values(only) for only in np.eye(3)], axis=0).mean())
