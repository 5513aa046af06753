"""What the commands share: reading values from the command line, and printing results."""

import argparse
import ast
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from fastvfa import Anneal, Decay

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
    parameters = inspect.signature(learner).parameters.values()
    known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or name not in known:
            raise ValueError(
                f"--set got {assignment!r}; expected NAME=VALUE, where {learner.__name__} has "
                f"the names {', '.join(known)}"
            )
        settings[name] = _read_value(text)
    return settings


def _read_value(text: str) -> Any:
    """A Python literal, a schedule of literals, or else the text itself."""
    try:
        match ast.parse(text, mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in SCHEDULES:
                schedule, numbers = SCHEDULES[name], [ast.literal_eval(arg) for arg in args]
            case literal:
                return ast.literal_eval(literal)
    except (SyntaxError, ValueError):
        return text
    return schedule(*numbers)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def report(options: argparse.Namespace, result: dict[str, Any], lines: list[str]) -> None:
    print(json.dumps(result) if options.json else "\n".join(lines))
