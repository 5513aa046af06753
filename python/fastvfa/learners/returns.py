"""The λ-returns of a whole rollout, for learners outside this library."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa.learners._docstrings import with_shared_text


@with_shared_text
def lambda_returns(
    reward: ArrayLike,
    next_value: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    gamma: float,
    lam: float,
) -> NDArray[np.floating[Any]]:
    """Compute the λ-return of each step of a rollout.

    The returns are computed backwards in time, with v′ for `next_value` and G′ for the return of
    the next step::

        G = r + γ((1 − λ)v′ + λG′)

    A terminated step has G = r. A truncated step and the last step have G = r + γv′. Subtracting
    each step's own value from its return gives the generalised advantage estimate.

    Parameters
    ----------
    reward : array_like of shape (T,) or (T, n_envs)
        The reward of each step.
    next_value : array_like, in the shape of reward
        The value of the observation that followed each step. It is ignored where the step
        terminated.
    terminated : array_like of bool, in the shape of reward
        Whether each step reached a terminal state.
    truncated : array_like of bool, in the shape of reward
        Whether the episode was cut short after each step.
    gamma : float
        The discount γ, from 0 to 1.
    lam : float
        The weight λ, from 0 for one-step targets to 1 for Monte Carlo returns.

    Returns
    -------
    ndarray
        The returns, in the shape of `reward`. They are float32 if `reward` and `next_value` both
        are, and otherwise float64.

    References
    ----------
    {sutton_barto}

    Schulman, Moritz, Levine, Jordan and Abbeel (2016). High-dimensional continuous control using
    generalized advantage estimation.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.lambda_returns([1, 2], [0, 8], [False, False], [False, True], gamma=0.5, lam=1).tolist()
    [4.0, 6.0]
    """
    return _core.lambda_returns(reward, next_value, terminated, truncated, gamma, lam)
