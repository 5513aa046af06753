"""The predictor and the agent that learn by a rule of the user's own."""

from typing import Any, Never

from fastvfa import _core
from fastvfa._arguments import Floats, instance_of, one_of
from fastvfa.actions.levels import Levels
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.gradient import SecondaryWeights
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.rules.rule import Rule, c_function, core_functions
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


class _UnsavedRule(Rule):
    """Stands in for the rule of a learner that was loaded from a file, which holds no code."""

    def __init__(self, target: str, uses_level: bool, state: Floats) -> None:
        self.target, self.uses_level, self.state = target, uses_level, state

    def update(self, *_: object) -> Never:
        raise ValueError("a file holds no code, so assign the learner's rule before it learns")


def _read_rule(rule: object) -> Rule:
    checked = instance_of(rule, Rule, "rule", "an instance of a subclass of Rule")
    one_of(checked.target, _core.Target.__members__, "the rule's target")
    _core.read_flag(checked.uses_level, "the rule's uses_level")
    return checked


class _WithOwnRule(SecondaryWeights):
    """What the two learners below share."""

    alpha = StepSizeSetting(defaults.shared_step_size)
    lam = Setting[float]()

    def _make_rule(self, rule: Rule, alpha: Scheduled | None, lam: float) -> _core.Rule:
        self._keep(rule=_read_rule(rule), lam=lam)
        target = _core.Target[rule.target if self._uses_actions else "sampled"]
        options, functions = td_options(self, alpha, lam, target=target), core_functions(rule)
        return self._on_actions(lambda inputs, n: _core.user_rule(inputs, n, options, functions))

    @property
    def rule(self) -> Rule:
        """The rule that it learns by.

        It can be assigned one with the same ``target`` and ``uses_level``. A file holds no code, so
        a learner that `load` opened needs that before it can learn further. The rule is then given
        the ``state`` that was saved.
        """
        rule: Rule = self._settings["rule"]
        return rule

    @rule.setter
    def rule(self, rule: Rule) -> None:
        _read_rule(rule)
        for name in ("target", "uses_level"):
            if (given := getattr(rule, name)) != (own := getattr(self.rule, name)):
                raise ValueError(f"the rule's {name} is {given!r}, but this learner's is {own!r}")
        functions = core_functions(rule)
        if isinstance(self.rule, _UnsavedRule):
            if rule.state.shape != self.rule.state.shape:
                raise ValueError(
                    f"the rule's state has shape {rule.state.shape}, but the saved one has shape "
                    f"{self.rule.state.shape}"
                )
            rule.state = self.rule.state
        _core.set_functions(self, functions)
        self._keep(rule=rule)

    @property
    def _calls_python(self) -> bool:
        return super()._calls_python or c_function(self.rule) is None

    def _check_has_code(self) -> None:
        super()._check_has_code()
        if isinstance(self.rule, _UnsavedRule):
            self.rule.update()

    def _adapts(self) -> bool:
        return super()._adapts() and bool(self.rule.uses_level)

    def _file_settings(self) -> dict[str, Any]:
        outline = {"target": self.rule.target, "uses_level": bool(self.rule.uses_level)}
        return self._settings | {"rule": outline | {"state": self.rule.state.copy()}}

    def _build(self, settings: dict[str, Any]) -> None:
        if isinstance(outline := settings["rule"], dict):
            settings = settings | {"rule": _UnsavedRule(**outline)}
        super()._build(settings)


@with_shared_text
class RulePredictor(_WithOwnRule, Predictor):
    """A predictor of linear state values that learns by a `Rule` of your own.

    Parameters
    ----------
    {features}
    {rule}
    {gamma}
    {rule_alpha}
    {lam}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}

    Examples
    --------
    This rule learns three times as fast from good news as from bad, and so finds an expectile of
    the return in place of its mean.

    >>> import fastvfa as fv
    >>> class Hopeful(fv.Rule):
    ...     def update(self, t, weights):
    ...         error = t.reward + t.discount * t.next_value - weights.value(t.x)
    ...         weights.add(t.x, t.alpha * error * (3 if error > 0 else 1))
    ...         return error
    >>> predictor = fv.RulePredictor(fv.OneHot(1), rule=Hopeful(), alpha=0.002)
    >>> for reward in [0, 1] * 1_000:
    ...     error = predictor.update(0, reward, None, terminated=True)
    >>> round(predictor.predict(0), 2)
    0.75
    """

    def __init__(
        self,
        features: Features,
        *,
        rule: Rule,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        super().__init__(self._make_rule(rule, alpha, _core.read_number(lam, "lam")), gamma, seed)


@with_shared_text
class RuleAgent(_WithOwnRule, Agent):
    """An agent with linear action values that learns by a `Rule` of your own.

    It is not `Optimistic` by default, unless the rule sets ``uses_level``. If the actions have
    several dimensions, the rule sees each combination of their levels as one action.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {rule}
    {gamma}
    {rule_alpha}
    {epsilon}
    {exploration}
    {agent_lam}
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}

    Examples
    --------
    One-step Q-learning:

    >>> import fastvfa as fv
    >>> class Greedy(fv.Rule):
    ...     target = "greatest"
    ...     def update(self, t, weights):
    ...         error = t.reward + t.discount * t.next_value - weights.value(t.x)
    ...         weights.add(t.x, t.alpha * error)
    ...         return error
    >>> agent = fv.RuleAgent(fv.OneHot(1), 2, rule=Greedy(), alpha=1, gamma=0.5)
    >>> for action in [1, 0]:
    ...     error = agent.update(0, action, 4.0, 0)
    >>> agent.q_values(0).tolist()
    [6.0, 4.0]
    """

    _must_list_actions = True

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        rule: Rule,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        lam: float | None = None,
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_spaces(features, n_actions, action_space, levels)
        made = self._make_rule(rule, alpha, defaults.control_lambda(lam, self.features))
        super().__init__(made, gamma, epsilon, exploration, action_start, seed)
