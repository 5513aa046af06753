"""The file: an uncompressed ZIP of `manifest.json` and `.npy` arrays, with every byte checked."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fastvfa.saving.atomic import replacing
from fastvfa.saving.stored_arrays import Inline, Member, Stored

VERSION = 2
MANIFEST = "manifest.json"

# The file ends with the ZIP's comment, which is this prefix followed by a digest.
SEAL = b"fastvfa sha256:"
DIGEST_SIZE = 64

# The digest covers this many bytes from the start of each member, which include its headers. The
# member's own CRC-32 covers the rest, so hashing that too would only cost time.
SEALED_START = 1024

# An array this small goes in the manifest, since a member costs far more to read.
MOST_INLINE = 32

_UNREADABLE = (ValueError, TypeError, LookupError, RuntimeError, EOFError, OverflowError)


def write(
    path: str | os.PathLike[str],
    tree: Any,
    arrays: list[NDArray[Any]],
    when_written: Callable[[], None] = lambda: None,
) -> None:
    """Write an object's tree, in the format that its "version" names or else the current one.

    `when_written` is called once the arrays are no longer needed, before the wait for the disk.
    """
    version, tree = tree.get("version", VERSION), {k: tree[k] for k in tree if k != "version"}
    entries = [_inline(array) or f"{position}.npy" for position, array in enumerate(arrays)]
    manifest = json.dumps({"version": version, "object": tree, "arrays": entries})
    with replacing(path) as scratch, scratch.open("w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = SEAL + bytes(DIGEST_SIZE)
            archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
            for entry, array in zip(entries, arrays, strict=True):
                if isinstance(entry, str):
                    with archive.open(entry, "w", force_zip64=True) as member:
                        _write_array(member, np.asarray(array, order="C"))
        when_written()
        file.write(digest(file, archive))


def read(path: str | os.PathLike[str]) -> tuple[Any, list[NDArray[Any]]]:
    """Return the object's tree, with the file's "version" added to it, and its arrays."""
    with opened(path) as (tree, arrays):
        return tree, [array.whole() for array in arrays]


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[tuple[Any, list[Stored]]]:
    """Like `read`, but the block reads the arrays. An error there is given the file's name."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - len(SEAL) - DIGEST_SIZE, 0))
        if file.read(len(SEAL)) != SEAL:
            raise ValueError(f"{name} is not a fastvfa file, or it is damaged or cut short")
        try:
            tree, arrays = _read_manifest(_open_checked(file, size))
            yield tree, arrays
            for array in arrays:
                array.check()
        except zipfile.BadZipFile as error:
            raise ValueError(f"{name} is damaged: {error}") from error
        except (*_UNREADABLE, AttributeError) as error:
            raise ValueError(f"{name} cannot be loaded: {error}") from error


def check_version(version: object) -> None:
    if type(version) is not int or not 1 <= version <= VERSION:
        raise ValueError(
            f"it has format version {version!r}, and this fastvfa reads versions 1 to {VERSION}; "
            "upgrade fastvfa"
        )


def digest(file: IO[bytes], archive: zipfile.ZipFile) -> bytes:
    """Hash every byte that no CRC-32 covers, and leave the file positioned at the digest."""
    end, hashed = file.seek(-DIGEST_SIZE, os.SEEK_END), hashlib.sha256()
    spans = [(member.header_offset, SEALED_START) for member in archive.infolist()]
    last = archive.infolist()[-1]
    for start, length in [*spans, (last.header_offset + last.file_size, end)]:
        if not 0 <= start <= end:
            raise ValueError("a member lies outside the file")
        hashed.update(file.read(min(length, end - file.seek(start))))
    return hashed.hexdigest().encode()


def _open_checked(file: IO[bytes], size: int) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(file)
        members = archive.infolist()
        if any(m.compress_type for m in members) or sum(m.file_size for m in members) > size:
            raise ValueError("its members claim more bytes than it has")
        if members[0].header_offset != 0 or digest(file, archive) != file.read():
            raise ValueError("its contents do not match its checksum")
    except _UNREADABLE as error:
        raise zipfile.BadZipFile(error) from error
    return archive


def _read_manifest(archive: zipfile.ZipFile) -> tuple[Any, list[Stored]]:
    manifest = json.loads(archive.read(MANIFEST))
    check_version(manifest["version"])
    entries = manifest["arrays"]
    # Each member is read once, so a manifest that names it many times cannot exhaust the memory.
    members = {name: Member(archive, name) for name in {e for e in entries if isinstance(e, str)}}
    return manifest["object"] | {"version": manifest["version"]}, [
        members[e] if isinstance(e, str) else Inline(**e) for e in entries
    ]


def _inline(array: NDArray[Any]) -> dict[str, Any] | None:
    if array.size > MOST_INLINE or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        return None
    return {"dtype": array.dtype.str, "shape": array.shape, "values": array.ravel().tolist()}


def _write_array(member: IO[bytes], array: NDArray[Any]) -> None:
    """Write an array in the format of `numpy.save`, without the copies that it makes."""
    np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
    member.write(array.reshape(-1).view(np.uint8).data)
