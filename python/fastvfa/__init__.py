"""Fast, exact value-function approximation for reinforcement learning."""

from fastvfa import envs
from fastvfa._core import DivergenceError
from fastvfa.data import Transitions
from fastvfa.envs import FiniteMDP
from fastvfa.estimation import ValueEstimate, estimate_value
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
from fastvfa.features.compact import features_for
from fastvfa.interaction.history import History
from fastvfa.interaction.playing import Evaluation, collect, evaluate
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import Predictor
from fastvfa.learners.batch_control import LSPI, LSTDQ, FittedQ
from fastvfa.learners.least_squares import LSMC, LSTD, RecursiveLSTD
from fastvfa.learners.regression import ValueRegression
from fastvfa.learners.td import TD, ExpectedSarsa, QLearning, Sarsa, TrueOnlineSarsa, TrueOnlineTD
from fastvfa.neural.dqn import DQN
from fastvfa.replay import PrioritizedReplayBuffer, ReplayBatch, ReplayBuffer
from fastvfa.saving import load
from fastvfa.schedules import Anneal, Decay

__version__ = "0.1.0"

__all__ = [
    "DQN",
    "LSMC",
    "LSPI",
    "LSTD",
    "LSTDQ",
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
    "FittedQ",
    "Fourier",
    "History",
    "OneHot",
    "Polynomial",
    "Predictor",
    "PrioritizedReplayBuffer",
    "QLearning",
    "RecursiveLSTD",
    "ReplayBatch",
    "ReplayBuffer",
    "Sarsa",
    "SparseInput",
    "TileCoder",
    "Transitions",
    "TrueOnlineSarsa",
    "TrueOnlineTD",
    "ValueEstimate",
    "ValueRegression",
    "collect",
    "envs",
    "estimate_value",
    "evaluate",
    "features_for",
    "load",
]
