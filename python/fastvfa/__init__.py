"""Fast, exact value-function approximation for reinforcement learning."""

import importlib
from types import ModuleType

from fastvfa import _core, envs, rules, wrappers
from fastvfa._core import DivergenceError
from fastvfa._isa import AVAILABLE as AVAILABLE_LEVELS
from fastvfa._isa import LEVEL as INSTRUCTION_LEVEL
from fastvfa.data import ObsEncoding, Transitions
from fastvfa.envs import FiniteMDP
from fastvfa.features import (
    RBF,
    ActionInput,
    Bias,
    Concat,
    DenseInput,
    Features,
    Fourier,
    FunctionFeatures,
    Lookup,
    OneHot,
    Polynomial,
    SparseInput,
    TileCoder,
)
from fastvfa.features.compact import features_for
from fastvfa.interaction.collecting import collect
from fastvfa.interaction.evaluation import Evaluation, evaluate
from fastvfa.interaction.history import History
from fastvfa.interaction.video import record_video
from fastvfa.learners.accelerated import ATD
from fastvfa.learners.agent import Agent
from fastvfa.learners.batch_control import LSPI, FittedQ
from fastvfa.learners.dqn import DQN
from fastvfa.learners.emphatic import EmphaticTD
from fastvfa.learners.forward_view import (
    LambdaReturn,
    LambdaReturnSarsa,
    MonteCarlo,
    MonteCarloControl,
    NStepSarsa,
    NStepTD,
)
from fastvfa.learners.gradient import GTD2, TDC, TDRC, GreedyGQ
from fastvfa.learners.least_squares import LSMC, LSTD, RecursiveLSTD
from fastvfa.learners.lstdq import LSTDQ
from fastvfa.learners.neural_td import NeuralTD
from fastvfa.learners.own_rule import RuleAgent, RulePredictor
from fastvfa.learners.pgq import PGQ
from fastvfa.learners.pqn import PQN
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.regression import ValueRegression
from fastvfa.learners.returns import lambda_returns
from fastvfa.learners.stream_q import StreamQ
from fastvfa.learners.swift import SwiftSarsa, SwiftTD
from fastvfa.learners.td import TD, ExpectedSarsa, QLearning, Sarsa, TrueOnlineSarsa, TrueOnlineTD
from fastvfa.locations import get_cmake_dir, get_include
from fastvfa.offline import (
    Gain,
    ImprovedPolicy,
    Improvement,
    TableFit,
    ValueEstimate,
    estimate_value,
    fit_table,
    improve,
    predict_table,
)
from fastvfa.policies import EpsilonGreedy, Optimistic, Softmax
from fastvfa.replay import PrioritizedReplayBuffer, ReplayBatch, ReplayBuffer
from fastvfa.rules import Rule
from fastvfa.saving import load
from fastvfa.schedules import Anneal, Decay
from fastvfa.sweeps import Difference, SweepResult, sweep
from fastvfa.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

#: The version of Eigen that the core was compiled with.
EIGEN_VERSION = _core.eigen_version()

__all__ = [
    "ATD",
    "AVAILABLE_LEVELS",
    "DQN",
    "EIGEN_VERSION",
    "GTD2",
    "INSTRUCTION_LEVEL",
    "LSMC",
    "LSPI",
    "LSTD",
    "LSTDQ",
    "PGQ",
    "PQN",
    "RBF",
    "TD",
    "TDC",
    "TDRC",
    "ActionInput",
    "Agent",
    "Anneal",
    "Bias",
    "Concat",
    "Decay",
    "DenseInput",
    "Difference",
    "DivergenceError",
    "EmphaticTD",
    "EpsilonGreedy",
    "Evaluation",
    "ExpectedSarsa",
    "Features",
    "FiniteMDP",
    "FittedQ",
    "Fourier",
    "FunctionFeatures",
    "Gain",
    "GreedyGQ",
    "History",
    "ImprovedPolicy",
    "Improvement",
    "LambdaReturn",
    "LambdaReturnSarsa",
    "Lookup",
    "MonteCarlo",
    "MonteCarloControl",
    "NStepSarsa",
    "NStepTD",
    "NeuralTD",
    "ObsEncoding",
    "OneHot",
    "Optimistic",
    "Polynomial",
    "Predictor",
    "PrioritizedReplayBuffer",
    "QLearning",
    "RecursiveLSTD",
    "ReplayBatch",
    "ReplayBuffer",
    "Rule",
    "RuleAgent",
    "RulePredictor",
    "Sarsa",
    "Softmax",
    "SparseInput",
    "StreamQ",
    "SweepResult",
    "SwiftSarsa",
    "SwiftTD",
    "TableFit",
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
    "fit_table",
    "get_cmake_dir",
    "get_include",
    "get_num_threads",
    "improve",
    "lambda_returns",
    "load",
    "predict_table",
    "record_video",
    "rules",
    "set_num_threads",
    "sweep",
    "wrappers",
]


def __getattr__(name: str) -> ModuleType:
    """The modules that need an extra are imported when they are first used."""
    if name not in ("plot", "sb3", "sklearn", "torch"):
        raise AttributeError(f"module 'fastvfa' has no attribute {name!r}")
    return importlib.import_module(f"fastvfa.{name}")
