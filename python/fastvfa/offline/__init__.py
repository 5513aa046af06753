"""How good a policy is, and how sure a log allows one to be."""

from fastvfa.offline.value import FEWEST_EPISODES, ValueEstimate, estimate_value

__all__ = ["FEWEST_EPISODES", "ValueEstimate", "estimate_value"]
