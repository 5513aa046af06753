"""What the commands share: reading values from the command line, and printing results."""

import argparse
import ast
import json
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fastvfa as fv
from fastvfa.saving.atomic import check_writable, replacing

type AddParser = Callable[..., argparse.ArgumentParser]

#: The classes of `fastvfa` that the value of a setting may call.
SETTING_CLASSES = ("Anneal", "Decay", "EpsilonGreedy", "Optimistic", "Softmax")

#: Where the library's messages name a keyword, and the option to show in its place. The patterns
#: are narrow so that they leave alone a path such as log/action=1/part.csv.
OPTION_NAMES = {
    r'\b(ends|features)="(\w+)"': r"--\1 \2",
    r"\b(max_iterations=N) in settings=": r"--set \1",
    r"(?m) (obs|action|categorical)=$": r" --\1",
    r"give mask as a mapping from each action to its column": "use --mask ACTION=COLUMN,...",
}


def with_option_names(message: str) -> str:
    for keyword, option in OPTION_NAMES.items():
        message = re.sub(keyword, option, message)
    return message


def count(text: str) -> int:
    """A positive whole number, as 200000, 200_000 or 2e5."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(number)


def named[T](choices: Mapping[str, T]) -> Callable[[str], T]:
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


def read_settings(assignments: list[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(f"--set got {assignment!r}; expected NAME=VALUE")
        settings[name] = read_value(text)
    return settings


def read_value(
    text: str,
    names: Collection[str] = SETTING_CLASSES,
    find: Callable[[str], Any] = lambda name: getattr(fv, name),
) -> Any:
    """Read a Python literal, or a call of one of `names`. Any other text is returned as it is.

    `find` gives the function for a name. A call's arguments are read in the same way, so calls may
    be nested, and no other code is run.
    """
    if text.lower() in ("true", "false", "none"):
        text = text.capitalize()
    try:
        node = ast.parse(text, mode="eval").body
        if not (isinstance(node, ast.Call) and ast.unparse(node.func) in names):
            return ast.literal_eval(node)
    except SyntaxError, ValueError:
        return text
    values = [read_value(ast.unparse(argument), names, find) for argument in node.args]
    keywords = {str(k.arg): read_value(ast.unparse(k.value), names, find) for k in node.keywords}
    return find(ast.unparse(node.func))(*values, **keywords)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_threads(parser: argparse.ArgumentParser) -> None:
    purpose = "for large batches; the result is the same"
    parser.add_argument("--threads", type=count, default=1, metavar="N", help=purpose)


def add_plot(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--plot", metavar="FILE", help=f"draw {what}, as PNG, SVG or PDF")


@contextmanager
def plotting(path: str | None, count: int) -> Iterator[list[Any]]:
    """Yields axes and then saves them, or none without a path. A bad path fails before the work."""
    if path is None:
        yield []
        return
    if (kind := Path(path).suffix[1:].lower()) not in ("png", "svg", "pdf"):
        raise ValueError(f"the suffix of --plot must be one of 'png', 'svg', 'pdf', got {kind!r}")
    check_writable(path)
    try:
        from matplotlib.figure import Figure
    except ModuleNotFoundError as error:
        advice = 'in a clone of fastvfa, run pip install ".[plot]"'
        raise ModuleNotFoundError(f"this needs {error.name}; {advice}") from error
    figure = Figure((6 * count, 4), layout="constrained")
    yield [figure.add_subplot(1, count, place + 1) for place in range(count)]
    with replacing(path) as scratch:
        figure.savefig(scratch, format=kind)


def report(options: argparse.Namespace, result: dict[str, Any], lines: list[str]) -> None:
    """Print the result as JSON, or else the lines and the name of any model that was saved."""
    saved = [f"Saved {result['out']}"] if result.get("out") else []
    text = json.dumps(result) if options.json else "\n".join(lines + saved)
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


def mask_columns(text: str) -> list[str] | dict[str, str]:
    """Read A,B as a list of columns, and call=A,wait=B as the column of each action."""
    names = column_names(text) if text else []
    pairs = [name.partition("=") for name in names]
    if not (pairs and all(equals for _, equals, _ in pairs)):
        return names
    columns = {action.strip(): column.strip() for action, _, column in pairs}
    if len(columns) < len(pairs):
        raise argparse.ArgumentTypeError(f"expected each action once, got {text!r}")
    return columns
