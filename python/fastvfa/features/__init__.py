"""Feature maps: from an observation to the vector that a learner is linear in."""

from fastvfa.features.base import Bias, Concat, Features
from fastvfa.features.binary import OneHot, TileCoder
from fastvfa.features.dense import RBF, Fourier, Polynomial
from fastvfa.features.function import FunctionFeatures
from fastvfa.features.inputs import ActionInput, DenseInput, SparseInput
from fastvfa.features.lookup import Lookup

__all__ = [
    "RBF",
    "ActionInput",
    "Bias",
    "Concat",
    "DenseInput",
    "Features",
    "Fourier",
    "FunctionFeatures",
    "Lookup",
    "OneHot",
    "Polynomial",
    "SparseInput",
    "TileCoder",
]
