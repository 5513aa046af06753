"""Saving, loading, pickling and copying."""

from fastvfa.saving.moved_classes import register_earlier_modules
from fastvfa.saving.protocol import Saveable, Setting, State, load

__all__ = ["Saveable", "Setting", "State", "load"]

register_earlier_modules()
