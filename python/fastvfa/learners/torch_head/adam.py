"""PyTorch's fused Adam, called without the cost of an `Optimizer` object."""

import math
from collections.abc import Sequence

import torch
from torch.optim.adam import adam

from fastvfa._core import DivergenceError

# The moments of a dead unit would sink into denormals, which are slow on a CPU. In this many
# updates, one that was above these sizes cannot get there.
FLUSH_INTERVAL = 100
NEGLIGIBLE_MOMENTS = {"first": 1e-20, "second": 1e-30}


class Adam:
    """Adam with PyTorch's default constants, and a limit on the norm of the gradient.

    Parameters
    ----------
    parameters : list of torch.Tensor
        The tensors that each step changes.
    max_grad_norm : float
        The norm that a larger gradient is scaled down to.

    Attributes
    ----------
    state : dict of str to list of torch.Tensor
        The "first" and "second" moments and the "steps" of each parameter.
    updates : int
        The number of steps since it was made or restarted.

    Examples
    --------
    >>> weight = torch.zeros(1)
    >>> Adam([weight], 10.0).step([torch.ones(1)], 0.5)
    >>> weight
    tensor([-0.5000])
    """

    def __init__(self, parameters: list[torch.Tensor], max_grad_norm: float) -> None:
        self._parameters, self._max_grad_norm = parameters, max_grad_norm
        self.state = {
            "first": [torch.zeros_like(p) for p in parameters],
            "second": [torch.zeros_like(p) for p in parameters],
            "steps": [p.new_zeros((), dtype=torch.float32) for p in parameters],
        }
        self.updates = 0

    def restart(self) -> None:
        """Forget the moments."""
        for tensors in self.state.values():
            torch._foreach_zero_(tensors)
        self.updates = 0

    def step(self, gradients: Sequence[torch.Tensor], learning_rate: float) -> None:
        """Move the parameters. The caller must have turned gradient recording off.

        Parameters
        ----------
        gradients : sequence of torch.Tensor
            The gradient of the loss with respect to each parameter.
        learning_rate : float
            The step size.

        Raises
        ------
        DivergenceError
            If the gradient is not finite. Nothing has then changed.
        """
        # The fused step reads memory in order, so each gradient must lie as its parameter does.
        aligned = [
            g if g.stride() == p.stride() else torch.empty_like(p).copy_(g)
            for g, p in zip(gradients, self._parameters, strict=True)
        ]
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(aligned))).item()
        if not math.isfinite(norm):
            raise DivergenceError(
                f"the network's gradient is {norm}; the likely cause is a learning rate, rewards "
                "or observations that are too large, so lower learning_rate or rescale them"
            )
        if norm > self._max_grad_norm:
            aligned = [*torch._foreach_mul(aligned, self._max_grad_norm / (norm + 1e-6))]
        state = self.state
        adam(
            self._parameters, aligned, state["first"], state["second"], [], state["steps"],
            fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=learning_rate, weight_decay=0.0,
            eps=1e-8, maximize=False,
        )  # fmt: skip
        self.updates += 1
        if self.updates % FLUSH_INTERVAL == 0:
            for name, least in NEGLIGIBLE_MOMENTS.items():
                for moment in state[name]:
                    moment.masked_fill_(moment.abs() < least, 0)
