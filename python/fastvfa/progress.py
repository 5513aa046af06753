"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


@contextmanager
def stages() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows, on a terminal, what a long job is doing now."""
    with progress_bar(None, "", None, bar_format="{desc} [{elapsed}]") as bar:

        def show(text: str) -> None:
            if bar is not None:
                bar.set_description_str(text)

        yield show


def progress_bar(
    total: int | None, unit: str, show: bool | None, bar_format: str | None = None
) -> "AbstractContextManager[tqdm[NoReturn] | None]":
    """A bar, or None where it would not be shown. `show=None` shows it only on a terminal."""
    if show is None:
        show = sys.stderr is not None and sys.stderr.isatty()
    if not show:
        return nullcontext()
    from tqdm import tqdm  # slow to import, and most programs never show a bar

    return tqdm(
        total=total,
        unit=unit,
        unit_scale=True,
        leave=False,
        mininterval=0.04,
        bar_format=bar_format,
    )
