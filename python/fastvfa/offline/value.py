"""A policy's value from a log, with an interval."""

import numpy as np
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import instance_of, read_seed
from fastvfa.data.transitions import Transitions, with_numbered_actions
from fastvfa.features import Features
from fastvfa.features.base import read_features
from fastvfa.learners import defaults
from fastvfa.learners.target_policy import Policy
from fastvfa.offline.evaluation.results import ValueEstimate
from fastvfa.offline.improvement.policy import ImprovedPolicy
from fastvfa.offline.target import target_chances

FEWEST_EPISODES = 5


def estimate_value(
    data: Transitions,
    *,
    features: Features,
    gamma: float = defaults.GAMMA,
    policy: Policy | ImprovedPolicy | ArrayLike | None = None,
    seed: int | None = None,
    confidence: float = 0.95,
    ridge: float | None = None,
) -> ValueEstimate:
    """Estimate a policy's value from a log, with an interval.

    The estimate is doubly robust and cross-fitted [1]_, as that of ``improve`` is. It uses the
    log's ``propensity`` if there is one, and otherwise estimates it from the features. The logged
    policy is valued by its own returns, with an estimate for the rest of any that was cut off.

    Parameters
    ----------
    data : Transitions
        At least 5 episodes, in time order and with each end marked.
    features : Features
        The features in which the values are approximated.
    gamma : float, default 0.99
        The discount, unless ``data`` has its own.
    policy : Agent, ImprovedPolicy, callable or array_like, optional
        The policy to value, by default the logged one. An agent is taken as greedy. A function maps
        an observation to an action, or to each action's probability. An array holds one of those
        for each transition. Only the logged policy can be valued if the actions are vectors or
        continuous.
    seed : int, optional
        The seed of the resampling. It affects only the interval, which by default varies a little
        from call to call.
    confidence : float, default 0.95
        The level of the interval, between 0 and 1.
    ridge : float, optional
        The regularisation of the values. The default is a small part of one transition's weight.

    Returns
    -------
    ValueEstimate
        The mean value of the log's start states, the interval, the coverage, and in words any
        reason why the log cannot tell more.

    See Also
    --------
    improve : Learn a policy and judge it on the same log.
    LSTDQ : The action values of a policy, as a model.

    Notes
    -----
    The interval is a bootstrap-t over episodes, widened for each doubt. It does not cover the
    optimism of valuing a policy on the data that it learned from. Without ``propensity``, it does
    not cover causes of the logged actions that the features do not show.

    References
    ----------
    .. [1] N. Kallus and M. Uehara, "Double Reinforcement Learning for Efficient Off-Policy
       Evaluation in Markov Decision Processes", JMLR 21, 2020.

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
    # SciPy is slow to import, and most programs never need it.
    from fastvfa.offline.evaluation.given_features import Judge
    from fastvfa.offline.evaluation.summaries import Summariser

    episodes = np.count_nonzero(instance_of(data, Transitions, "data", "a Transitions").starts)
    features, rng = read_features(features), np.random.default_rng(read_seed(seed))
    confidence = _core.read_number(confidence, "confidence")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
    if ridge is not None and not 0 <= (ridge := _core.read_number(ridge, "ridge")) <= 1e100:
        raise ValueError(f"ridge must be between 0 and 1e100, got {ridge}")
    if episodes < FEWEST_EPISODES:
        raise ValueError(
            f"data has {episodes} episodes, and an interval needs at least {FEWEST_EPISODES}; "
            "mark where they end"
        )
    actions, chances = None, np.ones((len(data), 1))
    if policy is not None:
        data = with_numbered_actions(data, "evaluating a policy needs")
        numbers, chances = target_chances(data, policy)
        actions = np.array(numbers)
    judge = Judge(data, features, gamma, actions, ridge)
    summariser = Summariser(judge.auditor, confidence, rng)
    if policy is None and data.rho is None:
        return summariser.logged()
    return summariser.value(judge.judge(chances))
