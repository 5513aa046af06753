"""How an agent's `epsilon` and `exploration` set its policy."""

from typing import ClassVar

from fastvfa import _core
from fastvfa._arguments import instance_of
from fastvfa.learners import defaults
from fastvfa.learners.acting import Acting
from fastvfa.policies import Exploration, Optimistic
from fastvfa.schedules import Schedule, Scheduled, read_scheduled


class Exploring(Acting):
    """The part of an agent that knows its policy."""

    _default_epsilon: ClassVar[Scheduled | None] = defaults.EPSILON
    _can_be_optimistic: ClassVar[bool] = True

    @property
    def epsilon(self) -> Scheduled | None:
        """The probability of a random legal action, as a number or a schedule.

        It is 0 under `Softmax`, and None for the default of `LSPI` and `FittedQ`. Assigning it
        replaces any `exploration` by plain ε-greedy.
        """
        if self.exploration is not None:
            return getattr(self.exploration, "epsilon", 0.0)
        own: Scheduled | None = self._settings.get("epsilon", self._default_epsilon)
        return own

    @epsilon.setter
    def epsilon(self, epsilon: Scheduled | None) -> None:
        self._explore_by(epsilon, None)

    @property
    def exploration(self) -> Exploration | None:
        """The `Optimistic`, `EpsilonGreedy` or `Softmax` that it was given, or else None.

        Assigning it replaces the agent's `epsilon`. Assigning None restores the default policy.
        """
        given: Exploration | None = self._settings.get("exploration")
        return given

    @exploration.setter
    def exploration(self, exploration: Exploration | None) -> None:
        self._explore_by(self._default_epsilon, exploration)

    @property
    def _explores_by_default(self) -> bool:
        return self.exploration is None and "epsilon" not in self._settings

    def _explore_by(self, epsilon: Scheduled | None, exploration: Exploration | None) -> None:
        # A schedule that the user made asks for plain ε-greedy, even if it equals the default.
        default = self._default_epsilon
        if epsilon is not default:
            epsilon = read_scheduled(epsilon, "epsilon")[0]
        if epsilon is default or (not isinstance(default, Schedule) and epsilon == default):
            epsilon = None
        if exploration is None:
            self._set_exploration(self._own_exploration(epsilon))
        else:
            kinds = "an Optimistic, an EpsilonGreedy or a Softmax"
            instance_of(exploration, Exploration, "exploration", kinds)
            if epsilon is not None:
                raise ValueError("epsilon and exploration both set the policy; give only one")
            if isinstance(exploration, Optimistic) and not self._can_be_optimistic:
                raise ValueError(
                    f"{type(self).__name__} cannot explore by Optimistic, which needs a linear "
                    "agent that learns at every step, such as Sarsa"
                )
            self._set_exploration(exploration._native)
        self._keep(epsilon=epsilon, exploration=exploration)
        if epsilon is None:  # A copy that is made without it gets the default again.
            del self._settings["epsilon"]
        self._set_up_level()

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        """Return the policy of an agent with no `exploration`. None is the default `epsilon`."""
        # The default explores only in order to learn. So it is greedy in an agent that has learned
        # from nothing but logs.
        greedy = _core.Greedy.after_logs_only if epsilon is None else _core.Greedy.never
        chance = self._default_epsilon if epsilon is None else epsilon
        return _core.Exploration(read_scheduled(chance, "epsilon")[1], None, greedy, False)

    def _optimism(self, has_default_step: bool) -> tuple[float, float, float]:
        if isinstance(self.exploration, Optimistic):
            multiple = self.exploration.optimism
        else:
            is_default = self._explores_by_default and has_default_step
            multiple = is_default and self._can_be_optimistic
        if not multiple:
            return 0, 0, 1
        pace, lead, lam = defaults.optimism(self.features, self.n_actions)
        return multiple * pace, multiple * lead, lam
