"""Seeded randomness for a module that draws from PyTorch's global generator, as dropout does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch


class RngScope:
    """Lends PyTorch's global generator to a module, under a seed of the caller's.

    Parameters
    ----------
    device : torch.device
        The device whose generator the module draws from.
    probe : callable
        Runs the module once. A module that draws nothing is spared the cost of seeding.

    Examples
    --------
    >>> scope = RngScope(torch.device("cpu"), lambda: torch.rand(1))
    >>> before = torch.get_rng_state()
    >>> with scope.seeded(7):
    ...     _ = torch.rand(1)
    >>> torch.equal(torch.get_rng_state(), before)
    True
    """

    def __init__(self, device: torch.device, probe: Callable[[], object]) -> None:
        self._device = device
        with self._forked(0):
            before = self._get_state()
            probe()
            self._draws = not torch.equal(self._get_state(), before)

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        """Make draws follow a seed for a while.

        Parameters
        ----------
        seed : int
            The seed of the draws within the context.

        Returns
        -------
        context manager
            On leaving it, the global generator is as it was.
        """
        return self._forked(seed) if self._draws else nullcontext()

    @contextmanager
    def _forked(self, seed: int) -> Iterator[None]:
        outer_state = self._get_state()
        self._set_state(torch.Generator(self._device).manual_seed(seed).get_state())
        try:
            yield
        finally:
            self._set_state(outer_state)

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
