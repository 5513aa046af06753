"""Transitions from a Minari data set."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from fastvfa._arguments import import_extra
from fastvfa.data.transitions import Transitions


def read_minari(dataset_or_id: Any) -> Transitions:
    minari = import_extra("minari", "minari")
    dataset = (
        minari.load_dataset(dataset_or_id) if isinstance(dataset_or_id, str) else dataset_or_id
    )
    if not isinstance(dataset, minari.MinariDataset):
        raise TypeError(
            f"dataset_or_id must be a MinariDataset or its id, got {type(dataset).__name__}"
        )
    # Continuous actions are left out; a predictor does not need them.
    discrete = isinstance(dataset.action_space, Discrete)
    episodes = [
        _columns(episode, discrete) for episode in dataset.iterate_episodes() if len(episode)
    ]
    if not episodes:
        raise ValueError("the data set has no steps")
    columns: dict[str, Any] = {
        name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]
    }
    return Transitions(**columns)


def _columns(episode: Any, discrete: bool) -> dict[str, NDArray[Any]]:
    obs = _flattened(episode.observations)
    if len(obs) != len(episode) + 1:
        raise ValueError(
            f"episode {episode.id} has {len(obs)} observations for {len(episode)} steps; "
            f"expected {len(episode) + 1}"
        )
    truncated = np.array(episode.truncations, bool)
    truncated[-1] |= not episode.terminations[-1]
    columns = {
        "obs": obs[:-1],
        "reward": episode.rewards,
        "next_obs": obs[1:],
        "terminated": episode.terminations,
        "truncated": truncated,
    }
    return {**columns, "action": episode.actions} if discrete else columns


def _flattened(observations: Any) -> NDArray[Any]:
    """Minari stores a tuple or dict of columns. The features read it in order, by sorted key."""
    if isinstance(observations, dict):
        observations = tuple(observations[key] for key in sorted(observations))
    if not isinstance(observations, tuple):
        return np.asarray(observations)
    return np.hstack([part.reshape(len(part), -1) for part in map(_flattened, observations)])
