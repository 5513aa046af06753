"""Environments that run in C++. Each is also a `gymnasium.Env`."""

from fastvfa.envs.classic_control import Acrobot, CartPole, MountainCar
from fastvfa.envs.finite_mdp import FiniteMDP
from fastvfa.envs.native import NativeEnv
from fastvfa.envs.registry import NATIVE, make

__all__ = ["NATIVE", "Acrobot", "CartPole", "FiniteMDP", "MountainCar", "NativeEnv", "make"]
