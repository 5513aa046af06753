"""Environments by id."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

from fastvfa._arguments import instance_of
from fastvfa.envs.classic_control import (
    Acrobot,
    CartPole,
    MountainCar,
    MountainCarContinuous,
    Pendulum,
)
from fastvfa.envs.gymnasium_ids import make_gymnasium
from fastvfa.envs.native import NativeEnv
from fastvfa.envs.textbook import NoisyPendulum, baird, boyan_chain, chain_walk, random_walk

NATIVE: dict[str, Callable[..., NativeEnv]] = {
    "MountainCar-v0": MountainCar,
    "CartPole-v1": CartPole,
    "Acrobot-v1": Acrobot,
    "Pendulum-v1": Pendulum,
    "MountainCarContinuous-v0": MountainCarContinuous,
    "RandomWalk19-v0": random_walk,
    "Baird-v0": baird,
    "BoyanChain-v0": boyan_chain,
    "ChainWalk4-v0": partial(chain_walk, 4, rewarded=[1, 2]),
    "ChainWalk20-v0": partial(chain_walk, 20, rewarded=[0, 19]),
    "NoisyPendulum-v0": NoisyPendulum,
}

# Gymnasium's stock registrations. A native environment stands in for an id only while it has these.
_CLASSIC = "gymnasium.envs.classic_control"
TWINS = {
    "MountainCar-v0": (f"{_CLASSIC}.mountain_car:MountainCarEnv", 200, "{}", ()),
    "CartPole-v1": (f"{_CLASSIC}.cartpole:CartPoleEnv", 500, "{}", ()),
    "Acrobot-v1": (f"{_CLASSIC}.acrobot:AcrobotEnv", 500, "{}", ()),
    "Pendulum-v1": (f"{_CLASSIC}.pendulum:PendulumEnv", 200, "{}", ()),
    "MountainCarContinuous-v0": (
        f"{_CLASSIC}.continuous_mountain_car:Continuous_MountainCarEnv",
        999,
        "{}",
        (),
    ),
}


def registration(id: str) -> tuple[Any, ...] | None:
    """Return what decides the environment that Gymnasium makes for this id, if it has the id."""
    spec = gymnasium.registry.get(id)
    if spec is None:
        return None
    wrappers = tuple(map(repr, spec.additional_wrappers))
    return spec.entry_point, spec.max_episode_steps, repr(spec.kwargs), wrappers


def has_native_twin(id: str) -> bool:
    """Tell whether this id has a native environment, and is not registered as something else."""
    return id in NATIVE and registration(id) in (None, TWINS.get(id))


def make(id: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    """Make the native environment with this id if there is one, or else Gymnasium's.

    The native ids are ``MountainCar-v0``, ``CartPole-v1``, ``Acrobot-v1``, ``Pendulum-v1``,
    ``MountainCarContinuous-v0``, ``RandomWalk19-v0``, ``Baird-v0``, ``BoyanChain-v0``,
    ``ChainWalk4-v0``, ``ChainWalk20-v0`` and ``NoisyPendulum-v0``. If you have registered one of
    them with Gymnasium as something else, you get that instead.

    Parameters
    ----------
    id : str
        The environment's id.
    **settings
        Passed to the native environment's constructor, or to ``gymnasium.make``. Native
        environments take `max_episode_steps`, and do not render.

    Returns
    -------
    gymnasium.Env
        A new environment.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.envs.make("CartPole-v1", max_episode_steps=100)
    CartPole(max_episode_steps=100)
    """
    if has_native_twin(instance_of(id, str, "id", "an environment id")):
        return NATIVE[id](**settings)
    return make_gymnasium(id, **settings)
