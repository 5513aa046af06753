"""Bringing what an earlier format saved up to the current one, for files and pickles alike.

Each format has one function for an object's settings and one for its state. They turn what that
format wrote into what the next one writes, so the classes themselves know only the current format.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastvfa.saving import file_format

type Fields = dict[str, Any]


def migrate_settings(version: int, class_name: str, settings: Fields) -> Fields:
    """Return the constructor's arguments, as the current format would have saved them."""
    file_format.check_version(version)
    for earlier in range(version, file_format.VERSION):
        settings = _MIGRATIONS[earlier][0](class_name, settings)
    return settings


def migrate_state(version: int, settings: Fields, state: Fields) -> Fields:
    """Return an object's state, as the current format would have saved it."""
    for earlier in range(version, file_format.VERSION):
        state = _MIGRATIONS[earlier][1](settings, state)
    return state


def _settings_from_1(class_name: str, settings: Fields) -> Fields:
    # In format 1, train_freq=1 meant after each transition, with any number of environments.
    if class_name == "DQN" and settings["train_freq"] == 1:
        settings = settings | {"train_freq": None}
    # Format 1 saved the default epsilon as a schedule, which would now mean plain ε-greedy.
    default = (1.0, 0.01, 2_000) if class_name == "DQN" else (0.2, 0.01, 100_000)
    epsilon: Any = settings.get("epsilon")
    is_default = type(epsilon).__name__ == "Decay" and (*epsilon._settings.values(),) == default
    if is_default and class_name not in ("LSPI", "FittedQ", "LSTDQ", "PGQ"):
        settings = {name: value for name, value in settings.items() if name != "epsilon"}
    return settings


def _state_from_1(settings: Fields, state: Fields) -> Fields:
    if "learner" not in state:
        return state
    core, training = dict(state["learner"]), state.get("training")

    # Format 1 did not record where transitions came from, so it is inferred from what it did save.
    acted = training is not None and (training["loop"]["token"].any() or core["episode"] == 1)
    fitted = bool(state["obs_names"] or core.get("dqn.offline", 0))
    if "dqn.capacity" in core:
        has_log = fitted or core["dqn.capacity"].item() != settings["buffer_size"]
    else:
        has_log = fitted or not acted
    added = {"has_log": has_log, "logs_only": fitted and not acted, "source": 0 if acted else 2}
    if "queue.rows" in core:  # The forward view now ends each row with the ratio for its trace.
        rows = core["queue.rows"].reshape(-1, 8)
        core["queue.rows"] = np.column_stack([rows, rows[:, 3]]).ravel()
    if "secondary.factor" in core:
        core["secondary.share"] = np.ones(1)
    core["held.steps_left"] = np.empty(0, np.int32)
    added |= {
        "level.kept": 0,
        "episode.has_values": 0,
        "lost": 0,
        "episode.digest": 0,
        "dqn.owed_updates": 0,
    }
    if "replay.rows" in core:
        capacity = (
            core["dqn.capacity"].item() if "dqn.capacity" in core else settings["buffer_size"]
        )
        size = min(core["replay.added"].item(), capacity, core["replay.rows"].size)
        core["replay.from_log"] = np.full(size, has_log, np.uint8)
        added["replay.log_size"] = size * bool(has_log and not acted)
    core |= {name: np.array([number], np.int64) for name, number in added.items()}

    for solution in ("solution", "acting"):
        if len(core.get(f"{solution}.support.seen", ())):
            _restore_feature_numbers(core, solution)
    state = state | {"learner": core, "obs_encoding": None, "mask_names": None, "obs_layout": None}
    unknown = {"overridden": False, "left": [0, 0], "draws": None, "held": None}
    return {"env_id": None} | state | {"training": training and training | unknown}


def _restore_feature_numbers(core: Fields, solution: str) -> None:
    """Format 1 counted a feature's visits under the number that its stored transitions gave it."""
    numbered = core[f"{solution}.support.features"].item()
    counts = core[f"{solution}.support.seen"].reshape(-1, numbered)
    features = core["rows.features"][:numbered]
    seen = np.zeros(core[f"{solution}.weights"].size, np.int32).reshape(len(counts), -1)
    seen[:, features] = counts[:, : len(features)]
    core[f"{solution}.support.seen"] = seen.ravel()
    core[f"{solution}.support.features"] = np.array([seen.shape[1]], np.int64)


_MIGRATIONS: dict[
    int, tuple[Callable[[str, Fields], Fields], Callable[[Fields, Fields], Fields]]
] = {1: (_settings_from_1, _state_from_1)}
