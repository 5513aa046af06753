"""Agents and functions that the loop has to call in Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastvfa import _core

#: `actor(env, obs, mask, outcome)` returns the action for the environment with that index. The
#: outcome is None at the start of an episode, and otherwise (reward, terminated, truncated).
type PythonActor = Callable[[int, Any, Any, tuple[float, bool, bool] | None], Any]


class StochasticPolicy:
    """A fixed policy that draws its actions, and so needs a generator to be played with a seed."""

    def _draw(self, obs: Any, mask: Any, rng: np.random.Generator) -> Any:
        raise NotImplementedError


def learning_actor(agent: Any, last_choices: dict[int, Any]) -> PythonActor:
    """Return an actor that calls a subclass's own `begin` and `step`.

    The agent remembers one last choice, so `last_choices` keeps it for each environment.
    """

    def respond(env: int, obs: Any, mask: Any, outcome: Any) -> Any:
        agent._last_choice = last_choices.get(env, agent._last_choice)
        method = agent.begin if outcome is None else agent.step
        action = method(obs, *outcome or (), **_keyword(mask))
        last_choices[env] = agent._last_choice
        return action

    return respond


@contextmanager
def playing_actor(policy: Any, greedy: bool, generator: list[int]) -> Iterator[PythonActor | None]:
    """Yield an actor that follows this policy, or None if the core can follow it by itself.

    An agent draws from `generator` meanwhile, so that playing is seeded and leaves it untouched.
    """
    is_agent, options = isinstance(policy, _core.Learner), {"greedy": True} if greedy else {}
    rng = np.random.default_rng(generator) if isinstance(policy, StochasticPolicy) else None

    def respond(env: int, obs: Any, mask: Any, outcome: Any) -> Any:
        if outcome and (outcome[1] or outcome[2]):
            return None
        if rng:
            return policy._draw(obs, mask, rng)
        return policy.act(obs, **options, **_keyword(mask)) if is_agent else policy(obs)

    if not is_agent or not policy._overrides() & {"act", "q_values"}:
        yield respond if policy is not None and not is_agent else None
        return
    own = policy._exchange_generator(generator)
    try:
        yield respond
    finally:
        policy._exchange_generator(own)


def _keyword(mask: Any) -> dict[str, Any]:
    """An override need not accept a mask if its environment never gives one."""
    return {} if mask is None else {"mask": mask}
