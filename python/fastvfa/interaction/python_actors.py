"""Agents and functions that the loop has to call in Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from fastvfa import _core

#: From an observation and its mask, or None, to an action.
Chooser: TypeAlias = Callable[[Any, Any], Any]


class OverriddenSteps:
    """An agent's `begin` and `step`, called with a mask only where the environment gives one."""

    def __init__(self, agent: Any) -> None:
        self._agent = agent

    def begin(self, obs: Any, mask: Any) -> Any:
        return self._agent.begin(obs, **_keyword(mask))

    def step(self, obs: Any, reward: float, terminated: bool, truncated: bool, mask: Any) -> Any:
        return self._agent.step(obs, reward, terminated, truncated, **_keyword(mask))


@contextmanager
def python_chooser(policy: Any, greedy: bool, generator: list[int]) -> Iterator[Chooser | None]:
    """Yield the function that chooses for this policy, or None if the core can do that itself.

    An agent draws from `generator` meanwhile, so that playing is seeded and leaves it untouched.
    """
    if not isinstance(policy, _core.Learner):
        yield None if policy is None else lambda obs, _: policy(obs)
        return
    agent: Any = policy
    if not agent._overrides() & {"act", "q_values"}:
        yield None
        return
    options = {"greedy": True} if greedy else {}
    own = agent._exchange_generator(generator)
    try:
        yield lambda obs, mask: agent.act(obs, **options, **_keyword(mask))
    finally:
        agent._exchange_generator(own)


def _keyword(mask: Any) -> dict[str, Any]:
    return {} if mask is None else {"mask": mask}
