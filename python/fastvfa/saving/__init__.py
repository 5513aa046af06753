"""Saving, loading, pickling and copying."""

from fastvfa.saving.protocol import Saveable, Setting, State, load

__all__ = ["Saveable", "Setting", "State", "load"]
