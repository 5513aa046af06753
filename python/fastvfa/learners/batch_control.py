"""Action values and policies from logged rows, by least squares."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, instance_of
from fastvfa.data import Transitions
from fastvfa.data.by_name import in_order
from fastvfa.data.order import require_time_order
from fastvfa.features import RBF, Concat, Fourier, Polynomial, SparseInput, TileCoder
from fastvfa.features.base import Features
from fastvfa.interaction.history import History
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.least_squares import (
    Iterating,
    Mergeable,
    read_ridge,
    read_solver,
)
from fastvfa.learners.target_policy import (
    MOST_SAMPLED,
    Policy,
    next_chances,
    same_function,
    sample_next_states,
    with_next_actions,
)
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.saving.protocol import unsaved_function
from fastvfa.schedules import Scheduled


class LSTDQ(Mergeable, Agent):
    """The action values of a given policy, from anyone's rows (Lagoudakis and Parr 2003).

    `policy` is an agent, taken as greedy, or a function from an observation to an action or to
    each action's chance. With None it is the logged policy: each row's `next_action`, or else the
    action of the row that follows. A truncated row then shows none, and is left out.
    """

    _takes_rho = True
    _audited: ClassVar[bool] = False
    _compact_features = True
    _default_epsilon = 0.0
    ridge = Setting[float | None]()
    solver = Setting[str]()

    # Some of the states that a function was asked about, for `merge` to compare functions on. It
    # has no annotation, so that pickles keep it and files do not.
    _asked_about = tuple[Any, ...]()

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        policy: Policy | None = None,
        gamma: float = defaults.GAMMA,
        ridge: float | None = None,
        solver: str = "auto",
        epsilon: Scheduled = 0.0,
        exploration: Exploration | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions)
        self._keep(ridge=read_ridge(ridge), solver=solver)
        rule = _core.lstd(
            features, self.n_actions, 0, self.ridge, read_solver(solver), self._audited
        )
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
        self.policy = policy

    @property
    def policy(self) -> Policy | None:
        """The policy that it evaluates. A file holds no code, so assign a function after `load`."""
        policy: Policy | None = self._settings["policy"]
        return policy

    @policy.setter
    def policy(self, policy: Policy | None) -> None:
        if not (policy is None or isinstance(policy, Agent) or callable(policy)):
            raise TypeError(
                f"policy must be an agent, a function or None, got {type(policy).__name__}"
            )
        self._settings["policy"] = copy.deepcopy(policy) if isinstance(policy, Agent) else policy

    def _learn_rows(self, data: Transitions, from_scratch: bool) -> None:
        instance_of(data, Transitions, "data", "a Transitions")
        follows_rows = self.policy is None and data.next_action is None and self.n_actions > 1
        if follows_rows and self._bootstraps(data):
            require_time_order(data, "with no policy and no next_action, LSTDQ needs")
        super()._learn_rows(data, from_scratch)

    def _feed_core(self, data: Transitions, from_scratch: bool, source: _core.Source) -> None:
        if self.policy is None:
            return super()._feed_core(data, from_scratch, source)
        chances = next_chances(self.policy, data, self._actions)
        super()._feed_core(with_next_actions(data, chances, self._actions), from_scratch, source)
        if not isinstance(self.policy, Agent):
            self._asked_about = (*sample_next_states(data), *self._asked_about)[:MOST_SAMPLED]

    def _check_same(self, name: str, other: Self) -> None:
        own, theirs = self.policy, other.policy
        if name != "policy" or not (callable(own) and callable(theirs)):
            return super()._check_same(name, other)
        states = [*self._asked_about, *other._asked_about]
        if not same_function(own, theirs, states):
            raise ValueError(
                f"other has policy={theirs!r}, which "
                + ("chooses otherwise than" if states else "cannot be compared with")
                + f" {own!r}; give both learners the same function"
            )

    def _file_settings(self) -> dict[str, Any]:
        # Saved as the class of ours that it extends, such an agent would be another policy.
        if isinstance(self.policy, Agent) and self.policy._overrides() & {"act", "q_values"}:
            return self._settings | {"policy": unsaved_function}
        return self._settings

    def _bootstraps(self, data: Transitions) -> bool:
        return bool(np.any(self.gamma if data.discount is None else data.discount))

    def update(
        self,
        obs: Any,
        action: int,
        reward: float,
        next_obs: Any,
        terminated: bool = False,
        truncated: bool = False,
        **options: Any,
    ) -> None:
        """Learn from one transition. With a policy, that and not `next_action` decides."""
        if self.policy is None or _core.read_flag(terminated, "terminated"):
            super().update(obs, action, reward, next_obs, terminated, truncated, **options)
            return
        row = {
            "action": action,
            "reward": reward,
            "truncated": truncated,
            **options,
            "next_action": None,
        }
        columns: dict[str, Any] = {
            name: [value] for name, value in row.items() if value is not None
        }
        one = Transitions(obs=self._as_batch(obs), next_obs=self._as_batch(next_obs), **columns)
        self._feed_core(one, False, self._source)

    def begin(self, obs: Any, mask: Any = None) -> int:
        """Start an episode, and return the action to take."""
        self._require_own_policy("begin")
        return super().begin(obs, mask)

    def learn(self, *arguments: Any, **options: Any) -> History:
        """Act and learn, evaluating its own behaviour."""
        self._require_own_policy("learn")
        return super().learn(*arguments, **options)

    def _require_own_policy(self, call: str) -> None:
        if self.policy is not None:
            raise ValueError(
                f"{call}() evaluates the agent's own behaviour, but it was given a policy; pass "
                "rows to fit() or update() instead, such as those of collect()"
            )

    def _as_batch(self, obs: Any) -> Any:
        obs = in_order(obs, self.obs_names) if self.obs_names else obs
        if (
            isinstance(obs, tuple)
            and len(obs) == 2
            and np.ndim(obs[0]) == np.ndim(obs[1]) == 1
            and _takes_indices(self.features)
        ):
            return tuple(np.asarray(part)[None] for part in obs)
        return obs if hasattr(obs, "tocsr") else [obs]


def _takes_indices(features: Features) -> bool:
    if isinstance(features, Concat):
        return any(map(_takes_indices, features.parts))
    return isinstance(features, SparseInput)


def _visible_box(features: Features) -> tuple[Floats, Floats] | None:
    """Far outside this, a map clips or fades, and cannot tell a state from those that it knows."""
    if isinstance(features, RBF):
        low, high, margin = (
            features.centers.min(axis=0),
            features.centers.max(axis=0),
            4 * features.width,
        )
    elif isinstance(features, TileCoder | Fourier | Polynomial):
        low, high, margin = (
            features.low,
            features.high,
            np.array((features.high - features.low) / 10),
        )
        margin.flat[getattr(features, "wrap", [])] = np.inf
    else:
        return None
    return np.ravel(low - margin), np.ravel(high + margin)


class _Improving(Iterating, Agent):
    """Never chooses, or bootstraps from, an action that its rows do not support in that state.

    With `epsilon=None` it explores in `learn`, `begin` and `step`, and is greedy elsewhere.
    """

    _make: ClassVar[Callable[[Features, int, _core.IterationOptions], _core.Rule]]
    _compact_features = True
    _default_epsilon = None
    solver = Setting[str]()

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        ridge: float | None = None,
        max_iterations: int | None = None,
        tolerance: float | None = None,
        solver: str = "auto",
        epsilon: Scheduled | None = None,
        exploration: Exploration | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions)
        self._keep(solver=solver)
        most, fine = self._usual_limits(_core.read_number(gamma, "gamma"))
        options = self._iteration_options(
            ridge,
            most if max_iterations is None else max_iterations,
            fine if tolerance is None else tolerance,
            solver,
        )
        rule = type(self)._make(features, self.n_actions, options)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)

    @staticmethod
    def _usual_limits(gamma: float) -> tuple[int, float]:
        """The default `max_iterations` and `tolerance`."""
        raise NotImplementedError

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        if epsilon is not None:
            return super()._own_exploration(epsilon)
        return _core.Exploration(defaults.BATCH_EPSILON._native, None, _core.Greedy.always, False)

    def _allowed(self, obs: Any, legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if self._source is _core.Source.own:  # it has to try an action to support it
            return legal
        return _core.values_one_by_one(self, obs, legal) > np.finfo(float).min

    def supported(self, obs: Any) -> NDArray[np.bool_]:
        """For each action, whether the rows show it near this observation, or each of a batch."""
        obs = in_order(obs, self.obs_names) if self.obs_names else obs
        supported: NDArray[np.bool_] = _core.lack_of_support(self, obs, False) == 0
        if (box := _visible_box(self.features)) is not None:
            rows = _core.read_rows([obs] if supported.ndim == 1 else obs, "obs")
            rows = rows.reshape(*supported.shape[:-1], box[0].size)
            supported &= ((rows >= box[0]) & (rows <= box[1])).all(axis=-1, keepdims=True)
        return supported

    @property
    def unsupported(self) -> Floats:
        """For each action, the share of the logged states near which it was never taken."""
        return _core.last_solve(self)[2]


class LSPI(_Improving):
    """LSTD-Q and greedy improvement in turn (Lagoudakis and Parr 2003).

    If it stops on a cycle or at `max_iterations` (20), it keeps the iterate with the least
    Bellman error.
    """

    _make = _core.lspi

    @staticmethod
    def _usual_limits(gamma: float) -> tuple[int, float]:
        return 20, 1e-5


class FittedQ(_Improving):
    """Regresses on r + γ·max q′, over and over (Ernst, Geurts and Wehenkel 2005).

    Each iteration looks one step further ahead, so the default `max_iterations` and `tolerance`
    follow the horizon, 1 / (1 − γ).
    """

    _make = _core.fitted_q

    @staticmethod
    def _usual_limits(gamma: float) -> tuple[int, float]:
        horizon = min(max(1 / (1 - gamma), 100), 1e7) if gamma < 1 else 1000
        # An iteration that moves the values by ε leaves them ε·horizon from their limit.
        return 20 * round(horizon), 1e-3 / round(horizon)

    def fit(self, data: Transitions) -> Self:
        """Start from scratch and iterate on these rows."""
        super().fit(data)
        if not self.converged and self.max_iterations >= self._usual_limits(self.gamma)[0]:
            warnings.warn(
                f"FittedQ's values were still moving after {self.iterations:,} iterations; lower "
                "gamma, or raise ridge or max_iterations",
                stacklevel=2,
            )
        return self
