"""The native network, rebuilt as a PyTorch module from its weights."""

import math
from typing import Any

import torch
from torch import nn

from fastvfa._arguments import Floats
from fastvfa.learners.pictures import Picture, picture_of
from fastvfa.learners.torch_head.modules import Dueling, Rescale


class _ChannelsFirst(nn.Module):
    """Turns flat pictures into PyTorch's layout, with every frame's channels side by side."""

    def __init__(self, picture: Picture) -> None:
        super().__init__()
        self.frames, self.height, self.width, self.channels, self.channels_last = picture

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if self.channels_last:
            inputs = inputs.reshape(-1, self.frames, self.height * self.width, self.channels).mT
        return inputs.reshape(-1, self.frames * self.channels, self.height, self.width)


class _FlattenChannelsLast(nn.Module):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs.movedim(1, 3).flatten(1)


def native_twin(
    weights: Floats, shape: tuple[int, ...], n_outputs: int, settings: dict[str, Any]
) -> nn.Sequential:
    """Build the PyTorch twin of a native network.

    Parameters
    ----------
    weights : ndarray
        The native network's flat weights.
    shape : tuple of int
        The shape of one input.
    n_outputs : int
        The number of values for each input.
    settings : dict
        The learner's settings, which describe the layers.

    Returns
    -------
    torch.nn.Sequential
        A module in evaluation mode that gives the native network's values.
    """
    rest = torch.tensor(weights).float()

    def take(*sizes: int) -> torch.Tensor:
        nonlocal rest
        part, rest = rest[: math.prod(sizes)], rest[math.prod(sizes) :]
        return part.reshape(sizes).clone()

    # Layers start on the meta device, since drawing parameters would move PyTorch's generator.
    def filled(layer: nn.Module, **tensors: torch.Tensor) -> nn.Module:
        for name, tensor in tensors.items():
            setattr(layer, name, nn.Parameter(tensor.contiguous()))
        return layer

    size = math.prod(shape)
    layers: list[nn.Module] = [Rescale(take(size), take(size))]
    unit = take(1)
    if settings["convolutions"]:
        picture = picture_of(shape)
        channels, sides = picture.frames * picture.channels, [picture.height, picture.width]
        layers.append(_ChannelsFirst(picture))
        for filters, side, stride in settings["convolutions"]:
            weight = take(side, side, channels, filters).permute(3, 2, 0, 1)
            layer = nn.Conv2d(channels, filters, side, stride, bias=False, device="meta")
            layers.append(filled(layer, weight=weight))
            if settings["layer_norm"] == "all":
                filled(layer, bias=take(filters))
                groups = nn.GroupNorm(1, filters, device="meta")
                layers.append(filled(groups, weight=take(filters), bias=take(filters)))
            layers.append(nn.ReLU())
            channels, sides = filters, [(length - side) // stride + 1 for length in sides]
        layers.append(_FlattenChannelsLast())
        size = channels * math.prod(sides)
    for width in settings["hidden"]:
        linear = nn.Linear(size, width, device="meta")
        layers.append(filled(linear, weight=take(size, width).T, bias=take(width)))
        if settings["layer_norm"]:
            norm = nn.LayerNorm(width, device="meta")
            layers.append(filled(norm, weight=take(width), bias=take(width)))
        layers.append(nn.ReLU())
        size = width
    dueling = settings.get("dueling", False)
    last = nn.Linear(size, width := n_outputs + dueling, device="meta")
    layers.append(filled(last, weight=unit * take(size, width).T, bias=unit * take(width)))
    return nn.Sequential(*layers, *[Dueling()] * dueling).eval()
