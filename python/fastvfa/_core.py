"""Stands for the extension module of the chosen instruction level. `_core.pyi` describes it."""

import importlib
import sys

from fastvfa._isa import LEVEL

sys.modules[__name__] = importlib.import_module(f"fastvfa._core_{LEVEL}")
