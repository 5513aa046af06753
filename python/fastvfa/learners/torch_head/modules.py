"""PyTorch modules: a network for images, and the parts that go before and after one."""

import math

import torch
from torch import nn

from fastvfa._arguments import Shape, at_least, read_seed, read_shape
from fastvfa.learners.pictures import LARGE_FILTERS, LARGE_SIDE


class Dueling(nn.Module):
    """Turns advantages, followed by the state's value, into action values (Wang 2016).

    Examples
    --------
    >>> import torch
    >>> import fastvfa as fv
    >>> fv.torch.Dueling()(torch.tensor([[1.0, 3.0, 10.0]]))
    tensor([[ 9., 11.]])
    """

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        """Add the state's value to each advantage, less the mean advantage.

        Parameters
        ----------
        outputs : torch.Tensor of shape (batch, n_actions + 1)
            The advantage of each action, then the value of the state.

        Returns
        -------
        torch.Tensor of shape (batch, n_actions)
            The action values.
        """
        advantages, value = outputs[..., :-1], outputs[..., -1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))


class Rescale(nn.Module):
    """Flattens each input, and gives (x − shift)·factor.

    Parameters
    ----------
    shift, factor : torch.Tensor of shape (n_inputs,)
        What is taken from each number of the input, and what the rest is multiplied by.

    Examples
    --------
    >>> Rescale(torch.tensor([1.0]), torch.tensor([0.5]))(torch.tensor([[5.0]]))
    tensor([[2.]])
    """

    shift: torch.Tensor
    factor: torch.Tensor

    def __init__(self, shift: torch.Tensor, factor: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("shift", shift)
        self.register_buffer("factor", factor)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Rescale a batch.

        Parameters
        ----------
        inputs : torch.Tensor of shape (batch, ...)
            Inputs of `n_inputs` numbers each.

        Returns
        -------
        torch.Tensor of shape (batch, n_inputs)
            The rescaled inputs.
        """
        # An exporter follows `shape[0]`, whereas `len` gives it the example's size as a constant.
        return (inputs.reshape(inputs.shape[0], self.shift.shape[0]) - self.shift) * self.factor


class ConvNet(nn.Module):
    """Action values from images: (H, W), (C, H, W), (H, W, C), or a stack with channels.

    Images of 36 pixels a side or more get the network of Mnih and others (2015), and smaller ones
    the single layer of Young and Tian (2019).

    Parameters
    ----------
    obs_shape : tuple of int
        The shape of one observation. Channels are last if that axis is shorter than the third
        from last.
    n_actions : int
        The number of values for each observation.
    scale : float or None, default None
        What inputs are divided by. None means the largest pixel that it has been trained on.
    dueling : bool, default False
        Whether the network ends with `Dueling`.
    layer_norm : bool, default False
        Whether each hidden layer, convolutions included, is normalised before its ReLU.
    seed : int or None, default None
        The seed of the first parameters. PyTorch's global generator is not used.

    Examples
    --------
    >>> import torch
    >>> import fastvfa as fv
    >>> fv.torch.ConvNet((10, 10, 4), 3, seed=0)(torch.zeros(5, 10, 10, 4)).shape
    torch.Size([5, 3])
    """

    largest: torch.Tensor

    def __init__(
        self,
        obs_shape: Shape,
        n_actions: int,
        *,
        scale: float | None = None,
        dueling: bool = False,
        layer_norm: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        shape, n_actions = read_shape(obs_shape, "obs_shape"), at_least(n_actions, 1, "n_actions")
        if len(shape) not in (2, 3, 4):
            raise ValueError(f"obs_shape is {shape}; a convolutional network needs an image")
        if scale is not None and not 0 < scale < math.inf:
            raise ValueError(f"scale must be a positive number or None, got {scale}")
        self.settings = {"scale": scale and float(scale), "dueling": bool(dueling)}
        self.settings["layer_norm"] = layer_norm = bool(layer_norm)
        self.stack_shape = (1,) * (4 - len(shape)) + shape
        frames, *image = self.stack_shape
        self.channels_last = image[2] < image[0]
        channels, *sides = (image[2], *image[:2]) if self.channels_last else image
        channels *= frames

        large = min(sides) >= LARGE_SIDE
        plan = LARGE_FILTERS if large else ((16, min(3, *sides), 1),)
        layers: list[nn.Module] = []
        for filters, kernel, stride in plan:
            layers.append(nn.Conv2d(channels, filters, kernel, stride, device="meta"))
            layers += [*[nn.GroupNorm(1, filters)] * layer_norm, nn.ReLU()]
            channels, sides = filters, [(side - kernel) // stride + 1 for side in sides]
        width = 512 if large else 128
        layers += [nn.Flatten(), nn.Linear(channels * math.prod(sides), width, device="meta")]
        layers += [*[nn.LayerNorm(width)] * layer_norm, nn.ReLU()]
        layers += [nn.Linear(width, n_actions + dueling, device="meta"), *[Dueling()] * dueling]
        self.layers = nn.Sequential(*layers)
        self._draw_parameters(read_seed(seed))
        self.register_buffer("largest", torch.zeros(()))

    def _draw_parameters(self, seed: int | None) -> None:
        """As PyTorch would, but from a generator of its own."""
        generator = torch.Generator()
        generator.seed() if seed is None else generator.manual_seed(seed % 2**64)
        for layer in self.to_empty(device="cpu").layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                bound = layer.weight[0].numel() ** -0.5
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -bound, bound, generator=generator)
            elif isinstance(layer, nn.GroupNorm | nn.LayerNorm):
                layer.reset_parameters()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Give the action values of a batch.

        Parameters
        ----------
        images : torch.Tensor of shape (batch, ...)
            Unscaled pixels.

        Returns
        -------
        torch.Tensor of shape (batch, n_actions)
            The action values.
        """
        images = images.reshape(-1, *self.stack_shape)
        images = images / (self.settings["scale"] or self._seen_scale(images))
        images = (images.movedim(4, 2) if self.channels_last else images).flatten(1, 2)
        values: torch.Tensor = self.layers(images.contiguous(memory_format=torch.channels_last))
        return values

    def _seen_scale(self, images: torch.Tensor) -> torch.Tensor:
        """Neither the type nor the declared bounds tell bytes of 0 and 1 from those up to 255."""
        own = images.detach().abs().amax(dim=(1, 2, 3, 4), keepdim=True)
        if self.training and own.shape[0] > 0:
            self.largest.clamp_(min=own.max())
        # Until training has met one as bright, an image is its own scale.
        scale = torch.maximum(own, self.largest)
        return torch.where(scale > 0, scale, 1)
