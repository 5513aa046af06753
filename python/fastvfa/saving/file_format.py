"""The file: an uncompressed ZIP of `manifest.json` and `.npy` arrays, sealed with its SHA-256."""

import hashlib
import json
import math
import os
import zipfile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fastvfa.saving.atomic import replacing

VERSION = 1
MANIFEST = "manifest.json"

# The ZIP's comment, and so the end of the file: this, then the digest of all that comes before it.
SEAL = b"fastvfa sha256:"
DIGEST_SIZE = 64


def write(path: str | os.PathLike[str], tree: Any, arrays: list[NDArray[Any]]) -> None:
    manifest = json.dumps({"version": VERSION, "arrays": len(arrays), "object": tree}, indent=1)
    with replacing(path) as scratch, scratch.open("w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = SEAL + bytes(DIGEST_SIZE)
            archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
            for position, array in enumerate(arrays):
                with archive.open(f"{position}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
        file.write(_digest(file))


def read(path: str | os.PathLike[str]) -> tuple[Any, list[NDArray[Any]]]:
    name = os.fspath(path)
    with open(name, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - len(SEAL) - DIGEST_SIZE, 0))
        if file.read(len(SEAL)) != SEAL:
            raise ValueError(f"{name} is not a fastvfa file, or it is damaged or cut short")
        if _digest(file) != file.read():
            raise ValueError(f"{name} is damaged: its contents do not match its checksum")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_members(archive, size)
        except (
            zipfile.BadZipFile,
            ValueError,
            TypeError,
            KeyError,
            RuntimeError,
            EOFError,
        ) as error:
            raise ValueError(f"{name} cannot be loaded: {error}") from error


def _read_members(archive: zipfile.ZipFile, size: int) -> tuple[Any, list[NDArray[Any]]]:
    members = archive.infolist()
    if any(m.compress_type for m in members) or sum(m.file_size for m in members) > size:
        raise ValueError("its members claim more bytes than it has")
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["version"] != VERSION:
        raise ValueError(
            f"it has format version {manifest['version']}, and this fastvfa reads version "
            f"{VERSION}; upgrade fastvfa"
        )
    arrays = [_read_array(archive, f"{position}.npy") for position in range(manifest["arrays"])]
    return manifest["object"], arrays


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        # NumPy allocates what the header claims before it reads.
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise ValueError(f"its array {name} is cut short")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _digest(file: IO[bytes]) -> bytes:
    """Hash all but the digest's own place, and leave the file there."""
    remaining = file.seek(-DIGEST_SIZE, os.SEEK_END)
    file.seek(0)
    digest = hashlib.sha256()
    while block := file.read(min(remaining, 1 << 20)):
        digest.update(block)
        remaining -= len(block)
    return digest.hexdigest().encode()
