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
from fastvfa.estimation.target import target_chances
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.batch_control import LSTDQ
from fastvfa.learners.policies import Policy, with_next_actions

FEWEST_EPISODES = 5
RESAMPLES = 1000
MOST_REFITS = 8


@dataclass(frozen=True)
class ValueEstimate:
    """The discounted value of the log's start states, within the interval from `low` to `high`.

    `logged_return` is the mean discounted return of the episodes as they were logged. `coverage`
    is how far, from 0 to 1, the log shows the policy's actions in the logged states.
    """

    value: float
    low: float
    high: float
    coverage: float
    logged_return: float
    episodes: int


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
    """Estimate a policy's value by LSTD-Q, which needs no logged probabilities.

    `policy` is None for the logged one; an agent, taken as greedy; a function from an observation
    to an action or to each action's chance; or a column with one of those for each row.
    The interval covers the luck of the log and the actions that it lacks. It does not cover
    features that cannot represent the values, or causes of the logged actions that were not logged.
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
    discount = np.full(len(data), model.gamma) if data.discount is None else data.discount
    weight = after.sum(axis=1) * (1 if data.rho is None else data.rho)
    taken = np.arange(len(data)), np.asarray(data.action) - actions.start
    worst, best = _return_range(data, discount.max())

    limits = (worst, best) if discount.max() < 1 else (-np.inf, np.inf)
    model._check_solvable(data)
    next_values, bound = _fit_within(model, data._with(discount=discount), after, limits)

    # An episode's value is what was banked, plus the model's values of one state. The logged
    # policy banks its own rewards, and needs the model only where an episode was cut off.
    returns, remaining = _discounted_returns(data.reward, discount, starts)
    banked, episodes = np.zeros(len(starts)), np.arange(len(starts))
    asked, amounts = take(data.obs, starts), here[starts]
    if policy is None and len(actions) == 1 and data.rho is None:
        last = np.r_[starts[1:], len(data)] - 1
        banked, episodes = returns.copy(), np.flatnonzero(~data.terminated[last])
        asked, amounts = take(data.next_obs, last[episodes]), remaining[episodes, None]
    banked[episodes] += (amounts * _values(model, asked)).sum(axis=1)
    start_values = np.clip(banked, *limits)
    if abs(start_values.mean()) > 10 * max(best - worst, np.abs(returns).max()) > 0:
        raise ValueError("with gamma = 1, the policy's episodes seem never to end; lower gamma")
    errors = data.reward + discount * bound - _values(model, data.obs)[taken]
    # Errors on the rows that were fitted are smaller than new ones, the more so the more weights.
    errors /= np.sqrt(1 - min(np.count_nonzero(model.weights) / len(data), 0.5))
    doubt = (here * _core.doubts(model, data.obs, True)).sum(axis=1)
    asked_doubt = (amounts * _core.doubts(model, asked, True)).sum() / len(starts)
    next_doubt = _in_next_states(data, after, lambda obs: _core.doubts(model, obs, True))

    # How much each row's error moves the estimate: the policy's discounted visits, per logged one.
    shares = _core.influence(model, asked, amounts / len(starts))
    model.weights = shares.reshape(model._weights_shape)
    visits = weight * _values(model, data.obs)[taken]
    margins = _margins(
        start_values + len(starts) * np.add.reduceat(visits * errors, starts), confidence, rng
    )

    # Overshoot is the part of the features' error that can be seen. And where the policy leaves
    # the log, anything could happen.
    onward = np.abs(visits) * discount
    margins += onward @ np.abs(next_values - bound)
    lost = min(asked_doubt + onward @ next_doubt, 1)
    value = float(start_values.mean())
    unknown = np.array([worst - max(value, 0), best - min(value, 0)])
    low, high = np.clip(value + margins * [-1, 1] + lost * unknown, *limits).tolist()
    return ValueEstimate(
        value, low, high, float(1 - doubt.mean()), float(returns.mean()), len(starts)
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
    return _core.preferences(model, obs, None, False)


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
