"""Prediction by least squares, which solves (A + ridge·I)w = b for sums A and b over a log."""

import os
import warnings
from typing import Any, Self

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, instance_of, one_of
from fastvfa.data import Transitions
from fastvfa.data.order import require_time_order
from fastvfa.features.base import Features
from fastvfa.features.lookup import is_table
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.base import ALWAYS_ONE, Learner
from fastvfa.learners.labelled import Names
from fastvfa.learners.predictor import Predictor, read_outputs
from fastvfa.saving import Saveable, Setting
from fastvfa.saving.protocol import unsaved_function


class Mergeable(Learner):
    """A learner that keeps sums over its transitions, so that two of them can be added up."""

    _solves = True

    @with_shared_text
    def merge(self, other: Self) -> Self:
        """Add the transitions that another learner has learned from.

        This lets several workers each sum a part of a log. It ends any episode that is still open.

        Parameters
        ----------
        other : object
            A learner of the same class, which is left as it is. Its parameters must be the same,
            apart from `seed`, `epsilon` and `exploration`.

        Returns
        -------
        {returns_self}
        """
        kind = self._public_class
        instance_of(other, kind, "other", f"another {kind.__name__}")
        for name, own in self._settings.items():
            if own is unsaved_function or getattr(other, name) is unsaved_function:
                raise ValueError(f"a file holds no function, so assign {name} again before merging")
            if name not in ("seed", "epsilon", "exploration"):
                self._check_same(name, other)
        names = self._names_with(other)
        _core.merge(self, other)
        self._take_names(names)
        return self

    def _check_same(self, name: str, other: Self) -> None:
        own = self._settings[name]
        theirs = other._settings[name] if name in other._settings else getattr(other, name)
        if not _same(own, theirs):
            raise ValueError(f"other has {name}={theirs!r}; expected {own!r}")


class RateSolving(Learner):
    """A least-squares learner that can solve for differential values and the reward per step."""

    def _reward_rates(self) -> Floats:
        return _core.solved_rates(self)

    def _check_values_end(self, some_terminate: bool) -> None:
        if not self.average_reward:
            super()._check_values_end(some_terminate)

    def _learn_rows(self, data: Transitions, from_scratch: bool) -> None:
        instance_of(data, Transitions, "data", "a Transitions")
        if self.average_reward and has_restarts(data):
            require_time_order(data, "to find where episodes restart, average_reward needs")
        super()._learn_rows(data, from_scratch)

    def _fit_and_solve(self, data: Transitions, names: Names) -> None:
        super()._fit_and_solve(data, names)
        rate, has_default_ridge = self.reward_rate, self._settings["ridge"] is None
        if rate is not None and has_default_ridge and is_table(self.features) and len(data):
            _warn_of_traps(self.weights, data.reward, rate)


def has_restarts(data: Transitions) -> bool:
    """Tell whether any transition terminates, or has a discount, which is a chance of doing so."""
    return bool(data.terminated.any() or (data.discount is not None and (data.discount < 1).any()))


def _warn_of_traps(table: Floats, rewards: Floats, rate: float | Floats) -> None:
    """Warn if some states are never left in the log, so that they alone decide the rate.

    Two values differ by the excess reward that is earned before their paths meet. That is a small
    part of the whole log's, unless the paths take about as long as the log to meet, or never do.
    """
    spread = np.ptp(table.reshape(-1, np.size(rate)), axis=0)
    excess = np.abs(rewards.reshape(len(rewards), -1) - rate)
    rounding = 1e-3 * np.abs(rate)
    if (spread > np.maximum(excess.sum(axis=0) / 4, 25 * excess.max(axis=0)) + rounding).any():
        warnings.warn(
            "the log has states that it never or hardly ever leaves, so reward_rate and the values "
            "may be far off; if the task can leave them, log more steps or pass ridge=0.1",
            skip_file_prefixes=(os.path.dirname(__file__),),
        )


class Iterating(Learner):
    """A learner that iterates over its transitions until the values stop changing."""

    _solves = True
    ridge = Setting[float | None]()
    max_iterations = Setting[int]()
    tolerance = Setting[float]()

    def _iteration_options(
        self, ridge: object, max_iterations: object, tolerance: object, solver: str = "auto"
    ) -> _core.IterationOptions:
        """Record a new learner's settings for iterating, and return them as the core takes them."""
        self._keep(
            ridge=read_ridge(ridge),
            max_iterations=_core.read_integer(max_iterations, "max_iterations"),
            tolerance=_core.read_number(tolerance, "tolerance"),
        )
        return _core.IterationOptions(
            self.ridge,
            read_solver(solver),
            self.max_iterations,
            self.tolerance,
            self.average_reward,
        )

    @property
    def stop_reason(self) -> str:
        """Why the solve stopped: "converged", "cycle" or "max_iterations".

        Reading this solves first, if there are new transitions. Only `LSPI` can cycle.
        """
        return _core.last_solve(self)[0]

    @property
    def converged(self) -> bool:
        """Whether `stop_reason` is "converged"."""
        return self.stop_reason == "converged"

    @property
    def iterations(self) -> int:
        """The number of iterations that the solve took."""
        return _core.last_solve(self)[1]


@with_shared_text
class LSTD(Mergeable, RateSolving, Predictor):
    """Least-squares TD(λ), which solves for the weights that TD(λ) converges to.

    It has no step size. With the importance ratio ρ, it sums over the transitions::

        z ← ρ(γλz + x)
        A = Σ z(x − γx′)ᵀ
        b = Σ zr

    It solves (A + ridge·I)w = b at the end of `fit`, or when the weights are next needed. For a
    prediction after every transition, use `RecursiveLSTD`.

    With `average_reward` it solves Σ z(r − r̄ + x′·w − x·w) = 0 for the weights and the rate r̄
    together. The values then average about zero over the logged states, if the features can
    represent a constant. A termination restarts the task.

    Parameters
    ----------
    {features}
    {gamma}
    {average_reward}
    {lam}
    {ridge}
    {solver}
    {n_outputs}
    {seed}

    Attributes
    ----------
    {outputs_attributes}
    reward_rate : float, ndarray of shape (n_outputs,) or None
        With `average_reward`, the reward per step.

    References
    ----------
    Bradtke and Barto (1996). Linear least-squares algorithms for temporal difference learning.

    {boyan_paper}

    Examples
    --------
    {least_squares_example}
    """

    lam = Setting[float]()
    ridge = Setting[float | None]()
    solver = Setting[str]()
    n_outputs = Setting[int | None]()

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        average_reward: bool = False,
        lam: float = 0.0,
        ridge: float | None = None,
        solver: str = "auto",
        n_outputs: int | None = None,
        seed: int | None = None,
    ) -> None:
        lam, ridge = _core.read_number(lam, "lam"), read_ridge(ridge)
        gamma, average = defaults.read_discount(gamma, average_reward)
        outputs = read_outputs(n_outputs)
        self._keep_features(features)
        self._keep(average_reward=average, lam=lam, ridge=ridge, solver=solver, n_outputs=outputs)
        rule = _core.lstd(features, 1, lam, ridge, read_solver(solver), outputs or 0, average)
        super().__init__(rule, gamma, seed, outputs)


@with_shared_text
class LSMC(LSTD):
    """Least-squares Monte Carlo, which is linear regression on the returns.

    It is `LSTD` with λ = 1. With G for the discounted return that followed each visit, it solves::

        (Σ xxᵀ + ridge·I)w = Σ xG

    A truncated episode bootstraps from the value of its last observation. So with
    `average_reward` it needs many episodes: in one long run, the returns' noise never averages out.

    Parameters
    ----------
    {features}
    {gamma}
    {average_reward}
    {ridge}
    {solver}
    {n_outputs}
    {seed}

    Attributes
    ----------
    {outputs_attributes}
    reward_rate : float, ndarray of shape (n_outputs,) or None
        With `average_reward`, the reward per step.

    References
    ----------
    {boyan_paper}

    Examples
    --------
    {least_squares_example}
    """

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        average_reward: bool = False,
        ridge: float | None = None,
        solver: str = "auto",
        n_outputs: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            features,
            gamma=gamma,
            average_reward=average_reward,
            lam=1,
            ridge=ridge,
            solver=solver,
            n_outputs=n_outputs,
            seed=seed,
        )
        del self._settings["lam"]

    lam = ALWAYS_ONE


@with_shared_text
class RecursiveLSTD(RateSolving, Predictor):
    """Recursive least-squares TD(λ), which has LSTD's solution after every transition.

    It keeps the inverse C of A + ridge·I up to date by the Sherman–Morrison formula. For n features
    that costs O(n²) a transition, where a new solve would cost O(n³). With the TD error δ and the
    importance ratio ρ::

        z ← ρ(γλz + x)
        k = Cz / (1 + (x − γx′)ᵀCz)
        w ← w + kδ
        C ← C − k(x − γx′)ᵀC

    The inverse has to exist from the start, so `ridge` cannot be 0.

    With `average_reward` it has the differential weights and the rate r̄ that `LSTD` would find,
    also after every transition. Its TD error is then r − r̄ + x′·w − x·w.

    Parameters
    ----------
    {features}
    {gamma}
    {average_reward}
    {lam}
    {ridge}
    {seed}

    Attributes
    ----------
    {predictor_attributes}
    reward_rate : float or None
        With `average_reward`, the reward per step.

    References
    ----------
    Xu, He and Hu (2002). Efficient reinforcement learning using recursive least-squares methods.

    Examples
    --------
    {least_squares_example}
    """

    _solves = True
    lam = Setting[float]()
    ridge = Setting[float | None]()

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        average_reward: bool = False,
        lam: float = 0.0,
        ridge: float | None = None,
        seed: int | None = None,
    ) -> None:
        lam, ridge = _core.read_number(lam, "lam"), read_ridge(ridge)
        gamma, average = defaults.read_discount(gamma, average_reward)
        self._keep_features(features)
        self._keep(average_reward=average, lam=lam, ridge=ridge)
        super().__init__(_core.recursive_lstd(features, lam, ridge, average), gamma, seed)


def read_ridge(ridge: object) -> float | None:
    return None if ridge is None else _core.read_number(ridge, "ridge")


def read_solver(solver: object) -> _core.Solver:
    return _core.Solver[one_of(solver, _core.Solver.__members__, "solver")]


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Learner) and isinstance(b, Learner):
        return _same(a.features, b.features) and _same(a.weights, b.weights)
    if isinstance(a, Saveable) and isinstance(b, Saveable):
        return type(a) is type(b) and _same([*a._settings.values()], [*b._settings.values()])
    if isinstance(a, list | tuple) or isinstance(b, list | tuple):
        return type(a) is type(b) and len(a) == len(b) and all(map(_same, a, b, strict=True))
    real = all(isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in (a, b))
    return np.array_equal(a, b, equal_nan=real)
