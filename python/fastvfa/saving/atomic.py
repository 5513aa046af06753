"""Replacing a file all at once, or not at all."""

import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Fail now if `path` could not be written later. Returns it with links followed."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"cannot write {os.fspath(path)}: it is not a regular file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: its folder does not exist")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {os.fspath(path)}: its folder is read-only")
    return target


def check_not_an_input(
    output: str | os.PathLike[str] | None, *inputs: str | os.PathLike[str], kind: str = "file"
) -> None:
    """Fail now if writing `output` would replace one of `inputs`, by any name or link.

    Parameters
    ----------
    output : path or None
        The file that will be written, if any.
    *inputs : path
        The files that are read, or that must otherwise be kept.
    kind : str
        What the message calls an input.
    """
    if output is None:
        return
    # Resolve the path as `replacing` does, so that one such as missing/../input is caught too.
    target = Path(output).resolve()
    for path in inputs:
        both_exist = target.exists() and os.path.exists(path)
        if target.samefile(path) if both_exist else target == Path(path).resolve():
            raise ValueError(
                f"cannot write {os.fspath(output)}: it is {os.fspath(path)}, the {kind} being "
                "read; write the result elsewhere"
            )


@contextmanager
def replacing(
    path: str | os.PathLike[str], *, made_from: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Yield a scratch file beside `path`, which takes its place if the block succeeds.

    Parameters
    ----------
    path : path
        The file to write. If it exists, it keeps its mode.
    made_from : iterable of paths
        Files whose content goes into it. A new file gives its group and others no permission that
        any of these withholds.
    """
    target = check_writable(path)
    scratch = target.with_name(f"{_scratch_prefix(target)}{uuid.uuid4().hex}.tmp")
    inputs = [os.stat(source) for source in made_from]
    try:
        # Restrict it from the start: anyone who opened the empty file could read what is written.
        scratch.touch(_mode_within(0o666, inputs, group=None), exist_ok=False)
        created = scratch.stat()
        if target.exists():
            shutil.copymode(target, scratch)
        elif (mode := _mode_within(created.st_mode, inputs, created.st_gid)) != created.st_mode:
            scratch.chmod(stat.S_IMODE(mode))
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(target: Path) -> None:
    """Delete what killed processes left while they were replacing this file."""
    for scratch in target.parent.glob(f"{_scratch_prefix(target)}*.tmp"):
        with suppress(OSError):
            scratch.unlink()


def _scratch_prefix(target: Path) -> str:
    # The name itself may be as long as the file system allows.
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}."


def _mode_within(mode: int, inputs: list[os.stat_result], group: int | None) -> int:
    """Remove from `mode` what any input denies to non-owners. `group` is the new file's group."""
    for source in inputs:
        mode &= source.st_mode | ~(stat.S_IRWXG | stat.S_IRWXO)
        if group not in (None, source.st_gid):
            # The members of another group count as others to that input.
            mode &= (source.st_mode & stat.S_IRWXO) << 3 | ~stat.S_IRWXG
    return mode
