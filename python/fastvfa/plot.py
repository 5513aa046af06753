"""Plots of learning curves, values and policies. Importing this needs the extra `plot`."""

from fastvfa.integrations.plot import learning_curves, policy_map, sensitivity, value_map

__all__ = ["learning_curves", "policy_map", "sensitivity", "value_map"]
