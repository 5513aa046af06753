"""Chooses the instruction level whose extension module is loaded."""

import os

from fastvfa._cpu import levels

AVAILABLE = levels
LEVEL = os.environ.get("FASTVFA_ISA", "").lower() or AVAILABLE[-1]
if LEVEL not in AVAILABLE:
    raise ImportError(f"FASTVFA_ISA is {LEVEL!r}; this machine runs {', '.join(AVAILABLE)}")
