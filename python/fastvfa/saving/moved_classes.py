"""Opening pickles that name a class by the module that it was in when they were written."""

import importlib
import sys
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

#: For each module that still exists: the module that now has each name that left it.
SPLIT = {
    "fastvfa.learners.batch_control": {"LSTDQ": "fastvfa.learners.lstdq"},
    "fastvfa.learners.forward_view": {"lambda_returns": "fastvfa.learners.returns"},
    "fastvfa.learners.gradient": {
        "ATD": "fastvfa.learners.accelerated",
        "EmphaticTD": "fastvfa.learners.emphatic",
    },
}


def register_earlier_modules() -> None:
    """Put a placeholder in `sys.modules` for each, since that is where pickle looks."""
    for earlier, (current, names) in MOVED.items():
        sys.modules[earlier] = ModuleType(earlier)
        _forward(earlier, dict.fromkeys(names, current))


def forward_moved_names(module: str) -> None:
    """Let pickle find the names that have left one of the modules in `SPLIT`."""
    _forward(module, SPLIT[module])


def _forward(earlier: str, homes: dict[str, str]) -> None:
    def moved(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {earlier!r} has no attribute {name!r}")
        return getattr(importlib.import_module(homes[name]), name)

    vars(sys.modules[earlier])["__getattr__"] = moved
