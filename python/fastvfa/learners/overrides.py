"""Calling the methods that a user's subclass has replaced.

The core's `begin`, `step` and `fit` never return to Python. So when a subclass replaces `act`,
`q_values` or `update`, the functions here take their place, and call those three.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import floats
from fastvfa.data.transitions import Transitions, each_row

REPLACEABLE = ("act", "begin", "q_values", "step", "update")


def replaced_methods(learner: Any) -> set[str]:
    """Return the methods that differ from ours, in the learner's class or on the object itself."""
    ours = learner._public_class
    if type(learner) is ours and vars(learner).keys().isdisjoint(REPLACEABLE):
        return set()
    return {
        name
        for name in REPLACEABLE
        if hasattr(ours, name) and getattr(learner, name) != getattr(ours, name).__get__(learner)
    }


def methods_that_call(replaced: set[str]) -> list[str]:
    """Return the methods of ours that would bypass these if they stayed in the core."""
    stepping = ["begin", "step"] if replaced & {"act", "q_values", "update"} else []
    return stepping + (["act", "probabilities"] if "q_values" in replaced else [])


def act(agent: Any, obs: Any, *, greedy: bool = False, mask: Any = None) -> Any:
    """Draw from the agent's policy, applied to what its `q_values` gives."""
    actions = _apply_policy(agent, obs, mask, greedy, draw=True)
    return actions if actions.ndim or agent._grid else actions.item()


def probabilities(agent: Any, obs: Any, mask: Any = None, *, greedy: bool = False) -> Any:
    """Return the probabilities with which `act` draws."""
    return _apply_policy(agent, obs, mask, greedy, draw=False)


def _apply_policy(agent: Any, obs: Any, mask: Any, greedy: bool, draw: bool) -> Any:
    mask = _core.action_masks_in(obs) if mask is None else mask
    if agent._grid and mask is not None:
        mask = agent._grid.entry_mask(mask, "mask")
    given = floats(agent.q_values(obs), "the result of q_values")
    if given.ndim not in (1, 2) or given.shape[-1] != agent.n_actions or np.isnan(given).any():
        raise ValueError(
            f"q_values gave {given}; expected a number for each of {agent.n_actions} actions"
        )
    values = np.atleast_2d(given)
    legal = np.broadcast_to(_core.read_flags(True if mask is None else mask, "mask"), values.shape)
    legal = agent._allowed([obs] if given.ndim == 1 else obs, legal)
    results = agent._apply_policy(values, legal, _core.read_flag(greedy, "greedy"), draw)
    return results[0] if given.ndim == 1 else results


def begin(learner: Any, obs: Any, mask: Any = None) -> Any:
    """Start an episode. An agent returns what its `act` chooses, and a predictor its prediction."""
    with _counted_as(learner, _core.Source.own):
        result = (
            learner.act(obs, **_given(mask=mask)) if learner._uses_actions else learner.predict(obs)
        )
    learner._end_episode()
    # An environment may write its next observation over this one.
    learner._last_choice = copy.deepcopy(obs), result
    return result


def step(
    learner: Any,
    next_obs: Any,
    reward: Any,
    terminated: bool = False,
    truncated: bool = False,
    mask: Any = None,
) -> Any:
    """Pass a transition to `update`. As in Sarsa, an agent chooses its next action first."""
    if learner._last_choice is None:
        raise ValueError("step() needs an open episode; call begin(obs) first")
    obs, action = learner._last_choice
    outcome, ends = (reward, next_obs, terminated, truncated), terminated or truncated
    with _counted_as(learner, _core.Source.own):
        if learner._uses_actions:
            result = None if ends else learner.act(next_obs, **_given(mask=mask))
            learner.update(obs, action, *outcome, **_given(next_action=result, next_mask=mask))
        else:
            learner.update(obs, *outcome)
            result = learner.predict(obs) * 0 if next_obs is None else learner.predict(next_obs)
    learner._last_choice = None if ends else (copy.deepcopy(next_obs), result)
    return result


def fit(learner: Any, data: Transitions, from_scratch: bool) -> None:
    """Check a whole log, then pass each of its transitions to `update`."""
    learner._start_log(data, learner._uses_actions, from_scratch)
    learner._last_choice = None
    keywords = ("next_action", "next_mask") if learner._uses_actions else ()
    columns = {name: getattr(data, name) for name in (*keywords, "rho", "discount")}
    pairs = zip(each_row(data.obs), each_row(data.next_obs), strict=True)
    with _counted_as(learner, _core.Source.log):
        for at, (obs, next_obs) in enumerate(pairs):
            action = [_logged(np.asarray(data.action)[at])] if learner._uses_actions else []
            ends = bool(data.terminated[at]), bool(data.truncated[at])
            options = {name: column[at] for name, column in _given(**columns).items()}
            if data.terminated[at]:
                options.pop("next_action", None)  # after a termination, it may be any number
            learner.update(obs, *action, data.reward[at], next_obs, *ends, **options)
    if from_scratch:
        learner._end_episode()


def _logged(action: Any) -> Any:
    return action if action.ndim else int(action)


@contextmanager
def _counted_as(learner: Any, source: _core.Source) -> Iterator[None]:
    """Tell the core where the transitions come from while they pass through the user's code."""
    before, learner._source = learner._source, source
    try:
        yield
    finally:
        learner._source = before


def _given(**options: Any) -> dict[str, Any]:
    """Drop the options that are None, so that an override need accept only those it uses."""
    return {name: value for name, value in options.items() if value is not None}
