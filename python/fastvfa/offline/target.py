"""The policy to be valued, as its chances in each row of a log."""

from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.data.transitions import Transitions, each_row, take
from fastvfa.features import ActionInput, Features
from fastvfa.learners.agent import Agent
from fastvfa.learners.target_policy import chances_in, next_chances, numbered, read_chances


def target_chances(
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
        asked = [*each_row(data.obs), *each_row(take(data.next_obs, going))]
        choices = numbered([policy(obs) for obs in asked], data.action_names)
        actions = _action_range(data, choices)
        here, later = np.split(read_chances(choices, actions, "the policy's actions"), [len(data)])
        after = np.zeros_like(here)
        after[going] = later
    else:
        choices = data.action if policy is None else _column(policy, data)
        actions = _action_range(data, choices)
        here = read_chances(choices, actions, "the policy's actions")
        after = np.roll(here, -1, axis=0) * ~np.roll(data.starts, -1)[:, None]
    after[data.terminated] = np.eye(len(actions))[0]
    return data, actions, here, after


def _column(column: Any, data: Transitions) -> Any:
    """A column's actions by number, if it gives them by name."""
    values = np.asarray(column)
    if values.shape[:1] != (len(data),):
        raise ValueError(
            f"policy must be an agent, a function or a column of {len(data)} rows, got "
            f"{type(column).__name__} of shape {values.shape}"
        )
    return numbered(values, data.action_names)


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
