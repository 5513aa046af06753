"""A finite MDP as a list of what each action may lead to, and a policy as a table over it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, Integers, floats


class Outcomes(NamedTuple):
    """The first six fields have an entry for each outcome, sorted by state and action."""

    state: Integers
    action: Integers
    next_state: Integers
    chance: Floats
    reward: Floats
    terminates: NDArray[np.bool_]
    terminal: NDArray[np.bool_]  # (S,): the states in which no episode ever acts
    masks: NDArray[np.bool_] | None
    n_actions: int

    @property
    def legal(self) -> NDArray[np.bool_]:
        """A flag for each state and action. No action is ruled out in a terminal state."""
        if self.masks is None:
            return np.ones((len(self.terminal), self.n_actions), bool)
        legal = self.masks | self.terminal[:, None]
        if not (has_action := legal.any(axis=1)).all():
            # A list has no terminal states, only outcomes that terminate.
            stuck = ~has_action & np.isin(np.arange(len(legal)), self.next_state[~self.terminates])
            if stuck.any():
                raise ValueError(f"state {stuck.argmax()} is not terminal, but has no legal action")
        return legal | ~has_action[:, None]


def policy_table(policy: Any, outcomes: Outcomes, observations: NDArray[Any]) -> Floats:
    """Return each action's probability in each state, from a policy in any of its forms."""
    legal, live = outcomes.legal, np.flatnonzero(~outcomes.terminal)
    table: Floats = legal / legal.sum(axis=1, keepdims=True)
    if policy is None:
        return table
    masks = None if outcomes.masks is None else legal[live]
    if hasattr(policy, "probabilities") and not isinstance(policy, type):
        given = _choices_of_agent(policy, observations[live], masks)
    elif callable(policy) and not isinstance(policy, type):
        given = floats([policy(obs) for obs in _each(observations[live])], "the policy's actions")
    else:
        given = floats(policy, "policy")
        if given.shape not in (legal.shape, legal.shape[:1]):
            raise ValueError(
                f"policy has shape {given.shape}; expected {legal.shape[:1]} for actions or "
                f"{legal.shape} for probabilities"
            )
        given = given[live]
    if given.shape[1:] not in ((), legal.shape[1:]):
        raise ValueError(f"policy chooses among {given.shape[-1]} actions; expected {len(legal.T)}")
    chances = given if given.ndim == 2 else 1.0 * (given[:, None] == np.arange(outcomes.n_actions))
    is_valid = (chances >= 0).all(axis=1) & np.isclose(chances.sum(axis=1), 1)
    is_valid &= ~((chances > 0) & ~legal[live]).any(axis=1)
    if not is_valid.all():
        state = live[row := is_valid.argmin()]
        raise ValueError(
            f"policy gives {given[row]} in state {state}; expected one of the legal actions "
            f"{np.flatnonzero(legal[state]).tolist()}, or probabilities of them that sum to 1"
        )
    table[live] = chances / chances.sum(axis=1, keepdims=True)
    return table


def _choices_of_agent(agent: Any, observations: NDArray[Any], masks: Any) -> Floats:
    """Return what the agent does under `evaluate`, as actions or as probabilities."""
    if not hasattr(agent, "_overrides"):  # a policy from `improve`
        return floats(agent.probabilities(observations, masks), "policy")
    if "act" not in agent._overrides():
        return floats(agent.probabilities(observations, masks, greedy=True), "policy")
    options = [{}] * len(observations) if masks is None else [{"mask": mask} for mask in masks]
    pairs = zip(_each(observations), options, strict=True)
    return floats([agent.act(obs, greedy=True, **mask) for obs, mask in pairs], "policy")


def _each(observations: NDArray[Any]) -> list[Any]:
    return observations.tolist() if observations.ndim == 1 else [*observations]
