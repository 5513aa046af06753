"""Seeded randomness for a module that draws from PyTorch's global generator, as dropout does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch


class Dice:
    def __init__(self, device: torch.device, probe: Callable[[], object]) -> None:
        """`probe` runs the module once, to see whether it draws at all."""
        self._device = device
        with self._seeded(0):
            before = self._get_state()
            probe()
            self._drawn = not torch.equal(self._get_state(), before)

    def own(self, seed: int) -> AbstractContextManager[None]:
        """Within this, draws follow `seed`. After it, the global generator is as it was."""
        return self._seeded(seed) if self._drawn else nullcontext()

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        theirs = self._get_state()
        self._set_state(torch.Generator(self._device).manual_seed(seed).get_state())
        try:
            yield
        finally:
            self._set_state(theirs)

    def _get_state(self) -> torch.Tensor:
        if self._device.type == "cpu":
            return torch.get_rng_state()
        state: torch.Tensor = torch.get_device_module(self._device).get_rng_state(self._device)
        return state

    def _set_state(self, state: torch.Tensor) -> None:
        if self._device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(self._device).set_rng_state(state, self._device)
