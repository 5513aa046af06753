"""Learning from a log, applying the result to a table, and estimating a policy's value."""

from fastvfa.offline.fitting import TableFit, fit_table
from fastvfa.offline.predicting import predict_table
from fastvfa.offline.value import ValueEstimate, estimate_value

__all__ = ["TableFit", "ValueEstimate", "estimate_value", "fit_table", "predict_table"]
