"""What the commands share: reading values from the command line, and printing results."""

import argparse
import ast
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from fastvfa import Anneal, Decay
from fastvfa._arguments import check_settings, import_extra, one_of
from fastvfa.saving.atomic import check_writable, replacing

AddParser: TypeAlias = Callable[..., argparse.ArgumentParser]
T = TypeVar("T")

SCHEDULES = {"Anneal": Anneal, "Decay": Decay}


def count(text: str) -> int:
    """A positive whole number, as 200000, 200_000 or 2e5."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(number)


def named(choices: Mapping[str, T]) -> Callable[[str], T]:
    """Reads one of the names, whatever its letter case, hyphens and underscores."""

    def plain(name: str) -> str:
        return name.lower().replace("-", "").replace("_", "")

    def read(text: str) -> T:
        for name, choice in choices.items():
            if plain(name) == plain(text):
                return choice
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(choices)}, got {text!r}")

    return read


def add_settings(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help=f"settings of the learner, such as {example}",
    )


def read_settings(assignments: list[str], learner: type) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(f"--set got {assignment!r}; expected NAME=VALUE")
        settings[name] = read_value(text, SCHEDULES)
    check_settings(learner, settings)
    return settings


def read_value(text: str, callables: Mapping[str, Callable[..., Any]]) -> Any:
    """A Python literal, one of the callables applied to literals, or else the text itself."""
    if text.lower() in ("true", "false", "none"):
        text = text.capitalize()
    try:
        node = ast.parse(text, mode="eval").body
        if not (isinstance(node, ast.Call) and ast.unparse(node.func) in callables):
            return ast.literal_eval(node)
        values = [ast.literal_eval(argument) for argument in node.args]
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
    except (SyntaxError, ValueError):
        return text
    return callables[ast.unparse(node.func)](*values, **keywords)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads",
        type=count,
        default=1,
        metavar="N",
        help="for large batches; the result is the same",
    )


def add_plot(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--plot", metavar="FILE", help=f"draw {what}, as PNG, SVG or PDF")


@contextmanager
def plotting(path: str | None, count: int) -> Iterator[list[Any]]:
    """Yields axes and then saves them, or none without a path. A bad path fails before the work."""
    if path is None:
        yield []
        return
    kind = one_of(Path(path).suffix[1:].lower(), ("png", "svg", "pdf"), "the suffix of --plot")
    check_writable(path)
    import_extra("scipy", "plot")
    figure = import_extra("matplotlib.figure", "plot").Figure((6 * count, 4), layout="constrained")
    yield [figure.add_subplot(1, count, place + 1) for place in range(count)]
    with replacing(path) as scratch:
        figure.savefig(scratch, format=kind)


def report(options: argparse.Namespace, result: dict[str, Any], lines: list[str]) -> None:
    text = json.dumps(result) if options.json else "\n".join(lines)
    # The work is done by now, so a name that the terminal cannot show must not fail it.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="where the numbers leave it open"
    )
    parser.add_argument(
        "--encoding", default="utf-8", help="of a CSV file: utf-8, utf-16 or latin-1"
    )


def column_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
