"""The columns of transitions, from a Minari data set."""

import warnings
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from numpy.typing import NDArray

from fastvfa._arguments import import_extra, instance_of
from fastvfa.envs.spaces import flat_rows, leaves, space_layout


def read_minari(dataset_or_id: Any) -> dict[str, Any]:
    """Return the arguments of `Transitions` for all the episodes."""
    minari = import_extra("minari", "minari")
    is_id = isinstance(dataset_or_id, str)
    dataset = minari.load_dataset(dataset_or_id) if is_id else dataset_or_id
    instance_of(dataset, minari.MinariDataset, "dataset_or_id", "a MinariDataset or its id")
    episodes = [_columns(one, dataset) for one in dataset.iterate_episodes() if len(one)]
    if not episodes:
        raise ValueError("the data set has no steps")
    if any("next_mask" in episode for episode in episodes):
        for episode in episodes:  # where no masks were recorded, every action is legal
            episode.setdefault("next_mask", np.ones((len(episode["obs"]), dataset.action_space.n)))
    columns = {name: np.concatenate([one[name] for one in episodes]) for name in episodes[0]}
    return columns | {"obs_layout": space_layout(dataset.observation_space)}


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
    if not isinstance(dataset.action_space, Discrete):
        return columns | _vector_actions(dataset.action_space, episode.actions)
    # Like the observations, the infos have an entry for the reset and then one for each step.
    for recorded in (episode.infos, episode.observations):
        if isinstance(recorded, dict) and "action_mask" in recorded:
            masks, shape = np.asarray(recorded["action_mask"]), (len(obs), dataset.action_space.n)
            if masks.shape[:1] == shape[:1] and masks[0].size == shape[1]:
                return columns | {"action": episode.actions, "next_mask": masks.reshape(shape)[1:]}
            problem = "action_mask is ignored, as it lacks a flag for each observation and action"
            warnings.warn(problem, stacklevel=2)
    return columns | {"action": episode.actions}


def _vector_actions(space: Any, actions: Any) -> dict[str, NDArray[Any]]:
    """Return the column of actions, or none if they are not numbers: a predictor needs none."""
    parts = [part for _, part in leaves(space)]
    if not all(isinstance(part, Box | Discrete | MultiBinary | MultiDiscrete) for part in parts):
        return {}
    is_real = any(np.issubdtype(part.dtype, np.floating) for part in parts)
    rows = flat_rows(space, actions).astype(np.float64 if is_real else np.int64)
    return {"action": rows[:, None] if rows.ndim == 1 else rows}
