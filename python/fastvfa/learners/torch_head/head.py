"""A PyTorch module as the network of the core's DQN or PQN, which keep the targets and losses."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fastvfa._arguments import Floats, instance_of
from fastvfa.learners.torch_head.adoption import AdoptedModule, shapes_of
from fastvfa.learners.torch_head.checks import check_registered
from fastvfa.learners.torch_head.modules import ConvNet, Dueling
from fastvfa.learners.torch_head.pickling import PortableModule
from fastvfa.saving import State
from fastvfa.saving.protocol import unsaved_function

# The core's numbers for the three copies of the network.
ONLINE, TARGET, AVERAGE = range(3)

# A trial batch cannot take every branch of a module, so real ones are checked this often.
CHECK_INTERVAL = 16


def read_module(
    network: object, shape: tuple[int, ...], given: dict[str, Any], seed: int
) -> torch.nn.Module:
    """Find or build the module that an agent's `network` stands for.

    Parameters
    ----------
    network : object
        A module, "conv", or what a file or a copy holds in place of a module.
    shape : tuple of int
        The shape of one observation.
    given : dict
        The agent's settings, of which `n_actions`, `layer_norm` and any `dueling` are read.
    seed : int
        The seed of a new network's parameters.

    Returns
    -------
    torch.nn.Module
        The caller's own module, or a new `ConvNet`.
    """
    if network is unsaved_function:
        raise ValueError(
            "a file holds a module's tensors but not its code; build the module, and pass it as "
            "fastvfa.load(path, network=module)"
        )
    if network == "conv":
        layers = {"dueling": given.get("dueling", False), "layer_norm": given["layer_norm"]}
        return ConvNet(shape, given["n_actions"], **layers, seed=seed)
    if isinstance(network, dict):  # This is the recipe of a ConvNet, from a file.
        return ConvNet(shape, given["n_actions"], **network)
    if isinstance(network, PortableModule):  # `copy.copy` hands it over as it is.
        return network.module
    module = instance_of(network, torch.nn.Module, "network", "a torch.nn.Module, 'conv' or None")
    if given.get("dueling") and not any(isinstance(part, Dueling) for part in module.modules()):
        raise ValueError(
            "dueling is set, but your module gives the values itself; end it with "
            "fastvfa.torch.Dueling(), or leave dueling out"
        )
    return module


class TorchHead(AdoptedModule):
    """The online, target and average copies of a module, as the core calls them.

    Parameters
    ----------
    module : torch.nn.Module
        Maps a batch of observations to a row of values for each.
    shape : tuple of int
        The shape of one observation.
    n_actions : int
        The number of values in a row.
    device : str or None
        Where to move the module. None leaves it where it is, and "auto" takes a GPU if there is
        one.
    max_grad_norm : float
        The norm that a larger gradient is scaled down to.
    seed : int
        The seed of what the module draws while it is trained.

    Examples
    --------
    >>> head = TorchHead(torch.nn.Linear(1, 1), (1,), 1, None, 10.0, 0)
    >>> head.set_weights(np.array([2.0, 1.0]))
    >>> head.values(TARGET, np.array([[3.0]], np.float32)).item()
    7.0
    """

    def __init__(
        self,
        module: torch.nn.Module,
        shape: tuple[int, ...],
        n_actions: int,
        device: str | None,
        max_grad_norm: float,
        seed: int,
    ) -> None:
        self._seed = seed
        place = None if device is None else _read_device(device)
        super().__init__(module, shape, n_actions, place, max_grad_norm)

    def _forward(self, module: torch.nn.Module, rows: NDArray[Any]) -> torch.Tensor:
        inputs = torch.from_numpy(rows.reshape(len(rows), *self._shape))
        values: torch.Tensor = module(inputs.to(self.device).to(self._dtype))
        return values

    def values(self, which: int, rows: NDArray[Any]) -> NDArray[Any]:
        """Evaluate one of the copies.

        Parameters
        ----------
        which : int
            `ONLINE`, `TARGET` or `AVERAGE`.
        rows : ndarray of shape (n, size)
            Flattened observations.

        Returns
        -------
        ndarray of shape (n, n_actions)
            The action values.
        """
        # Each update starts by asking the target, so no edit is averaged away before it is seen.
        self._follow_edits(thorough=which == TARGET)
        module = (self._online, self._target, self._average)[which].module
        with torch.no_grad():
            return self._forward(module.eval() if module.training else module, rows).numpy(
                force=True
            )

    def values_to_train(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Evaluate the online copy in training mode, for the `descend` that comes next.

        Parameters
        ----------
        rows : ndarray of shape (n, size)
            Flattened observations.

        Returns
        -------
        ndarray of shape (n, n_actions)
            The action values.
        """
        online, updates = self._online, self._adam.updates
        try:
            online.set_training(True)
            with (
                torch.inference_mode(False),
                torch.enable_grad(),
                self._rng.seeded(self._seed + updates),
            ):
                self._outputs = self._forward(online.module, rows)
        finally:
            online.set_training(False)
        if updates % CHECK_INTERVAL == 0:
            check_registered(self._outputs, self._online.trained)
        return self._outputs.numpy(force=True)

    def descend(self, gradients: NDArray[np.float32], learning_rate: float, share: float) -> None:
        """Take one step of Adam, and move the average towards the result.

        Parameters
        ----------
        gradients : ndarray of shape (n, n_actions)
            The gradient of the loss with respect to what `values_to_train` last gave.
        learning_rate : float
            Adam's step size.
        share : float
            The part of the way that the average moves.
        """
        trained, outputs = self._online.trained, self._outputs
        found = torch.autograd.grad(
            outputs, trained, torch.from_numpy(gradients).to(outputs), materialize_grads=True
        )
        # After weights are assigned, the core's average spans a tenth of the updates since then.
        # The core does not hear of edits to the module, so the same rule is applied here.
        share = max(share, 1 / (1 + self._adam.updates / 10))
        with torch.no_grad():
            self._adam.step(found, learning_rate)
            try:
                torch._foreach_lerp_(self._average.trained, trained, share)
                if self._online.has_buffers:
                    torch._foreach_copy_([*self.module.buffers()], [*self._online.module.buffers()])
            finally:
                self._watch.record()

    def start_training(self) -> None:
        """Take on any edits to the module, so that the updates to come do not average them away."""
        self._follow_edits()

    def update_target(self) -> None:
        """Make the target a copy of the online network."""
        self._target.assign(self._online.tensors())

    def reset(self) -> None:
        """Go back to the first parameters."""
        self._follow_edits()
        self._start_from(self._first)

    def get_weights(self) -> Floats:
        """Read the average.

        Returns
        -------
        ndarray of shape (n_weights,)
            The trained parameters, flattened in the module's order.
        """
        self._follow_edits(thorough=False)
        flat = torch.cat([parameter.reshape(-1) for parameter in self._average.trained])
        return _as_array(flat).astype(np.float64)

    def set_weights(self, weights: Floats) -> None:
        """Set every copy, and restart Adam.

        Parameters
        ----------
        weights : ndarray of shape (n_weights,)
            As `get_weights` gives them.
        """
        self._follow_edits()
        trained = self._online.trained
        parts = torch.split(torch.from_numpy(weights), [parameter.numel() for parameter in trained])
        with torch.no_grad():
            for parameter, part in zip(trained, parts, strict=True):
                parameter.copy_(part.reshape(parameter.shape))
        self._start_from(self._online.tensors())

    @property
    def recipe(self) -> dict[str, Any] | None:
        """The settings that rebuild the module if it is a `ConvNet`, and otherwise None."""
        return self.module.settings if type(self.module) is ConvNet else None

    def _groups(self) -> dict[str, dict[str, torch.Tensor]]:
        return {
            "online": self._online.tensors(),
            "target": self._target.tensors(),
            "first": self._first,
            **{
                f"adam.{part}": dict(zip(self._online.trained_names, tensors, strict=True))
                for part, tensors in self._adam.state.items()
            },
            # The caller's module comes last, so that a bad file leaves it as it was.
            "average": self._average.tensors(),
        }

    def state(self) -> State:
        """Copy out all that learning depends on.

        Returns
        -------
        dict
            The tensors of each copy and of Adam as arrays by name, the updates and the seed.
        """
        self._follow_edits()
        return {
            group: {name: _as_array(tensor) for name, tensor in tensors.items()}
            for group, tensors in self._groups().items()
        } | {"updates": self._adam.updates, "seed": self._seed}

    @torch.no_grad()
    def restore(self, state: State) -> None:
        """Take back a state, on a newly built head.

        Parameters
        ----------
        state : dict
            What `state` gave, for a module with the same names and shapes.
        """
        self._adam.updates, self._seed = int(state["updates"]), int(state["seed"])
        for group, tensors in self._groups().items():
            if (own := shapes_of(tensors)) != (saved := shapes_of(state[group])):
                raise ValueError(
                    f"network has the names and shapes {own}, but the saved one {saved}"
                )
            if any(np.isnan(array).any() for array in state[group].values()):
                raise ValueError("the saved network holds NaN")
            for name, tensor in tensors.items():
                tensor.copy_(torch.tensor(state[group][name]))
        self._watch.record()


def _as_array(tensor: torch.Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True).copy()


def _read_device(name: str) -> torch.device:
    if name == "auto":
        name = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {name!r} cannot be used ({error}); pass device='cpu'") from error
