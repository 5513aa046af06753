"""The policy to be valued, as its probability of each action in each logged transition."""

from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.data.transitions import Transitions, each_row
from fastvfa.learners.agent import Agent
from fastvfa.learners.labelled import Names, encode_for
from fastvfa.learners.target_policy import chances_in, numbered, read_chances
from fastvfa.offline.evaluation.decisions import allowed_actions
from fastvfa.offline.improvement.policy import ImprovedPolicy

MOST_ACTIONS = 10_000


def target_chances(data: Transitions, policy: Any) -> tuple[range, Floats]:
    """Return the actions, and the policy's probability of each in each transition's `obs`.

    The log's actions must be numbered.
    """
    logged = np.asarray(data.action)
    if isinstance(policy, Agent):
        policy._names_with(data)
        obs, actions = data.obs, policy._actions
        if policy.obs_encoding and data.obs_encoding:
            # A new table may have values that the agent's lacked, so read it as `act` would.
            obs, _ = encode_for(
                policy.features, policy.obs_encoding, data.obs_encoding._decoded(obs)
            )
            obs = obs.reshape(len(data), *policy.obs_encoding._shape)
        chances = chances_in(policy, obs, allowed_actions(data), actions)
    elif isinstance(policy, ImprovedPolicy):
        Names(action_names=policy.action_names).check_same(Names.of(data), with_actions=True)
        actions, encoding = policy._actions, data.obs_encoding
        # Another table may number its categories differently, so go back to its cells.
        obs = encoding._decoded(data.obs) if encoding and policy.obs_names else data.obs
        chances = policy.probabilities(obs, allowed_actions(data))
    else:
        asked = (
            [policy(obs) for obs in each_row(data.obs)]
            if callable(policy)
            else _column(policy, data)
        )
        choices = numbered(asked, data.action_names)
        actions = _action_range(data, choices)
        chances = read_chances(choices, actions, "the policy's actions")
    if not np.isin(logged, actions).all():
        taken = f"{logged.min()} to {logged.max()}"
        raise ValueError(
            f"data has the actions {taken}, but the policy {actions[0]} to {actions[-1]}"
        )
    return actions, chances


def _column(column: Any, data: Transitions) -> Any:
    values = np.asarray(column)
    if values.shape[:1] != (len(data),):
        raise ValueError(
            f"policy must be an agent, a function or a column of {len(data)} rows, got "
            f"{type(column).__name__} of shape {values.shape}"
        )
    return values


def _action_range(data: Transitions, choices: Any) -> range:
    """Return a range that holds every action that the log or the policy takes."""
    logged = np.asarray(data.action)
    if (per_action := choices if np.ndim(choices) == 2 else data.next_mask) is not None:
        count = np.shape(per_action)[1]
        first = 0 if logged.min() >= 0 and logged.max() < count else int(logged.min())
        return range(first, first + count)
    every = np.concatenate([logged, _core.read_integers(choices, "the policy's actions")])
    lowest, highest = int(every.min()), int(every.max())
    if highest - lowest >= MOST_ACTIONS:
        raise ValueError(f"the actions go from {lowest} to {highest}; renumber them without gaps")
    return range(lowest, highest + 1)
