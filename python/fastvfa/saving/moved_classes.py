"""Opening pickles that name a class by the module that it was in when they were written."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

#: For each module of an earlier release: where its classes are now, and their names.
MOVED = {
    "fastvfa.estimation": ("fastvfa.offline", ()),
    "fastvfa.estimation.value": ("fastvfa.offline.evaluation.results", ("ValueEstimate",)),
    "fastvfa.interaction.playing": ("fastvfa.interaction.evaluation", ("Evaluation",)),
    "fastvfa.neural": ("fastvfa.learners", ()),
    "fastvfa.neural.dqn": ("fastvfa.learners.dqn", ("DQN",)),
    "fastvfa.neural.neural_td": ("fastvfa.learners.neural_td", ("NeuralTD",)),
    "fastvfa.neural.torch_modules": (
        "fastvfa.learners.torch_head.modules",
        ("ConvNet", "Dueling", "Rescale"),
    ),
}


def register_earlier_modules() -> None:
    """Put a placeholder in `sys.modules` for each, since that is where pickle looks."""
    for earlier in MOVED:
        placeholder = sys.modules[earlier] = ModuleType(earlier)
        vars(placeholder)["__getattr__"] = partial(_moved_class, earlier)


def _moved_class(earlier: str, name: str) -> Any:
    current, names = MOVED[earlier]
    if name not in names:
        raise AttributeError(f"module {earlier!r} has no attribute {name!r}")
    return getattr(importlib.import_module(current), name)
