"""A user's `Rule` as the learner of a sweep."""

import copy
import inspect
from inspect import Parameter
from typing import Any

from fastvfa._arguments import settings_of
from fastvfa.learners.own_rule import RuleAgent
from fastvfa.rules import Rule


class RuleAgents:
    """Makes an agent for each run. It takes the agent's settings, and those of a rule's class."""

    def __init__(self, rule: Rule | type[Rule]) -> None:
        self.rule = rule
        taken = inspect.signature(rule).parameters.values() if isinstance(rule, type) else []
        self._of_rule = {
            p.name for p in taken if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        self._of_agent = {"features", *settings_of(RuleAgent)} - {"rule", "seed", *self._of_rule}
        settings = sorted(self._of_agent | self._of_rule - {"env", "seed"})
        self.__signature__ = inspect.Signature(
            [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("env", "seed")]
            + [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in settings]
        )

    def __call__(self, env: Any, seed: int, **point: Any) -> RuleAgent:
        def among(names: set[str]) -> dict[str, Any]:
            return {name: x for name, x in (point | {"seed": seed}).items() if name in names}

        source = self.rule
        rule = source(**among(self._of_rule)) if isinstance(source, type) else copy.deepcopy(source)
        return RuleAgent.for_env(env, rule=rule, seed=seed, **among(self._of_agent))
