"""Environments by id."""

from collections.abc import Callable
from typing import Any

import gymnasium

from fastvfa._arguments import instance_of
from fastvfa.envs.classic_control import Acrobot, CartPole, MountainCar
from fastvfa.envs.native import NativeEnv

NATIVE: dict[str, Callable[..., NativeEnv]] = {
    "MountainCar-v0": MountainCar,
    "CartPole-v1": CartPole,
    "Acrobot-v1": Acrobot,
}


def make(id: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    """The native environment with this id if there is one, or else Gymnasium's."""
    if instance_of(id, str, "id", "an environment id") in NATIVE:
        return NATIVE[id](**settings)
    return make_gymnasium(id, **settings)


def make_gymnasium(id: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(id, **settings)
    except (gymnasium.error.Error, ImportError) as error:
        raise ValueError(f"cannot make the environment {id!r}: {error}") from error
