"""Environments by id."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

from fastvfa._arguments import instance_of
from fastvfa.envs.classic_control import Acrobot, CartPole, MountainCar
from fastvfa.envs.native import NativeEnv
from fastvfa.envs.textbook import NoisyPendulum, baird, boyan_chain, chain_walk, random_walk

NATIVE: dict[str, Callable[..., NativeEnv]] = {
    "MountainCar-v0": MountainCar,
    "CartPole-v1": CartPole,
    "Acrobot-v1": Acrobot,
    "RandomWalk19-v0": random_walk,
    "Baird-v0": baird,
    "BoyanChain-v0": boyan_chain,
    "ChainWalk4-v0": partial(chain_walk, 4, rewarded=[1, 2]),
    "ChainWalk20-v0": partial(chain_walk, 20, rewarded=[0, 19]),
    "NoisyPendulum-v0": NoisyPendulum,
}

# Gymnasium's own registrations, which are what the twins of these ids reproduce.
_CLASSIC = "gymnasium.envs.classic_control"
TWINS = {
    "MountainCar-v0": (f"{_CLASSIC}.mountain_car:MountainCarEnv", 200, "{}", ()),
    "CartPole-v1": (f"{_CLASSIC}.cartpole:CartPoleEnv", 500, "{}", ()),
    "Acrobot-v1": (f"{_CLASSIC}.acrobot:AcrobotEnv", 500, "{}", ()),
}


def registration(id: str) -> tuple[Any, ...] | None:
    """Return what decides the environment that Gymnasium makes for this id, if it has the id."""
    spec = gymnasium.registry.get(id)
    if spec is None:
        return None
    wrappers = tuple(map(repr, spec.additional_wrappers))
    return spec.entry_point, spec.max_episode_steps, repr(spec.kwargs), wrappers


def has_native_twin(id: str) -> bool:
    """Whether we have this id, and the user has not registered it as something else."""
    return id in NATIVE and registration(id) in (None, TWINS.get(id))


def make(id: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    """The native environment with this id if there is one, or else Gymnasium's."""
    if has_native_twin(instance_of(id, str, "id", "an environment id")):
        return NATIVE[id](**settings)
    return make_gymnasium(id, **settings)


def make_gymnasium(id: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(id, **settings)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise ValueError(f"cannot make the environment {id!r}: {error}") from error
