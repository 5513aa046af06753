"""Running an agent over a grid of settings and seeds."""

from fastvfa.sweeps.dispatch import sweep
from fastvfa.sweeps.result import SweepResult

__all__ = ["SweepResult", "sweep"]
