"""The types of a rule's C function, and the C functions that it may call."""

from ctypes import CFUNCTYPE, POINTER, Structure, c_double, c_int64, c_void_p
from typing import Any, get_type_hints

from fastvfa import _core
from fastvfa.rules.transition import MEMORY_SIZE, Transition

# Each of the transition's types, as ctypes and numba have it.
_TYPES: dict[Any, tuple[Any, str]] = {
    float: (c_double, "float64"),
    int: (c_int64, "int64"),
    bool: (c_int64, "int64"),
    list[float]: (c_double * MEMORY_SIZE, f"NestedArray(float64, ({MEMORY_SIZE},))"),
}
_FIELDS = {name: _TYPES[kind] for name, kind in get_type_hints(Transition).items()}


class TransitionStruct(Structure):
    _fields_ = tuple((name, kinds[0]) for name, kinds in _FIELDS.items())


UpdateFunction = CFUNCTYPE(
    None, POINTER(TransitionStruct), c_void_p, POINTER(c_double), POINTER(c_double)
)

# Numba passes a record by its address.
_RECORD = ", ".join(f"({name!r}, {kinds[1]})" for name, kinds in _FIELDS.items())
UPDATE = f"void(Record.make_c_struct([{_RECORD}]), voidptr, CPointer(float64), CPointer(float64))"


def _call(name: str, result: Any, **arguments: Any) -> Any:
    prototype: Any = CFUNCTYPE(result, c_void_p, *arguments.values())

    class Call(prototype):  # type: ignore[misc]
        _argtypes_, _restype_, _flags_ = prototype._argtypes_, result, prototype._flags_

        def __reduce__(self) -> str:
            return name  # so that a function which calls it can be sent to another process

    function = Call(_core.RULE_CALLS[name])
    function.__doc__ = (
        f"Do what ``Weights.{name}`` does, inside a rule's C function.\n\n"
        f"Call it as ``{name}({', '.join(['weights', *arguments])})``, with every argument. It is "
        "a ctypes function, which numba can also call.\n"
    )
    return function


value = _call("value", c_double, x=c_int64)
decay = _call("decay", None, factor=c_double)
add_trace = _call("add_trace", None, x=c_int64, amount=c_double)
replace_trace = _call("replace_trace", None, x=c_int64, amount=c_double)
step = _call("step", None, amount=c_double)
add = _call("add", None, x=c_int64, amount=c_double)
trace_dot = _call("trace_dot", c_double, x=c_int64)
squared_norm = _call("squared_norm", c_double, x=c_int64)
with_action = _call("with_action", c_int64, x=c_int64, action=c_int64)
next_probability = _call("next_probability", c_double, action=c_int64)
secondary = _call("secondary", c_void_p)
