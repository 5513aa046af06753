"""Turning a policy to evaluate, in any of its forms, into the probability of each action."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, floats
from fastvfa.data.transitions import Transitions, each_row, take
from fastvfa.interaction.python_actors import Draws, playing_actor
from fastvfa.learners.agent import Agent

type Policy = Agent | Callable[[Any], Any]

#: The most states that are kept for comparing two functions.
MOST_SAMPLED = 2_000


def chances_in(
    policy: Policy,
    obs: Any,
    masks: NDArray[np.bool_] | None,
    actions: range,
    names: list[str] | None = None,
) -> Floats:
    """Return each action's probability in each of a batch of observations.

    An agent is taken as greedy, and its tied actions share their probability. A function may return
    an action or a probability for each.
    """
    if not isinstance(policy, Agent):
        return read_chances(
            numbered([policy(one) for one in each_row(obs)], names), actions, "the policy's actions"
        )
    if policy.n_actions != len(actions):
        raise ValueError(f"the policy has {policy.n_actions} actions; expected {len(actions)}")
    if policy._overrides() & {"act", "q_values"}:
        with playing_actor(policy, True, Draws(0)) as actor:
            legal = itertools.repeat(None) if masks is None else masks
            pairs = zip(each_row(obs), legal, strict=False)
            chosen = [actor(0, *pair, None) for pair in pairs] if actor else []
        return read_chances(chosen, policy._actions, "the policy's actions")
    return policy._greedy_probabilities(obs, masks)


def numbered(choices: Any, names: list[str] | None) -> Any:
    """Return the actions as numbers, if they are names. Unknown names get the next free numbers."""
    if not names or not len(choices) or not isinstance(choices[0], str):
        return choices
    numbers = {name.casefold(): number for number, name in enumerate(names)}
    return [numbers.setdefault(str(name).strip().casefold(), len(numbers)) for name in choices]


def read_chances(choices: Any, actions: range, name: str) -> Floats:
    """Return probabilities, given an action or a row of probabilities for each observation."""
    given = floats(choices, name)
    if given.ndim == 2 and given.shape[1] == len(actions):
        bad = ~((given >= 0).all(axis=1) & np.isclose(given.sum(axis=1), 1))
        expected = "probabilities that sum to 1"
    elif given.ndim == 1:
        bad = ~np.isin(given, actions)
        expected = f"an action from {actions[0]} to {actions[-1]}"
    else:
        raise ValueError(f"{name} have shape {given.shape}; expected (n,) or (n, {len(actions)})")
    if bad.any():
        raise ValueError(
            f"{name} hold {given[bad.argmax()]} in row {bad.argmax()}; expected {expected}"
        )
    return given if given.ndim == 2 else (given[:, None] == np.array(actions)).astype(float)


def next_chances(policy: Policy, data: Transitions, actions: range) -> Floats:
    """Return each action's probability in each transition's next observation.

    After a termination the next action is never used, so the first action stands in for it.
    """
    if isinstance(policy, Agent):
        policy._names_with(data)
    chances = np.zeros((len(data), len(actions)))
    chances[data.terminated, 0] = 1
    going = np.flatnonzero(~data.terminated)
    masks = None if data.next_mask is None else data.next_mask[going]
    chances[going] = chances_in(
        policy, take(data.next_obs, going), masks, actions, data.action_names
    )
    return chances


def with_next_actions(data: Transitions, chances: Floats, actions: range) -> Transitions:
    """Repeat each transition for each possible next action, weighted by its probability."""
    rows, choices = np.nonzero(chances)
    chosen = data if np.array_equal(rows, np.arange(len(data))) else data[rows]
    weights = chances[rows, choices] * (1 if chosen.rho is None else chosen.rho)
    return chosen._with(next_action=choices + actions.start, rho=weights)


def sample_next_states(data: Transitions) -> list[Any]:
    """Return some of the next observations, spread evenly over the transitions."""
    going = np.flatnonzero(~data.terminated)
    return [*each_row(take(data.next_obs, going[:: len(going) * 2 // MOST_SAMPLED + 1]))]


def same_function(
    first: Callable[[Any], Any], second: Callable[[Any], Any], states: list[Any]
) -> bool:
    """Return whether two functions are the same policy, judged by their results in these states.

    Comparing identity would not do, since a function that came back from another process is a new
    object. Nor would comparing code, which does not show what the functions that it calls do.
    """
    if first == second or not states:
        return first == second

    def differences(one: Callable[[Any], Any], other: Callable[[Any], Any]) -> int:
        return sum(not np.array_equal(one(state), other(state)) for state in states)

    # A function that draws its actions at random also disagrees with itself.
    noise = max(differences(first, first), differences(second, second))
    return bool(differences(first, second) <= noise + 6 * np.sqrt(noise))
