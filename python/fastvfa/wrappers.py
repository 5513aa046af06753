"""Gymnasium wrappers."""

from fastvfa.integrations.wrappers import FeatureObservation

__all__ = ["FeatureObservation"]
