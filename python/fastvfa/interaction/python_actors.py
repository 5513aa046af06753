"""Agents and functions that the loop has to call in Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastvfa import _core
from fastvfa._arguments import generator_words
from fastvfa.actions import PassedActions
from fastvfa.actions.passing import random_policy
from fastvfa.interaction.session import EnvSession
from fastvfa.saving import State

#: `actor(env, obs, mask, outcome)` returns the action for the environment with that index. The
#: outcome is None at the start of an episode, and otherwise (reward, terminated, truncated).
type PythonActor = Callable[[int, Any, Any, tuple[float, bool, bool] | None], Any]


class StochasticPolicy:
    """A fixed policy that draws its actions, and so needs a generator to be played with a seed."""

    def _draw(self, obs: Any, mask: Any, rng: np.random.Generator) -> Any:
        raise NotImplementedError


class Draws:
    """The random choices of a fixed policy, which carry on from one stretch of play to the next."""

    def __init__(self, seed: int | None) -> None:
        # Actions get their own random stream, or they would correlate with the environment's noise.
        self.words = generator_words(np.random.SeedSequence(seed).spawn(1)[0])
        self._sampler: Callable[[Any], Any] | None = None

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.words)

    def or_random(self, policy: Any, session: EnvSession) -> Any:
        """Return the policy, with a function in place of None if the core cannot draw actions."""
        if policy is not None or not isinstance(session.grid, PassedActions):
            return policy
        self._sampler = self._sampler or random_policy(session.action_space, self.words)
        return self._sampler

    def state(self) -> State:
        rng = vars(self).get("rng")
        return {"words": self.words, "rng": rng and rng.bit_generator.state}

    @classmethod
    def restored(cls, state: State) -> Self:
        draws = cls(0)
        draws.words = np.array(state["words"], np.uint64).reshape(4).tolist()
        if state["rng"] is not None:
            draws.rng.bit_generator.state = state["rng"]
        return draws


def learning_actor(agent: Any, last_choices: dict[int, Any]) -> PythonActor:
    """Return an actor that calls a subclass's own `begin` and `step`.

    The agent remembers one last choice, so `last_choices` keeps it for each environment.
    """

    def respond(env: int, obs: Any, mask: Any, outcome: Any) -> Any:
        agent._last_choice = last_choices.get(env, agent._last_choice)
        method = agent.begin if outcome is None else agent.step
        action = method(obs, *outcome or (), **_keyword(mask if agent._uses_actions else None))
        last_choices[env] = agent._last_choice
        return action

    return respond


def acts_in_python(policy: Any) -> bool:
    """Tell whether the core needs Python to follow this policy. None is the core's random one."""
    if policy is None:
        return False
    is_agent = isinstance(policy, _core.Learner)
    return not is_agent or bool(policy._overrides() & {"act", "q_values"})


@contextmanager
def playing_actor(policy: Any, greedy: bool, draws: Draws) -> Iterator[PythonActor | None]:
    """Yield an actor that follows this policy, or None if the core can follow it by itself.

    An agent takes the `draws` meanwhile, so that playing is seeded and leaves it untouched.
    """
    if not acts_in_python(policy):
        yield None
        return
    is_agent, options = isinstance(policy, _core.Learner), {"greedy": True} if greedy else {}
    rng = draws.rng if isinstance(policy, StochasticPolicy) else None

    def respond(env: int, obs: Any, mask: Any, outcome: Any) -> Any:
        if outcome and (outcome[1] or outcome[2]):
            return None
        if rng:
            return policy._draw(obs, mask, rng)
        return policy.act(obs, **options, **_keyword(mask)) if is_agent else policy(obs)

    own = policy._exchange_generator(draws.words) if is_agent else None
    try:
        yield respond
    finally:
        if is_agent:
            draws.words = policy._exchange_generator(own)


def _keyword(mask: Any) -> dict[str, Any]:
    """An override need not accept a mask if its environment never gives one."""
    return {} if mask is None else {"mask": mask}
