"""Plots of learning curves, values and policies. Importing this needs the extra `plot`."""

from fastvfa.integrations.plot import learning_curves, policy_map, sensitivity, value_map
from fastvfa.integrations.plot_reports import policy_changes, value_intervals

__all__ = [
    "learning_curves",
    "policy_changes",
    "policy_map",
    "sensitivity",
    "value_intervals",
    "value_map",
]
