"""Writing an update rule of your own, in Python or as a C function."""

from fastvfa.rules.compiled import (
    add,
    add_trace,
    decay,
    next_probability,
    replace_trace,
    secondary,
    squared_norm,
    step,
    trace_dot,
    value,
    with_action,
)
from fastvfa.rules.rule import Rule
from fastvfa.rules.transition import Transition
from fastvfa.rules.weights import Weights

__all__ = [
    "Rule",
    "Transition",
    "Weights",
    "add",
    "add_trace",
    "decay",
    "next_probability",
    "replace_trace",
    "secondary",
    "squared_norm",
    "step",
    "trace_dot",
    "value",
    "with_action",
]
