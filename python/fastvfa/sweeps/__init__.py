"""Running an agent over a grid of settings and seeds."""

from fastvfa.sweeps.result import SweepResult
from fastvfa.sweeps.running import sweep

__all__ = ["SweepResult", "sweep"]
