"""Environments that run in C++. Each is also a `gymnasium.Env`."""

from fastvfa.envs.classic_control import Acrobot, CartPole, MountainCar
from fastvfa.envs.compiled import CompiledEnv, uniform
from fastvfa.envs.finite_mdp import FiniteMDP
from fastvfa.envs.registry import make
from fastvfa.envs.textbook import NoisyPendulum, baird, boyan_chain, chain_walk, random_walk
from fastvfa.envs.vector import make_vec

__all__ = [
    "Acrobot",
    "CartPole",
    "CompiledEnv",
    "FiniteMDP",
    "MountainCar",
    "NoisyPendulum",
    "baird",
    "boyan_chain",
    "chain_walk",
    "make",
    "make_vec",
    "random_walk",
    "uniform",
]
