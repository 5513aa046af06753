"""Logged experience."""

from fastvfa.data.transitions import Transitions

__all__ = ["Transitions"]
