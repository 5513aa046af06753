"""Features for an environment, from its space and a few random steps in it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.data import Transitions
from fastvfa.envs.spaces import FlatSpace, flat_space
from fastvfa.features import Features, FunctionFeatures
from fastvfa.features.automatic import MOST_DIMENSIONS, table_for, tiles_for
from fastvfa.features.compact import compact_tiles
from fastvfa.interaction.collecting import record
from fastvfa.interaction.session import EnvSession

PROBE_STEPS = 5_000
MOST_LABELS = 100

# Each copy in a vector needs time to move away from its start, or the tiles would be too fine.
LEAST_STEPS_EACH, MOST_STEPS = 500, 1_000_000


def features_for_env(
    session: EnvSession, seed: int | None, compact: bool, columns: int
) -> Features:
    """Methods that learn a step at a time can afford many; least squares needs `compact` ones.

    `columns` is the number of weights for each feature.
    """
    space = flat_space(session.observation_space)
    low, high = space.low.reshape(space.shape), space.high.reshape(space.shape)
    if space.categorical.all() and (table := table_for(low, high)):
        return table
    log = _random_steps(session, space, seed)
    sample = _finite_states(log)
    categorical = space.categorical.reshape(space.shape)
    if not compact:
        return tiles_for(sample, low, high, categorical, columns)
    # A space with very many labels could not afford a cell for each.
    categorical = categorical & (high - low < MOST_LABELS)
    # Good policies go farther than the random one.
    first, last, margin = sample.min(axis=0), sample.max(axis=0), np.ptp(sample, axis=0) / 2
    return compact_tiles(
        np.where(categorical, low, np.maximum(first - margin, np.minimum(low, first))),
        np.where(categorical, high, np.minimum(last + margin, np.maximum(high, last))),
        100_000,
        columns,
        categorical,
        lambda: log,
    )


def function_features_for_env(
    function: Callable[[Any], Any], session: EnvSession, seed: int | None
) -> Features:
    """Return the map of a function that gives a dense vector, whose length one call shows."""
    space, obs = (
        flat_space(session.observation_space),
        record(session, (1, None), None, seed).obs[0],
    )
    try:
        result = _core.read_real_array(function(obs.copy()), "the result of features")
    except Exception as error:
        error.add_note(f"features was given {obs!r}; a tuple or a dict comes as one flat array")
        raise
    if result.ndim != 1:
        raise ValueError(
            f"features returned shape {result.shape}; expected a vector of features. For any other "
            "result, use FunctionFeatures"
        )
    return FunctionFeatures(function, space.shape, len(result), obs_dtype=obs.dtype)


def _random_steps(session: EnvSession, space: FlatSpace, seed: int | None) -> Transitions:
    if space.low.size > MOST_DIMENSIONS:
        raise ValueError(
            f"{session.name} has observations of {space.low.size} numbers, and features are chosen "
            f"for up to {MOST_DIMENSIONS}; pass features= of your own"
        )
    # A stream of its own, so that the probe is not the run's first episodes over again.
    own_seed = np.random.SeedSequence(seed).spawn(1)[0].generate_state(1).item()
    steps = min(max(PROBE_STEPS, LEAST_STEPS_EACH * session.size), MOST_STEPS)
    return record(session, (steps, None), None, own_seed)[:PROBE_STEPS]


def _finite_states(data: Transitions) -> Floats:
    ended = data.next_obs[data.terminated]
    finite = np.isfinite(ended.reshape(len(ended), data.obs[0].size)).all(axis=1)
    return np.concatenate([data.obs, ended[finite]]).astype(np.float64)
