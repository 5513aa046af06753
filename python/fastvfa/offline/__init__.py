"""Learning from a log, applying the result to a table, and estimating a policy's value."""

from fastvfa.offline.evaluation.results import Gain, ValueEstimate
from fastvfa.offline.fitting import TableFit, fit_table
from fastvfa.offline.improvement.policy import ImprovedPolicy
from fastvfa.offline.improving import Improvement, improve
from fastvfa.offline.predicting import predict_table
from fastvfa.offline.value import estimate_value

__all__ = [
    "Gain",
    "ImprovedPolicy",
    "Improvement",
    "TableFit",
    "ValueEstimate",
    "estimate_value",
    "fit_table",
    "improve",
    "predict_table",
]
