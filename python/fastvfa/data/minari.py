"""Transitions from a Minari data set."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from fastvfa._arguments import import_extra
from fastvfa.data.transitions import Transitions
from fastvfa.envs.spaces import flat_rows


def read_minari(dataset_or_id: Any) -> Transitions:
    minari = import_extra("minari", "minari")
    dataset = (
        minari.load_dataset(dataset_or_id) if isinstance(dataset_or_id, str) else dataset_or_id
    )
    if not isinstance(dataset, minari.MinariDataset):
        raise TypeError(
            f"dataset_or_id must be a MinariDataset or its id, got {type(dataset).__name__}"
        )
    episodes = [
        _columns(episode, dataset) for episode in dataset.iterate_episodes() if len(episode)
    ]
    if not episodes:
        raise ValueError("the data set has no steps")
    columns: dict[str, Any] = {
        name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]
    }
    return Transitions(**columns)


def _columns(episode: Any, dataset: Any) -> dict[str, NDArray[Any]]:
    obs = flat_rows(dataset.observation_space, episode.observations)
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
    # Continuous actions are left out; a predictor does not need them.
    discrete = isinstance(dataset.action_space, Discrete)
    return {**columns, "action": episode.actions} if discrete else columns
