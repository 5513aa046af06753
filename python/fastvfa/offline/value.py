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
from fastvfa.features import Features
from fastvfa.features.lookup import is_table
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
    """A policy's estimated value, with an interval.

    ``estimate_value`` returns this.

    Parameters
    ----------
    value : float
        The policy's mean discounted value over the log's start states.
    low, high : float
        The ends of the interval around ``value``.
    coverage : float
        From 0 to 1: how far the log supports the policy's actions in the logged states.
    logged_return : float
        The mean discounted return of the episodes as they were logged.
    episodes : int
        How many episodes the interval rests on.

    See Also
    --------
    estimate_value : Makes one.

    Examples
    --------
    >>> import fastvfa as fv
    >>> data = fv.collect("ChainWalk4-v0", steps=5_000, seed=0)
    >>> found = fv.estimate_value(data, features=fv.OneHot(4), gamma=0.9, seed=0)
    >>> found.low < found.value < found.high, round(found.value)
    (True, 5)
    """

    value: float
    low: float
    high: float
    coverage: float
    logged_return: float
    episodes: int


@dataclass(frozen=True)
class _Goal:
    """The quantity to estimate for each episode, which begins at the transition in `starts`.

    It is the episode's `known` return plus, for those listed in `episodes`, the sum over actions of
    `amounts` times q(`obs`, action).
    """

    starts: Integers
    known: Floats
    episodes: Integers
    obs: Any
    amounts: Floats


@dataclass(frozen=True)
class _Estimate:
    value: float
    per_episode: Floats  # each episode's value, plus its first-order effect on the fitted q
    overshoot: float  # how far clipping q to the range of possible returns could move the value
    lost: float  # the share of the policy's discounted future that the log does not support


class _AuditedLSTDQ(LSTDQ):
    """An LSTD-Q that can also report its support and the influence of each transition."""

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
    """Estimate a policy's value from a log, with an interval.

    The method is LSTD-Q [1]_, which needs no logged probabilities. With any features but
    a table, its transitions are multi-step: they take the logged rewards for as long as the log
    does what the policy would, as in tree backup [2]_. The logged policy is valued by its own
    returns, with LSTD's value for the tail of each episode that was cut off.

    Parameters
    ----------
    data : Transitions
        At least 5 episodes, in time order and with each end marked.
    features : Features
        The features in which the values are approximated.
    gamma : float, default 0.99
        The discount, unless ``data`` has its own.
    policy : Agent, callable or array_like, optional
        The policy to value, by default the logged one. An agent is taken as greedy. A function maps
        an observation to an action, or to each action's probability. An array holds one of those
        for each transition; those that end in a truncation are then not used.
    seed : int, optional
        The seed of the resampling. It affects only the interval, which by default varies a little
        from call to call.
    confidence : float, default 0.95
        The level of the interval, between 0 and 1.
    ridge : float, optional
        The regularisation of LSTD-Q. The default is that of ``LSTDQ``.

    Returns
    -------
    ValueEstimate
        The mean value of the log's start states, the interval and the coverage.

    See Also
    --------
    LSTDQ : The action values of a policy, as a model.

    Notes
    -----
    The interval is a bootstrap-t over episodes, of each episode's first-order effect on the
    estimate. Three terms widen it:

    - ``max(|v - v1| - m, 0)``, where ``v`` is the multi-step estimate, ``v1`` is the one-step one
      and ``m`` is the bootstrap margin of their difference. With exact features they would differ
      only by sampling error, so the excess is taken as approximation error.
    - The effect of any fitted values that lie outside the range of possible returns.
    - The worst and best possible returns, weighted by the share of the policy's future that the log
      does not support.

    It does not cover an approximation error that both estimates share, the optimism of valuing a
    policy on the data that it learned from, or causes of the logged actions that were not logged.

    References
    ----------
    .. [1] M. G. Lagoudakis and R. Parr, "Least-Squares Policy Iteration", JMLR 4, 2003.
    .. [2] D. Precup, R. S. Sutton and S. Singh, "Eligibility Traces for Off-Policy Policy
       Evaluation", ICML 2000.

    Examples
    --------
    A log of random actions shows that walking towards the middle of this chain is better.

    >>> import fastvfa as fv
    >>> data = fv.collect("ChainWalk4-v0", steps=5_000, seed=0)
    >>> found = fv.estimate_value(
    ...     data, features=fv.OneHot(4), gamma=0.9, policy=lambda state: int(state < 2), seed=0
    ... )
    >>> found.logged_return < found.low < found.value < found.high
    True
    """
    starts = np.flatnonzero(instance_of(data, Transitions, "data", "a Transitions").starts)
    if data.reward.ndim > 1:
        count = data.reward.shape[1]
        raise ValueError(f"data has {count} rewards in each row; expected one reward")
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
        # The logged policy's returns are known, so the model only values the truncated tails.
        last = np.r_[starts[1:], len(data)] - 1
        cut = np.flatnonzero(~data.terminated[last])
        goal = _Goal(starts, returns, cut, take(data.next_obs, last[cut]), remaining[cut, None])
    else:
        every = np.arange(len(starts))
        goal = _Goal(starts, np.zeros(len(starts)), every, take(data.obs, starts), here[starts])

    found = one_step = _estimate(model, data, after, goal, limits)
    # Multi-step backups reduce approximation bias. Tabular features have none, and importance
    # ratios are per step, so skip both cases.
    if not is_table(features) and data.rho is None:
        found = _estimate(model, *joined_runs(data, after, actions), goal, limits)
    value = found.value
    if abs(value) > 10 * max(best - worst, np.abs(returns).max()) > 0:
        raise ValueError("with gamma = 1, the policy's episodes seem never to end; lower gamma")

    # With exact features the two would differ only by sampling error. Any excess counts as bias.
    noise = _margins(found.per_episode - one_step.per_episode, confidence, rng).max()
    bias = max(abs(value - one_step.value) - noise, 0) + found.overshoot
    margins = _margins(found.per_episode, confidence, rng) + bias
    # Where the log does not support the policy, its return could be the worst or the best.
    unknown = np.array([worst - max(value, 0), best - min(value, 0)])
    low, high = np.clip(value + margins * [-1, 1] + found.lost * unknown, *limits).tolist()
    coverage = float(1 - (here * _core.lack_of_support(model, data.obs, True)).sum(axis=1).mean())
    return ValueEstimate(value, low, high, coverage, float(returns.mean()), len(starts))


def _estimate(
    model: LSTDQ, rows: Transitions, after: Floats, goal: _Goal, limits: tuple[float, float]
) -> _Estimate:
    """Fit the model and estimate the goal. This overwrites the model's weights afterwards."""
    next_values, bound = _fit_within(model, rows, after, limits)
    discount, episodes = np.asarray(rows.discount), len(goal.starts)
    taken = np.arange(len(rows)), np.asarray(rows.action) - model._actions.start
    values = goal.known.copy()
    values[goal.episodes] += (goal.amounts * _values(model, goal.obs)).sum(axis=1)
    values = np.clip(values, *limits)
    errors = rows.reward + discount * bound - _values(model, rows.obs)[taken]
    # Residuals understate the errors on new data, so correct for the degrees of freedom.
    errors /= np.sqrt(1 - min(np.count_nonzero(model.weights) / len(rows), 0.5))
    first_unsupported = (
        goal.amounts * _core.lack_of_support(model, goal.obs, True)
    ).sum() / episodes
    next_unsupported = _in_next_states(
        rows, after, lambda obs: _core.lack_of_support(model, obs, True)
    )

    # A TD error moves the estimate by the policy's discounted visits per logged visit. That ratio
    # is linear in the features too, so the model computes it from these weights.
    shares = _core.influence(model, goal.obs, goal.amounts / episodes)
    model.weights = shares.reshape(model.weights.shape)
    weight = after.sum(axis=1) * (1 if rows.rho is None else rows.rho)
    visits = weight * _values(model, rows.obs)[taken]
    onward = np.abs(visits) * discount
    return _Estimate(
        value=float(values.mean()),
        per_episode=values + episodes * np.add.reduceat(visits * errors, goal.starts),
        overshoot=float(onward @ np.abs(next_values - bound)),
        lost=min(first_unsupported + onward @ next_unsupported, 1),
    )


def _fit_within(
    model: LSTDQ, data: Transitions, after: Floats, limits: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Fit the model, and return each transition's next value, before and after clipping to limits.

    Approximate values can lie outside the range of possible returns, and bootstrapping multiplies
    that error by up to 1 / (1 − γ). So such a transition is refitted with the nearest limit as its
    next value, until the set of clipped transitions stops changing.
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
    """Return the policy's expectation of `per_action` in each `next_obs`, or 0 if terminated."""
    going, expected = np.flatnonzero(~data.terminated), np.zeros(len(data))
    expected[going] = (after[going] * per_action(take(data.next_obs, going))).sum(axis=1)
    return expected


def _values(model: Agent, obs: Any) -> Floats:
    """Return q for a batch of observations, with a column for each action."""
    return _core.values_one_by_one(model, obs, None)


def _margins(per_episode: Floats, confidence: float, rng: np.random.Generator) -> Floats:
    """Return the margins below and above the mean, by a bootstrap-t over episodes."""
    centred = per_episode - per_episode.mean()
    error = centred.std(ddof=1) / np.sqrt(len(centred))
    # The mean of 5,000 draws is already nearly normal, so larger resamples would only cost time.
    drawn = rng.choice(centred, (RESAMPLES, min(len(centred), 5000)))
    spreads = np.maximum(drawn.std(axis=1, ddof=1), 0.1 * centred.std() + 1e-300)
    ratios = drawn.mean(axis=1) / spreads * np.sqrt(drawn.shape[1])
    quantiles: Floats = np.quantile(ratios, [(1 + confidence) / 2, (1 - confidence) / 2])
    return float(error) * np.abs(quantiles)


def _discounted_returns(
    reward: Floats, discount: Floats, starts: Integers
) -> tuple[Floats, Floats]:
    """For each episode: its return, and the discount on whatever follows it."""
    # One running product over all episodes would underflow, so sum logarithms instead.
    logs = np.r_[0, np.cumsum(np.log(np.maximum(discount, 1e-300)))]
    ends = np.r_[starts[1:], len(reward)]
    factors = np.exp(logs[:-1] - np.repeat(logs[starts], ends - starts))
    return np.add.reduceat(reward * factors, starts), np.exp(logs[ends] - logs[starts])


def _return_range(data: Transitions, gamma: float) -> tuple[float, float]:
    """Return the worst and best possible returns; with γ = 1, those of the longest episode."""
    # A reward that ends the episode is paid only once.
    ongoing, final = (
        np.array([r.min(initial=0), r.max(initial=0)])
        for r in (data.reward[~data.terminated], data.reward[data.terminated])
    )
    if gamma == 1:
        worst, best = np.diff(np.flatnonzero(data.starts), append=len(data)).max() * ongoing + final
        return worst, best
    return min(ongoing[0] / (1 - gamma), final[0]), max(ongoing[1] / (1 - gamma), final[1])
