"""Checking a user's C function before the core is given its address."""

import ctypes
import importlib
from ctypes import c_double, c_void_p
from typing import Any


def is_numba(function: object) -> bool:
    return type(function).__module__.startswith("numba.") and hasattr(function, "address")


def is_c_function(function: object) -> bool:
    is_ctypes = isinstance(function, ctypes._CFuncPtr)  # type: ignore[attr-defined]
    return is_ctypes or is_numba(function) or type(function).__module__ == "_cffi_backend"


def address_of(function: Any, name: str, prototype: Any, signature: str) -> int:
    """Return a function's address. Refuse one of the wrong types, which would corrupt memory."""
    if is_numba(function) and "Record" in signature:
        return _numba_address(function, name, signature)
    function = getattr(function, "ctypes", function)  # a numba cfunc
    due = [_ctypes_kind(part) for part in (prototype._restype_, *prototype._argtypes_)]
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        address = ctypes.cast(function, c_void_p).value or 0
        # A function loaded from a library has no declared types, so it has to be trusted.
        parts = function.argtypes is not None and (function.restype, *function.argtypes)
        found = [_ctypes_kind(part) for part in parts] if parts else due
    elif type(function).__module__ == "_cffi_backend":
        address, found = _read_cffi(function)
    else:
        raise TypeError(
            f"{name} must be a numba cfunc, or a ctypes or cffi function, got "
            f"{type(function).__name__}"
        )
    # A result that is not expected is ignored, so it may be of any type.
    if found[1:] != due[1:] or due[0] not in ("void", found[0]):
        raise TypeError(
            f"{name} has the types {found[0]}({', '.join(found[1:])}); expected {signature}"
        )
    return address


def _numba_address(function: Any, name: str, signature: str) -> int:
    sigutils = importlib.import_module("numba.core.sigutils")

    # A cfunc's `ctypes` attribute cannot describe a record, so that is compared as numba has it.
    due, found = sigutils.normalize_signature(signature)[0], function._sig.args
    if found != due:
        raise TypeError(f"{name} has the types {function._sig}; expected those of Rule.UPDATE")
    return int(function.address)


def _ctypes_kind(kind: Any) -> str:
    if kind is None:
        return "void"
    if isinstance(code := kind._type_, str):
        integer = f"int{8 * ctypes.sizeof(kind)}"
        return "pointer" if code == "P" else integer if code in "ilqILQ" else kind.__name__
    return "double*" if code is c_double else "pointer"


def _read_cffi(function: Any) -> tuple[int, list[str]]:
    import cffi

    ffi = cffi.FFI()
    declared = ffi.typeof(function)
    if declared.kind != "function":
        raise TypeError(
            "a cffi object must be a function pointer, such as ffi.addressof(lib, name)"
        )

    def kind_of(part: Any) -> str:
        if part.kind == "pointer":
            return "double*" if part.item.cname == "double" else "pointer"
        whole = "int" in part.cname or part.cname in ("long", "long long")
        return f"int{8 * ffi.sizeof(part)}" if whole else str(part.cname)

    return int(ffi.cast("uintptr_t", function)), [*map(kind_of, (declared.result, *declared.args))]
