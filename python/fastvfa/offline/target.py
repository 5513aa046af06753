"""The policy to be valued, as its probability of each action in each logged transition."""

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
    """Return the data, the actions, and the policy's probabilities in `obs` and in `next_obs`.

    A policy given as a column says nothing of the observation after a truncation, so its
    probabilities there are all zero.
    """
    if policy is None and not isinstance(features, ActionInput):
        # The logged policy's values need no actions, so treat them all as one action.
        ones = np.ones((len(data), 1))
        return data._with(action=np.zeros(len(data), int), next_mask=None), range(1), ones, ones
    if data.action is None:
        raise ValueError("data has no action column, which evaluating a policy needs")
    if isinstance(policy, Agent):
        # An observation's mask is the previous transition's, and is unknown at an episode's start.
        actions, masks = policy._actions, data.next_mask
        masks = None if masks is None else np.roll(masks, 1, axis=0) | data.starts[:, None]
        here = chances_in(policy, data.obs, masks, actions)
        return data, actions, here, next_chances(policy, data, actions)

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
    """Return a range that holds every action that the log or the policy takes."""
    logged = np.asarray(data.action)
    if (per_action := choices if np.ndim(choices) == 2 else data.next_mask) is not None:
        first = min(logged.min(), 0)
        return range(first, first + np.shape(per_action)[1])
    every = np.concatenate([logged, _core.read_integers(choices, "the policy's actions")])
    return range(min(every.min(), 0), every.max() + 1)
