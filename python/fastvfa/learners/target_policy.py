"""A policy to evaluate, in any form, as the chance of each action in each row."""

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, floats, generator_words
from fastvfa.data.transitions import Transitions, each_row, take
from fastvfa.interaction.python_actors import playing_actor
from fastvfa.learners.agent import Agent

Policy: TypeAlias = Agent | Callable[[Any], Any]

#: The most states that are kept for comparing two functions.
MOST_SAMPLED = 2_000


def chances_in(
    policy: Policy,
    obs: Any,
    masks: NDArray[np.bool_] | None,
    actions: range,
    names: list[str] | None = None,
) -> Floats:
    """An agent is taken as greedy, with its ties shared. A function gives an action or chances."""
    if not isinstance(policy, Agent):
        return read_chances(
            numbered([policy(one) for one in each_row(obs)], names), actions, "the policy's actions"
        )
    if policy.n_actions != len(actions):
        raise ValueError(f"the policy has {policy.n_actions} actions; expected {len(actions)}")
    if policy._overrides() & {"act", "q_values"}:
        with playing_actor(policy, True, generator_words(0)) as actor:
            legal = itertools.repeat(None) if masks is None else masks
            pairs = zip(each_row(obs), legal, strict=False)
            chosen = [actor(0, *pair, None) for pair in pairs] if actor else []
        return read_chances(chosen, policy._actions, "the policy's actions")
    return policy._greedy_probabilities(obs, masks)


def numbered(choices: Any, names: list[str] | None) -> Any:
    """Actions by number, if they were given by name. Unknown names get the next numbers."""
    if not names or not len(choices) or not isinstance(choices[0], str):
        return choices
    numbers = {name.casefold(): number for number, name in enumerate(names)}
    return [numbers.setdefault(str(name).strip().casefold(), len(numbers)) for name in choices]


def read_chances(choices: Any, actions: range, name: str) -> Floats:
    """From an action for each row, or a row of probabilities for each."""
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
    """In each row's next state. After a termination, where nothing is read, the first action."""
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
    """A copy of each row for each next action that it may take, weighted by that chance."""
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
    """Whether two functions are one policy, judged by their answers in these states.

    A function that came back from another process is never the same object, and its code would
    not show what its helpers do.
    """
    if first == second or not states:
        return first == second

    def differences(one: Callable[[Any], Any], other: Callable[[Any], Any]) -> int:
        return sum(not np.array_equal(one(state), other(state)) for state in states)

    # A function that draws its actions at random also disagrees with itself.
    noise = max(differences(first, first), differences(second, second))
    return bool(differences(first, second) <= noise + 6 * np.sqrt(noise))
