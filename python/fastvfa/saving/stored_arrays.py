"""The arrays of an open file, which are read when they are asked for."""

import math
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

PIECE_BYTES = 1 << 18  # a piece stays in the cache between its checksum and its copy


class Inline:
    """An array that is listed in the manifest."""

    def __init__(self, dtype: str, shape: list[int], values: list[float]) -> None:
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError(f"it has an array of {dtype!r}; expected numbers")
        self._array = np.array(values, dtype).reshape(shape)

    def whole(self) -> NDArray[Any]:
        return self._array

    def check(self) -> None:
        """The file's digest has covered it."""


class Member:
    """An array in a `.npy` member of the ZIP, whose CRC-32 is checked as its last byte is read."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._member, self._is_read = archive.open(name), False
        self._array: NDArray[Any] | None = None
        np.lib.format.read_magic(self._member)
        shape, is_fortran, self._dtype = np.lib.format.read_array_header_1_0(self._member)
        self._shape, self._order = shape, "F" if is_fortran else "C"
        self.size = math.prod(shape)
        self.is_bytes = self._dtype == np.uint8 and len(shape) == 1
        if self._dtype.hasobject:
            raise ValueError(f"its array {name} holds objects, which only a pickle could load")
        # Check the size first, so that a false header cannot make `whole` exhaust the memory.
        claimed = self._member.tell() + self.size * self._dtype.itemsize
        if claimed != archive.getinfo(name).file_size:
            raise ValueError(f"its array {name} is not of the size that it claims")

    def whole(self) -> NDArray[Any]:
        if self._array is None:
            flat = np.empty(self.size, self._dtype)
            self.read_into(flat.view(np.uint8))
            self._array = flat.reshape(self._shape, order=self._order)  # type: ignore[call-overload]
        return self._array

    def read_into(self, out: NDArray[np.uint8]) -> None:
        """Copy the array's bytes to `out`, which must have just as many. This works only once."""
        self._is_read = True
        for first in range(0, len(out), PIECE_BYTES):
            piece = out[first : first + PIECE_BYTES]
            piece.data[:] = self._member.read(len(piece))

    def check(self) -> None:
        """Read the array if nothing has, so that damage anywhere in the file is reported."""
        if not self._is_read:
            self.whole()


type Stored = Inline | Member
