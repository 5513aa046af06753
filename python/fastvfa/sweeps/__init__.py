"""Studies of learners over environments, settings and seeds."""

from fastvfa.sweeps.intervals import Difference
from fastvfa.sweeps.result import SweepResult
from fastvfa.sweeps.study import sweep

__all__ = ["Difference", "SweepResult", "sweep"]
