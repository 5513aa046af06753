"""Logged experience."""

from fastvfa.data.encoding import ObsEncoding
from fastvfa.data.transitions import Transitions

__all__ = ["ObsEncoding", "Transitions"]
