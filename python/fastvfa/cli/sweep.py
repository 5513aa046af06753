"""`fastvfa sweep`."""

import argparse
import ast
import csv
import math
from pathlib import Path
from typing import Any

import fastvfa as fv
from fastvfa.cli.control import AGENTS
from fastvfa.cli.options import (
    AddParser,
    add_json,
    add_plot,
    add_settings,
    count,
    named,
    plotting,
    read_settings,
    read_value,
    report,
)
from fastvfa.saving.atomic import replacing

STEPS = 100_000


def add_commands(add_parser: AddParser) -> None:
    parser = add_parser("sweep", help="train over a grid of settings and seeds, and compare them")
    parser.add_argument("envs", metavar="ENV", nargs="+", help="Gymnasium ids, such as Acrobot-v1")
    parser.add_argument(
        "--grid",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=V1,V2",
        help="such as lam=0,0.5,0.9",
    )
    parser.add_argument(
        "--agent",
        type=_agents,
        default="sarsa",
        metavar="A,B",
        help=f"one or more of {', '.join(AGENTS)}; default: %(default)s",
    )
    parser.add_argument(
        "--seeds", type=_seeds, default=10, help="a count, or a list such as 3,5,8; default: 10"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--steps", type=count, help=f"of each run; default: {STEPS}")
    length.add_argument("--episodes", type=count, help="of each run, in place of --steps")
    add_settings(parser, "gamma=1")
    parser.add_argument(
        "--jobs", type=count, default=-1, help="workers; default: one for each core"
    )
    parser.add_argument("--out", metavar="DIR", help="keep finished runs and results.csv here")
    add_plot(parser, "the learning curves and the score against the first setting")
    add_json(parser)
    parser.set_defaults(run=_sweep)


def _agents(text: str) -> dict[str, type[fv.Agent]]:
    read_name = named({name: name for name in AGENTS})
    return {name: AGENTS[name] for name in (read_name(part.strip()) for part in text.split(","))}


def _seeds(text: str) -> int | list[int]:
    if "," not in text:
        return count(text)
    try:
        return [int(part) for part in text.removesuffix(",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a list such as 3,5,8, got {text!r}") from None


def _one_or_all(labelled: dict[str, Any]) -> Any:
    return labelled if len(labelled) > 1 else next(iter(labelled.values()))


def _sweep(options: argparse.Namespace) -> None:
    if options.out is not None:
        Path(options.out).mkdir(parents=True, exist_ok=True)  # --plot may be inside it
    envs = {id: id for id in options.envs}
    is_varied = options.grid or len(envs) > 1 or len(options.agent) > 1
    with plotting(options.plot, 2 if is_varied else 1) as axes:
        result = fv.sweep(
            _one_or_all(options.agent),
            _one_or_all(envs),
            grid=_read_grid(options.grid),
            seeds=options.seeds,
            steps=None if options.episodes else options.steps or STEPS,
            episodes=options.episodes,
            settings=read_settings(options.set),
            n_jobs=options.jobs,
            out=options.out,
        )
        if axes:
            fv.plot.learning_curves(result, ax=axes[0])
        if len(axes) > 1:
            fv.plot.sensitivity(result, ax=axes[1])
    table = [{name: _plain(value) for name, value in row.items()} for row in result.to_table()]
    if options.out is not None:
        with (
            replacing(Path(options.out, "results.csv")) as path,
            path.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.DictWriter(file, list(table[0]))
            writer.writeheader()
            writer.writerows(table)
    parts = {f" in {id}": result.select(env=id) for id in envs} if len(envs) > 1 else {"": result}
    bests = [{name: _plain(value) for name, value in part.best.items()} for part in parts.values()]
    summaries = [
        f"Best{place}: " + " ".join(settings)
        for place, best in zip(parts, bests, strict=True)
        if (settings := [f"{name}={value}" for name, value in best.items() if name != "env"])
    ]
    notes = [
        f"No episode ended{place}: scores are reward per step"
        for place, part in parts.items()
        if part.measure != "return"
    ]
    found = {"best": bests if len(envs) > 1 else bests[0], "measure": result.measure}
    report(options, found | {"table": table}, [*notes, *_lines(result), *summaries])


def _read_grid(assignments: list[str]) -> dict[str, list[Any]]:
    grid = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        try:
            # Parse the list rather than split it, since a schedule has commas of its own.
            listed = ast.parse(f"[{text}]", mode="eval").body
        except SyntaxError:
            listed = None
        if not equals or not isinstance(listed, ast.List) or name in grid:
            raise ValueError(f"--grid got {assignment!r}; expected NAME=V1,V2, once for each name")
        grid[name] = [read_value(ast.unparse(item)) for item in listed.elts]
    return grid


def _plain(value: Any) -> Any:
    """Return the value in a form that JSON can hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else repr(value)


def _lines(result: fv.SweepResult) -> list[str]:
    names = [*dict.fromkeys(name for point in result.points for name in point)]
    rows = [[*names, "score", "final", "diverged"]]
    for point, row in zip(result.points, result.to_table(), strict=True):
        means = [
            f"{row[name]:.5g}"
            + (f" +/- {half:.2g}" if math.isfinite(half := row[f"{name}_high"] - row[name]) else "")
            for name in ("score", "final")
        ]
        settings = [str(point.get(name, "-")) for name in names]
        rows.append([*settings, *means, f"{row['diverged']} of {row['seeds']}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
