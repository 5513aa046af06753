"""Environments that run in C++. Each is also a `gymnasium.Env`."""

from fastvfa.envs.classic_control import (
    Acrobot,
    CartPole,
    MountainCar,
    MountainCarContinuous,
    Pendulum,
)
from fastvfa.envs.compiled import CompiledEnv, uniform
from fastvfa.envs.finite_mdp import FiniteMDP
from fastvfa.envs.gymnasium_ids import make_gymnasium
from fastvfa.envs.registry import NATIVE, make
from fastvfa.envs.textbook import NoisyPendulum, baird, boyan_chain, chain_walk, random_walk
from fastvfa.envs.vector import make_vec

#: The ids of the environments that run in C++.
NATIVE_IDS = tuple(NATIVE)

__all__ = [
    "NATIVE_IDS",
    "Acrobot",
    "CartPole",
    "CompiledEnv",
    "FiniteMDP",
    "MountainCar",
    "MountainCarContinuous",
    "NoisyPendulum",
    "Pendulum",
    "baird",
    "boyan_chain",
    "chain_walk",
    "make",
    "make_gymnasium",
    "make_vec",
    "random_walk",
    "uniform",
]
