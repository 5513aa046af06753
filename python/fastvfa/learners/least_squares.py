"""Prediction by least squares: solving (A + ridge·I)w = b, with A and b summed over the rows."""

from typing import Any, Self

import numpy as np

from fastvfa import _core
from fastvfa._arguments import instance_of, one_of
from fastvfa.features.base import Features
from fastvfa.learners import defaults
from fastvfa.learners.base import ALWAYS_ONE, Learner
from fastvfa.learners.predictor import Predictor, read_outputs
from fastvfa.saving import Saveable, Setting
from fastvfa.saving.protocol import unsaved_function


class Mergeable(Learner):
    """Sums from several workers add up."""

    _solves = True

    def merge(self, other: Self) -> Self:
        """Add the rows that `other` has learned from, which must have the same settings."""
        kind = self._public_class
        instance_of(other, kind, "other", f"another {kind.__name__}")
        for name, own in self._settings.items():
            if own is unsaved_function or getattr(other, name) is unsaved_function:
                raise ValueError(f"a file holds no function, so assign {name} again before merging")
            if name not in ("seed", "epsilon", "exploration"):
                self._check_same(name, other)
        names = self._names_with(other)
        _core.merge(self, other)
        self.obs_names, self.action_names = names
        return self

    def _check_same(self, name: str, other: Self) -> None:
        own, theirs = self._settings[name], getattr(other, name)
        if not _same(own, theirs):
            raise ValueError(f"other has {name}={theirs!r}; expected {own!r}")


class Iterating(Learner):
    """Goes over its rows until the values stop moving, and says how that ended."""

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
            self.ridge, read_solver(solver), self.max_iterations, self.tolerance
        )

    @property
    def stop_reason(self) -> str:
        """How the solve ended: "converged", "cycle" or "max_iterations"."""
        return _core.last_solve(self)[0]

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    @property
    def iterations(self) -> int:
        return _core.last_solve(self)[1]


class LSTD(Mergeable, Predictor):
    """LSTD(λ): A = Σ z(x − γx′)ᵀ and b = Σ z·r, where z is TD(λ)'s trace (Boyan 2002).

    It solves when its weights are next needed. `ridge=None` scales a small ridge to the features.
    With `n_outputs`, rewards and predictions are vectors.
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
        lam: float = 0.0,
        ridge: float | None = None,
        solver: str = "auto",
        n_outputs: int | None = None,
        seed: int | None = None,
    ) -> None:
        lam, ridge = _core.read_number(lam, "lam"), read_ridge(ridge)
        outputs = read_outputs(n_outputs)
        self._keep_features(features)
        self._keep(lam=lam, ridge=ridge, solver=solver, n_outputs=outputs)
        rule = _core.lstd(features, 1, lam, ridge, read_solver(solver), n_outputs=outputs or 0)
        super().__init__(rule, gamma, seed, outputs)


class LSMC(LSTD):
    """Least-squares Monte Carlo: regression on the returns. It is LSTD(1).

    A truncated episode bootstraps its tail.
    """

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        ridge: float | None = None,
        solver: str = "auto",
        n_outputs: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            features, gamma=gamma, lam=1, ridge=ridge, solver=solver, n_outputs=n_outputs, seed=seed
        )
        del self._settings["lam"]

    lam = ALWAYS_ONE


class RecursiveLSTD(Predictor):
    """LSTD(λ) by Sherman–Morrison, exact after every row at O(n²) a row (Xu, He and Hu 2002)."""

    _solves = True
    lam = Setting[float]()
    ridge = Setting[float | None]()

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        lam: float = 0.0,
        ridge: float | None = None,
        seed: int | None = None,
    ) -> None:
        lam, ridge = _core.read_number(lam, "lam"), read_ridge(ridge)
        self._keep_features(features)
        self._keep(lam=lam, ridge=ridge)
        super().__init__(_core.recursive_lstd(features, lam, ridge), gamma, seed)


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
        return type(a) is type(b) and len(a) == len(b) and all(map(_same, a, b))
    real = all(isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in (a, b))
    return np.array_equal(a, b, equal_nan=real)
