"""Scoring a learner in the middle of its run."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, generator_words
from fastvfa.envs.finite_mdp import FiniteMDP

type Score = Callable[[Any, Any], float]

# The observations of each MDP's states, and their true values, by γ.
_truths: WeakKeyDictionary[FiniteMDP, dict[float, tuple[Any, Floats]]] = WeakKeyDictionary()


class Scorer:
    """Fills in a run's curve, with an environment and random numbers that learning never uses."""

    def __init__(self, score: Score, env: Any, seed: int, curve: Floats) -> None:
        self._score, self._env, self._curve, self._count = score, env, curve, 0
        self._generator = None
        if score is not rms_error:  # which draws nothing, and is often used for very short runs
            env.reset(seed=seed)
            self._generator = generator_words(np.random.SeedSequence(seed).spawn(1)[0])

    def __call__(self, learner: Any) -> None:
        if self._generator is None:
            value = self._score(learner, self._env)
        else:
            own = learner._exchange_generator(self._generator)
            try:
                value = self._score(learner, self._env)
            finally:
                self._generator = learner._exchange_generator(own)
        if not isinstance(value, float):
            value = _read(value)
        if not math.isfinite(value):
            raise _core.DivergenceError(f"the score is {value}")
        self._curve[self._count] = value
        self._count += 1


def _read(value: object) -> float:
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "biuf":
        raise TypeError(f"score must return one number, got {value!r}")
    return float(number)


def rms_error(predictor: Any, env: FiniteMDP) -> float:
    """Return the error against the uniform policy's values, over the states that it can visit."""
    truths = _truths.get(env) or _truths.setdefault(env, {})
    if (truth := truths.get(gamma := predictor.gamma)) is None:
        from fastvfa.envs.dynamic_programming import Model

        visited = Model(env._outcomes).visited(env._settings["start"])
        truth = truths[gamma] = env.observations[visited], env.values(gamma)[visited]
    observations, values = truth
    errors = predictor.predict(observations) - values
    return math.hypot(*errors.tolist()) / math.sqrt(len(errors))  # `hypot` does not overflow.


def why_no_rms_error(predictor: Any, env: Any, policy: Any) -> str | None:
    """Return what keeps `rms_error` from being this predictor's score, if anything does."""
    if not isinstance(env, FiniteMDP):
        return "the environment is not a FiniteMDP"
    if policy is not None:
        return "it follows a policy of yours"
    if predictor.average_reward or getattr(predictor, "n_outputs", None):
        return "it has average_reward or n_outputs"
    return None


def measure_of(score: Score) -> str:
    """Return the name by which tables and plots show a score."""
    name = str(getattr(score, "__name__", ""))
    return "RMS error" if score is rms_error else name if name.isidentifier() else "score"
