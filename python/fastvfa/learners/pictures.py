"""Observations that are pictures: their layout, and how to tell them from other arrays."""

from typing import NamedTuple

from gymnasium import Space
from gymnasium.spaces import Box

# The three layers of Mnih and others (2015) need a picture at least this wide and high.
LARGE_SIDE = 36
# A larger picture fills the memory with detail that a network does not need.
MOST_PIXELS = 128 * 128

type Convolutions = tuple[tuple[int, int, int], ...]

#: The (filters, size, stride) of each layer, for a small picture and for a large one.
SMALL_FILTERS: Convolutions = ((16, 3, 1),)
LARGE_FILTERS: Convolutions = ((32, 8, 4), (64, 4, 2), (64, 3, 1))


class Picture(NamedTuple):
    """The layout of a picture, or of a stack of them."""

    frames: int
    height: int
    width: int
    channels: int
    channels_last: bool

    @property
    def side(self) -> int:
        return min(self.height, self.width)


def picture_of(shape: tuple[int, ...]) -> Picture:
    """Read (H, W), (C, H, W), (H, W, C), or one of those with channels after a stack's axis."""
    if len(shape) not in (2, 3, 4):
        raise ValueError(f"obs_shape is {shape}; a convolutional network needs an image")
    frames, first, middle, last = (1,) * (4 - len(shape)) + shape
    # The two sides of a picture are usually equal. Failing that, the channels are the shorter end.
    is_last = first == middle if middle in (first, last) and len(shape) > 2 else last < first
    if is_last:
        return Picture(frames, first, middle, last, True)
    return Picture(frames, middle, last, first, False)


def picture_in(space: Space[object], frame_stack: int) -> Picture | None:
    """Return the layout of the space's observations if they look like pictures."""
    if not isinstance(space, Box) or len(space.shape) not in (2, 3, 4):
        return None
    picture = picture_of(space.shape)
    if len(space.shape) == 2:
        # A stack of vectors has two axes too, and so has a table of floats.
        is_grey = frame_stack == 1 and str(space.dtype) in ("bool", "uint8")
        return picture if is_grey and picture.side >= 8 else None
    return picture if picture.side >= 5 else None


def check_not_huge(picture: Picture) -> None:
    """Refuse a raw screen, and say how to shrink it."""
    if picture.height * picture.width > MOST_PIXELS:
        raise ValueError(
            f"the observations are pictures of {picture.height} by {picture.width} pixels. "
            "That is more than a network needs or a buffer can hold. Make an Atari game with "
            "frameskip=1, and wrap it in gymnasium.wrappers.AtariPreprocessing. Otherwise use "
            "GrayscaleObservation and ResizeObservation(env, (84, 84)). Then add "
            "FrameStackObservation(env, 4). To keep the size, pass network= or convolutions="
        )
