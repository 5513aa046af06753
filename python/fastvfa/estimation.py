"""How good a policy is, and how sure a log allows one to be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, instance_of, read_seed
from fastvfa.data.transitions import Transitions, each_row, take
from fastvfa.features import ActionInput, Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.batch_control import LSTDQ
from fastvfa.learners.policies import (
    Policy,
    as_chances,
    chances_in,
    next_chances,
    with_next_actions,
)

FEWEST_EPISODES = 5
RESAMPLES = 1000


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
    confidence = _core.read_number(confidence, "confidence")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
    if len(starts) < FEWEST_EPISODES:
        raise ValueError(
            f"data has {len(starts)} episodes, and an interval needs at least {FEWEST_EPISODES}; "
            "mark where they end"
        )
    rng = np.random.default_rng(read_seed(seed))
    data, actions, here, after = _target(data, features, policy)
    model = _AuditedLSTDQ(
        features, len(actions), gamma=gamma, ridge=ridge, action_start=actions.start
    )
    model.fit(with_next_actions(data, after, actions))

    # Rows that can bootstrap, and the weight that each row has in the equations.
    going = np.flatnonzero(~data.terminated)
    next_obs, first_obs = take(data.next_obs, going), take(data.obs, starts)
    discount = np.full(len(data), model.gamma) if data.discount is None else data.discount
    weight = after.sum(axis=1) * (1 if data.rho is None else data.rho)
    taken = np.arange(len(data)), np.asarray(data.action) - actions.start

    def expected_next(per_action: Floats) -> Floats:
        spread = np.zeros(len(data))
        spread[going] = discount[going] * (after[going] * per_action).sum(axis=1)
        return spread

    start_values = (here[starts] * _values(model, first_obs)).sum(axis=1)
    errors = data.reward + expected_next(_values(model, next_obs)) - _values(model, data.obs)[taken]
    # Errors on the rows that were fitted are smaller than new ones, the more so the more weights.
    errors /= np.sqrt(1 - min(np.count_nonzero(model.weights) / len(data), 0.5))
    doubt = (here * _core.doubts(model, data.obs, True)).sum(axis=1)
    next_doubt = expected_next(_core.doubts(model, next_obs, True))

    # How much each row's error moves the estimate: the policy's discounted visits, per logged one.
    shares = _core.influence(model, first_obs, here[starts] / len(starts))
    model.weights = shares.reshape(model._weights_shape)
    visits = weight * _values(model, data.obs)[taken]

    value = float(start_values.mean())
    per_episode = start_values + len(starts) * np.add.reduceat(visits * errors, starts)
    below, above = _margins(per_episode, confidence, rng)

    # Where the policy leaves the log the estimate counts nothing, and anything could happen.
    returns = _discounted_returns(data.reward, discount, starts)
    lost = min(doubt[starts].mean() + np.abs(visits) @ next_doubt, 1)
    worst, best = _return_range(data, model.gamma)
    return ValueEstimate(
        value,
        float(value - below + lost * worst),
        float(value + above + lost * best),
        float(1 - doubt.mean()),
        float(returns.mean()),
        len(starts),
    )


def _target(
    data: Transitions, features: Features, policy: Any
) -> tuple[Transitions, range, Floats, Floats]:
    """The policy's chances in each row's state, and in its next one: all zero where unknown."""
    if policy is None and not isinstance(features, ActionInput):
        # The logged policy's values need no actions, so every row counts as the same one.
        ones = np.ones((len(data), 1))
        return data._with(action=np.zeros(len(data), int), next_mask=None), range(1), ones, ones
    if data.action is None:
        raise ValueError("data has no action column, which evaluating a policy needs")
    if isinstance(policy, Agent):
        if policy.action_names and data.action_names and policy.action_names != data.action_names:
            raise ValueError(
                f"the policy has the actions {policy.action_names}, but data has "
                f"{data.action_names}"
            )
        masks = (
            None
            if data.next_mask is None
            else np.roll(data.next_mask, 1, axis=0) | data.starts[:, None]
        )
        return (
            data,
            policy._actions,
            chances_in(policy, data.obs, masks, policy._actions),
            next_chances(policy, data, policy._actions),
        )

    if callable(policy):
        going = np.flatnonzero(~data.terminated)
        choices: Any = [policy(obs) for obs in each_row(data.obs)]
        later = [policy(obs) for obs in each_row(take(data.next_obs, going))]
        actions = _action_range(data, choices + later)
        here = as_chances(choices, actions, "the policy's actions")
        after = np.zeros_like(here)
        after[going] = as_chances(later, actions, "the policy's actions")
    else:
        choices = data.action if policy is None else _numbered(policy, data)
        actions = _action_range(data, choices)
        here = as_chances(choices, actions, "the policy's actions")
        after = np.roll(here, -1, axis=0) * ~np.roll(data.starts, -1)[:, None]
    after[data.terminated] = np.eye(len(actions))[0]
    return data, actions, here, after


def _numbered(column: Any, data: Transitions) -> Any:
    """A column's actions by number, if it gives them by name."""
    values = np.asarray(column)
    if values.shape[:1] != (len(data),):
        raise ValueError(
            f"policy must be an agent, a function or a column of {len(data)} rows, got "
            f"{type(column).__name__} of shape {values.shape}"
        )
    if values.dtype.kind not in "UO" or not data.action_names:
        return values
    numbers = {name: number for number, name in enumerate(data.action_names)}
    return [numbers.setdefault(name, len(numbers)) for name in values.tolist()]


def _action_range(data: Transitions, choices: Any) -> range:
    """All that the log or the policy takes."""
    logged = np.asarray(data.action)
    if np.ndim(choices) == 2:
        first = min(logged.min(), 0)
        return range(first, first + np.shape(choices)[1])
    if data.next_mask is not None:
        return range(min(logged.min(), 0), min(logged.min(), 0) + data.next_mask.shape[1])
    every = np.concatenate([logged, _core.read_integers(choices, "the policy's actions")])
    return range(min(every.min(), 0), every.max() + 1)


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


def _discounted_returns(reward: Floats, discount: Floats, starts: Integers) -> Floats:
    # Sums of logarithms restart at each episode, where running products could not.
    logs = np.r_[0, np.cumsum(np.log(np.maximum(discount, 1e-300)))][:-1]
    lengths = np.diff(starts, append=len(reward))
    returns: Floats = np.add.reduceat(
        reward * np.exp(logs - np.repeat(logs[starts], lengths)), starts
    )
    return returns


def _return_range(data: Transitions, gamma: float) -> tuple[float, float]:
    """The least and the most that could follow a state."""
    horizon = (
        1 / (1 - gamma)
        if gamma < 1
        else np.diff(np.flatnonzero(data.starts), append=len(data)).max()
    )
    # A reward that ends the episode is paid only once.
    ongoing, final = data.reward[~data.terminated], data.reward[data.terminated]
    worst = horizon * ongoing.min(initial=0) + final.min(initial=0)
    return float(worst), float(horizon * ongoing.max(initial=0) + final.max(initial=0))
