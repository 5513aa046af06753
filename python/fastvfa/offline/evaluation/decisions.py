"""A log as a sequence of decisions between numbered states, split into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, Integers
from fastvfa.data.transitions import Transitions

N_FOLDS = 5

# An interval needs about this many independent parts. With fewer episodes, long ones are cut into
# blocks. That is sound because the TD errors of a Markov state are uncorrelated over time.
LEAST_BLOCKS = 40
SHORTEST_BLOCK = 50

# Some of the sums are in single precision.
LARGEST_REWARD = 1e20

SMALLEST_CHANCE = 1e-6


@dataclass(frozen=True)
class Decisions:
    """The transitions of a log. Each array has a row for each, in time order."""

    state: Integers
    next_state: Integers
    action: Integers  # numbered from 0
    reward: Floats
    discount: Floats  # 0 at a termination
    is_start: NDArray[np.bool_]  # whether an episode begins here
    block: Integers  # the episode, or the part of a long one, numbered in order
    fold: Integers
    n_states: int
    n_actions: int
    allowed: NDArray[np.bool_] | None  # a column for each action
    propensity: Floats | None

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def n_episodes(self) -> int:
        return int(self.is_start.sum())

    @property
    def last_rows(self) -> Integers:
        """The last transition of each episode."""
        return np.flatnonzero(np.r_[self.is_start[1:], True])

    @property
    def arrivals(self) -> Floats:
        """The share of the episodes that begin in each state."""
        return self.by_state(self.is_start) / self.n_episodes

    @property
    def folds(self) -> list[NDArray[np.bool_]]:
        """For each fold, which transitions are held out in it."""
        return [self.fold == fold for fold in range(self.fold.max() + 1)]

    def renumbered(self, places: Integers) -> Self:
        """Return the log with each state replaced by its entry of `places`."""
        state, next_state = places[self.state], places[self.next_state]
        return replace(self, state=state, next_state=next_state, n_states=int(places.max()) + 1)

    def sample(self, most_rows: int) -> tuple[Self, Integers]:
        """Return blocks from all over the log, and the old numbers of the states in them."""
        step = min(-(-len(self) // most_rows), (self.block[-1] + 1) // N_FOLDS) or 1
        rows = np.flatnonzero(self.block % step == 0)
        states, places = np.unique([self.state[rows], self.next_state[rows]], return_inverse=True)
        state, next_state = places.reshape(2, -1)
        columns: dict[str, Any] = {
            n: x[rows] for n, x in vars(self).items() if isinstance(x, np.ndarray)
        }
        block = self.block[rows] // step
        columns |= {
            "state": state,
            "next_state": next_state,
            "block": block,
            "fold": block % N_FOLDS,
        }
        return replace(self, **columns, n_states=len(states)), states

    def taken(self, per_action: Floats) -> Floats:
        """Pick the logged action's entry from a row for each transition."""
        return per_action[np.arange(len(self)), self.action]

    def by_state(self, amounts: Any) -> Floats:
        """Add up an amount for each transition, by the state that it starts from."""
        return np.bincount(self.state, amounts, self.n_states).astype(float, copy=False)

    def by_cell(self, amounts: Any) -> Floats:
        """Do as `by_state`, with a column for each action."""
        cells, size = self.state * self.n_actions + self.action, self.n_states * self.n_actions
        return np.bincount(cells, amounts, size).astype(float).reshape(-1, self.n_actions)

    def by_block(self, amounts: Any) -> Floats:
        return np.bincount(self.block, amounts).astype(float, copy=False)

    def td_errors(self, values: Floats) -> Floats:
        """Return r + γV(s′) − V(s), given the value of each state."""
        return self.reward + self.discount * values[self.next_state] - values[self.state]

    @property
    def level(self) -> float:
        """The value that makes the mean TD error zero, if every state has it."""
        return float(self.reward.mean() / max(1 - self.discount.mean(), 1e-12))

    def ratios(self, chances: Floats, practice: Floats) -> Floats:
        """Divide the logged action's entry of `chances` by its logged probability."""
        logged = self.taken(practice) if self.propensity is None else self.propensity
        return self.taken(chances) / np.maximum(logged, SMALLEST_CHANCE)

    @cached_property
    def returns(self) -> tuple[Floats, Floats]:
        """Each episode's discounted return, and the discount on whatever follows it."""
        # One running product over all episodes would underflow, so sum logarithms instead.
        is_zero, starts = self.discount == 0, np.flatnonzero(self.is_start)
        logs = np.r_[0, np.cumsum(np.log(np.where(is_zero, 1, self.discount)))][:-1]
        zeros, first = np.r_[0, np.cumsum(is_zero)][:-1], starts[np.cumsum(self.is_start) - 1]
        factors = np.exp(logs - logs[first]) * (zeros == zeros[first])
        remaining = (factors * self.discount)[self.last_rows]
        return np.add.reduceat(factors * self.reward, starts), remaining

    def return_range(self) -> tuple[float, float]:
        """Return the worst and best possible returns; with γ = 1, those of the longest episode."""
        # A reward that ends the episode is paid only once.
        ongoing, final = (
            np.array([rewards.min(initial=0), rewards.max(initial=0)])
            for rewards in (self.reward[self.discount > 0], self.reward[self.discount == 0])
        )
        if (gamma := self.discount.max()) == 1:
            longest = np.diff(np.flatnonzero(self.is_start), append=len(self)).max()
            worst, best = longest * ongoing + final
            return worst, best
        return min(ongoing[0] / (1 - gamma), final[0]), max(ongoing[1] / (1 - gamma), final[1])


def read_decisions(
    data: Transitions,
    gamma: float,
    actions: Integers | None,
    rng: np.random.Generator | None,
    n_folds: int = N_FOLDS,
) -> Decisions:
    """Return the log with a state for each transition, and one more after each that is cut off.

    The rows must be in time order. The observations of the states are `data.obs`, and then
    `data.next_obs` in the `cut_off` rows. `actions` lists the actions in sorted order, or is None
    if they are not to be told apart. With `rng`, the folds are drawn at random.
    """
    if data.reward.ndim > 1:
        count = data.reward.shape[1]
        raise ValueError(f"data has {count} rewards in each row; expected one reward")
    if (largest := np.abs(data.reward).max()) > LARGEST_REWARD:
        raise ValueError(f"a reward is {largest:g} in size; expected at most {LARGEST_REWARD:g}")
    discount = data.discounts(gamma) * ~data.terminated
    if discount.min() == 1:
        raise ValueError("with gamma = 1 the values are not finite, since no episode terminates")
    rows, cut, block = np.arange(len(data)), cut_off(data), _blocks(data.starts)
    next_state = np.where(data.terminated, rows, rows + 1)
    next_state[cut] = len(data) + np.arange(len(cut))
    places = np.arange(block[-1] + 1) if rng is None else rng.permutation(block[-1] + 1)
    return Decisions(
        state=rows,
        next_state=next_state,
        action=0 * rows if actions is None else np.searchsorted(actions, np.asarray(data.action)),
        reward=data.reward,
        discount=discount,
        is_start=data.starts,
        block=block,
        fold=places[block] % n_folds,
        n_states=len(data) + len(cut),
        n_actions=1 if actions is None else len(actions),
        allowed=None,
        propensity=None if actions is None else data.propensity,
    )


def allowed_actions(data: Transitions) -> NDArray[np.bool_] | None:
    """Return which actions were legal in each transition's `obs`, if the log says."""
    if data.mask is not None or data.next_mask is None:
        return data.mask
    # The transition before has the mask, so at an episode's start it is unknown.
    return np.asarray(np.roll(data.next_mask, 1, axis=0) | data.starts[:, None])


def cut_off(data: Transitions) -> Integers:
    """Return the rows after which the log stops although the episode has not terminated."""
    return np.flatnonzero(np.r_[data.truncated[:-1], True] & ~data.terminated)


def _blocks(is_start: NDArray[np.bool_]) -> Integers:
    """Number the episodes, after cutting up any that is a large share of the log."""
    rows, starts = np.arange(len(is_start)), np.flatnonzero(is_start)
    shortest = SHORTEST_BLOCK if len(starts) >= N_FOLDS else 1
    length, episode = max(len(rows) // LEAST_BLOCKS, shortest), np.cumsum(is_start) - 1
    lengths = np.diff(starts, append=len(rows))[episode]
    part = (rows - starts[episode]) * np.maximum(lengths // length, 1) // lengths
    return np.asarray(np.cumsum(is_start | (part != np.roll(part, 1))) - 1)
