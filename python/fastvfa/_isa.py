"""Chooses the instruction level whose extension module is loaded."""

import os

from fastvfa._cpu import BUILT, PROCESSOR_LEVEL

_RUNNABLE = ("baseline", "avx2", "avx512")[: PROCESSOR_LEVEL + 1]
AVAILABLE = tuple(level for level in _RUNNABLE if level in BUILT.split())
LEVEL = os.environ.get("FASTVFA_ISA", "").lower() or AVAILABLE[-1]
if LEVEL not in AVAILABLE:
    raise ImportError(f"FASTVFA_ISA is {LEVEL!r}; this machine runs {', '.join(AVAILABLE)}")
