"""Progress bars on standard error."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(
    total: int | None, unit: str, show: bool | None
) -> "AbstractContextManager[tqdm[NoReturn] | None]":
    """A bar, or None where it would not be shown. `show=None` shows it only on a terminal."""
    if show is None:
        show = sys.stderr is not None and sys.stderr.isatty()
    if not show:
        return nullcontext()
    from tqdm import tqdm  # slow to import, and most programs never show a bar

    return tqdm(total=total, unit=unit, unit_scale=True, leave=False, mininterval=0.04, delay=0.01)
