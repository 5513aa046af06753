"""Fast, exact value-function approximation for reinforcement learning."""

from fastvfa import envs
from fastvfa._core import DivergenceError
from fastvfa.data import Transitions
from fastvfa.envs import FiniteMDP
from fastvfa.features import (
    RBF,
    ActionInput,
    Bias,
    Concat,
    DenseInput,
    Features,
    Fourier,
    OneHot,
    Polynomial,
    SparseInput,
    TileCoder,
)
from fastvfa.interaction.history import History
from fastvfa.interaction.playing import Evaluation, collect, evaluate
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import Predictor
from fastvfa.learners.td import TD, ExpectedSarsa, QLearning, Sarsa, TrueOnlineSarsa, TrueOnlineTD
from fastvfa.saving import load
from fastvfa.schedules import Anneal, Decay

__version__ = "0.1.0"

__all__ = [
    "RBF",
    "TD",
    "ActionInput",
    "Agent",
    "Anneal",
    "Bias",
    "Concat",
    "Decay",
    "DenseInput",
    "DivergenceError",
    "Evaluation",
    "ExpectedSarsa",
    "Features",
    "FiniteMDP",
    "Fourier",
    "History",
    "OneHot",
    "Polynomial",
    "Predictor",
    "QLearning",
    "Sarsa",
    "SparseInput",
    "TileCoder",
    "Transitions",
    "TrueOnlineSarsa",
    "TrueOnlineTD",
    "collect",
    "envs",
    "evaluate",
    "load",
]
