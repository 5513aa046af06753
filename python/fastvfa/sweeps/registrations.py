"""Carrying Gymnasium's registry to a sweep's worker processes.

A worker starts with Gymnasium's own ids alone. It would lack one that the user's script registered,
and would silently make the stock environment for one that the script changed.
"""

import dataclasses
import pickle
from contextlib import suppress
from functools import cached_property
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from fastvfa._arguments import import_extra

# In a worker: the pickled specs that it last took over. A cluster's workers serve many sweeps.
_installed: dict[str, bytes] = {}


class Registrations:
    """Unpickling this makes the registry what it was in the process that pickled it."""

    @cached_property
    def _specs(self) -> dict[str, bytes]:
        dumps, specs = import_extra("cloudpickle", "sweep").dumps, {}
        for id, spec in gymnasium.registry.items():
            # A spec that cannot be pickled is left empty, so only a sweep that uses it fails.
            with suppress(Exception):
                specs[id] = b""
                specs[id] = dumps(_self_contained(spec))
        return specs

    def __reduce__(self) -> tuple[Any, ...]:
        return _install, (self._specs,)


def _self_contained(spec: EnvSpec) -> EnvSpec:
    """Replace an entry point in the user's script, which a worker cannot import, by its object."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _install(specs: dict[str, bytes]) -> Registrations:
    for id in [*_installed.keys() | specs.keys()]:
        if _installed.get(id) == specs.get(id):
            continue
        try:
            gymnasium.registry[id] = pickle.loads(specs[id])
        except Exception:  # Remove the id, so that the worker cannot make a different environment.
            gymnasium.registry.pop(id, None)
    _installed.clear()
    _installed.update(specs)
    return Registrations()
