"""A policy's value by LSTD-Q, with an interval."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, instance_of, read_seed
from fastvfa.data.order import require_time_order
from fastvfa.data.transitions import Transitions, take
from fastvfa.features import Features, OneHot
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.batch_control import LSTDQ
from fastvfa.learners.target_policy import Policy, with_next_actions
from fastvfa.offline.runs import joined_runs
from fastvfa.offline.target import target_chances

FEWEST_EPISODES = 5
RESAMPLES = 1000
MOST_REFITS = 8


@dataclass(frozen=True)
class ValueEstimate:
    """The discounted value of the log's start states, within the interval from `low` to `high`.

    `logged_return` is the mean discounted return of the episodes as they were logged. `coverage`
    is how far, from 0 to 1, the log shows the policy's actions in the logged states. `episodes`
    counts those that the interval rests on.
    """

    value: float
    low: float
    high: float
    coverage: float
    logged_return: float
    episodes: int


@dataclass(frozen=True)
class _Goal:
    """An episode's value is what it banked, plus for some `episodes` Σ amounts·q(obs)."""

    starts: Integers
    banked: Floats
    episodes: Integers
    obs: Any
    amounts: Floats


@dataclass(frozen=True)
class _Estimate:
    value: float
    per_episode: Floats  # its own value, and its rows' effect on the others
    overshoot: float  # how far values that no return could have might move it
    lost: float  # the share of the policy's future that leaves the log


class _AuditedLSTDQ(LSTDQ):
    _audited = True


def estimate_value(
    data: Transitions,
    *,
    features: Features,
    gamma: float = defaults.GAMMA,
    policy: Policy | ArrayLike | None = None,
    seed: int | None = None,
    confidence: float = 0.95,
    ridge: float | None = None,
) -> ValueEstimate:
    """Estimate a policy's value by multi-step LSTD-Q, which needs no logged probabilities.

    `policy` is None for the logged one; an agent, taken as greedy; a function from an observation
    to an action or to each action's chance; or a column with one of those for each row.
    The interval covers the luck of the log, the actions that it lacks, and as much of the features'
    error as the log shows. It does not cover causes of the logged actions that were not logged.
    """
    starts = np.flatnonzero(instance_of(data, Transitions, "data", "a Transitions").starts)
    if data.reward.ndim > 1:
        raise ValueError(
            f"data has {data.reward.shape[1]} rewards in each row; expected one reward"
        )
    confidence = _core.read_number(confidence, "confidence")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
    if len(starts) < FEWEST_EPISODES:
        raise ValueError(
            f"data has {len(starts)} episodes, and an interval needs at least {FEWEST_EPISODES}; "
            "mark where they end"
        )
    require_time_order(data, "an estimate needs")
    rng = np.random.default_rng(read_seed(seed))
    data, actions, here, after = target_chances(data, features, policy)
    model = _AuditedLSTDQ(
        features, len(actions), gamma=gamma, ridge=ridge, action_start=actions.start
    )
    model._check_solvable(data)
    discount = np.full(len(data), model.gamma) if data.discount is None else data.discount
    data = data._with(discount=discount)
    worst, best = _return_range(data, discount.max())
    limits = (worst, best) if discount.max() < 1 else (-np.inf, np.inf)

    returns, remaining = _discounted_returns(data.reward, discount, starts)
    if policy is None and len(actions) == 1 and data.rho is None:
        # The logged policy banks its own rewards, and needs the model only where it was cut off.
        last = np.r_[starts[1:], len(data)] - 1
        cut = np.flatnonzero(~data.terminated[last])
        goal = _Goal(starts, returns, cut, take(data.next_obs, last[cut]), remaining[cut, None])
    else:
        every = np.arange(len(starts))
        goal = _Goal(starts, np.zeros(len(starts)), every, take(data.obs, starts), here[starts])

    found = one_step = _estimate(model, data, after, goal, limits)
    # A table has no error for runs to save, and a ratio weighs one row, not a run of them.
    if not isinstance(features, OneHot) and data.rho is None:
        found = _estimate(model, *joined_runs(data, after, actions), goal, limits)
    value = found.value
    if abs(value) > 10 * max(best - worst, np.abs(returns).max()) > 0:
        raise ValueError("with gamma = 1, the policy's episodes seem never to end; lower gamma")

    # With exact features the two would differ only by luck, so the rest is the features' error.
    luck = _margins(found.per_episode - one_step.per_episode, confidence, rng).max()
    bias = max(abs(value - one_step.value) - luck, 0) + found.overshoot
    margins = _margins(found.per_episode, confidence, rng) + bias
    # Where the policy leaves the log, anything could happen.
    unknown = np.array([worst - max(value, 0), best - min(value, 0)])
    low, high = np.clip(value + margins * [-1, 1] + found.lost * unknown, *limits).tolist()
    doubt = (here * _core.lack_of_support(model, data.obs, True)).sum(axis=1)
    return ValueEstimate(
        value, low, high, float(1 - doubt.mean()), float(returns.mean()), len(starts)
    )


def _estimate(
    model: LSTDQ, rows: Transitions, after: Floats, goal: _Goal, limits: tuple[float, float]
) -> _Estimate:
    next_values, bound = _fit_within(model, rows, after, limits)
    discount, episodes = np.asarray(rows.discount), len(goal.starts)
    taken = np.arange(len(rows)), np.asarray(rows.action) - model._actions.start
    values = goal.banked.copy()
    values[goal.episodes] += (goal.amounts * _values(model, goal.obs)).sum(axis=1)
    values = np.clip(values, *limits)
    errors = rows.reward + discount * bound - _values(model, rows.obs)[taken]
    # Errors on the rows that were fitted are smaller than new ones, the more so the more weights.
    errors /= np.sqrt(1 - min(np.count_nonzero(model.weights) / len(rows), 0.5))
    first_doubt = (goal.amounts * _core.lack_of_support(model, goal.obs, True)).sum() / episodes
    next_doubt = _in_next_states(rows, after, lambda obs: _core.lack_of_support(model, obs, True))

    # How much each row's error moves the estimate: the policy's discounted visits, per logged one.
    shares = _core.influence(model, goal.obs, goal.amounts / episodes)
    model.weights = shares.reshape(model._weights_shape)
    weight = after.sum(axis=1) * (1 if rows.rho is None else rows.rho)
    visits = weight * _values(model, rows.obs)[taken]
    onward = np.abs(visits) * discount
    return _Estimate(
        value=float(values.mean()),
        per_episode=values + episodes * np.add.reduceat(visits * errors, goal.starts),
        overshoot=float(onward @ np.abs(next_values - bound)),
        lost=min(first_doubt + onward @ next_doubt, 1),
    )


def _fit_within(
    model: LSTDQ, data: Transitions, after: Floats, limits: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Fits the model, and returns each row's next value as it has it, and as held within limits.

    Features overshoot, and bootstrapping multiplies that by up to 1 / (1 − γ). So a row whose next
    value no return could have bootstraps from the nearest possible one instead.
    """
    discount = np.asarray(data.discount)
    held, bound = np.zeros(len(data), bool), np.zeros(len(data))
    for _ in range(MOST_REFITS):
        rows = data._with(reward=data.reward + held * discount * bound, discount=discount * ~held)
        model.fit(with_next_actions(rows, after, model._actions))
        next_values = _in_next_states(data, after, lambda obs: _values(model, obs))
        bound = np.clip(next_values, *limits)
        held, before = np.abs(next_values - bound) > 1e-6 * (limits[1] - limits[0]), held
        if np.array_equal(held, before):
            break
    return next_values, bound


def _in_next_states(
    data: Transitions, after: Floats, per_action: Callable[[Any], Floats]
) -> Floats:
    """The policy's mean of something in each row's next state; zero after termination."""
    going, expected = np.flatnonzero(~data.terminated), np.zeros(len(data))
    expected[going] = (after[going] * per_action(take(data.next_obs, going))).sum(axis=1)
    return expected


def _values(model: Agent, obs: Any) -> Floats:
    return _core.values_one_by_one(model, obs, None)


def _margins(per_episode: Floats, confidence: float, rng: np.random.Generator) -> Floats:
    """How far below and above its mean the truth may lie: a bootstrap-t over episodes."""
    centred = per_episode - per_episode.mean()
    error = centred.std(ddof=1) / np.sqrt(len(centred))
    # Past this many episodes the resampled mean is all but normal, whatever their number.
    drawn = rng.choice(centred, (RESAMPLES, min(len(centred), 5000)))
    spreads = np.maximum(drawn.std(axis=1, ddof=1), 0.1 * centred.std() + 1e-300)
    ratios = drawn.mean(axis=1) / spreads * np.sqrt(drawn.shape[1])
    margins: Floats = error * np.abs(
        np.quantile(ratios, [(1 + confidence) / 2, (1 - confidence) / 2])
    )
    return margins


def _discounted_returns(
    reward: Floats, discount: Floats, starts: Integers
) -> tuple[Floats, Floats]:
    """For each episode: its return, and the discount on whatever follows it."""
    # Sums of logarithms restart at each episode, where running products could not.
    logs = np.r_[0, np.cumsum(np.log(np.maximum(discount, 1e-300)))]
    ends = np.r_[starts[1:], len(reward)]
    factors = np.exp(logs[:-1] - np.repeat(logs[starts], ends - starts))
    return np.add.reduceat(reward * factors, starts), np.exp(logs[ends] - logs[starts])


def _return_range(data: Transitions, gamma: float) -> tuple[float, float]:
    """The least and the most that could follow a state; undiscounted, in the longest episode."""
    # A reward that ends the episode is paid only once.
    ongoing, final = (
        np.array([r.min(initial=0), r.max(initial=0)])
        for r in (data.reward[~data.terminated], data.reward[data.terminated])
    )
    if gamma == 1:
        worst, best = np.diff(np.flatnonzero(data.starts), append=len(data)).max() * ongoing + final
        return worst, best
    return min(ongoing[0] / (1 - gamma), final[0]), max(ongoing[1] / (1 - gamma), final[1])
