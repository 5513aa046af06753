"""`fastvfa sweep`."""

import argparse
import ast
import csv
import math
from pathlib import Path
from typing import Any

import fastvfa as fv
from fastvfa.cli.control import add_agent
from fastvfa.cli.options import (
    AddParser,
    add_json,
    add_plot,
    add_settings,
    count,
    plotting,
    read_settings,
    read_value,
    report,
)
from fastvfa.saving.atomic import replacing


def add_commands(add_parser: AddParser) -> None:
    parser = add_parser("sweep", help="train over a grid of settings and seeds, and compare them")
    parser.add_argument("env", metavar="ENV", help="a Gymnasium id, such as MountainCar-v0")
    parser.add_argument(
        "--grid",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME=V1,V2",
        help="such as lam=0,0.5,0.9",
    )
    add_agent(parser)
    parser.add_argument("--seeds", type=count, default=10, help="default: %(default)s")
    parser.add_argument(
        "--steps", type=count, default=100_000, help="of each run; default: %(default)s"
    )
    add_settings(parser, "gamma=1")
    parser.add_argument(
        "--jobs", type=count, default=-1, help="workers; default: one for each core"
    )
    parser.add_argument("--out", metavar="DIR", help="keep finished runs and results.csv here")
    add_plot(parser, "the learning curves and the score against the first setting")
    add_json(parser)
    parser.set_defaults(run=_sweep)


def _sweep(options: argparse.Namespace) -> None:
    if options.out is not None:
        Path(options.out).mkdir(parents=True, exist_ok=True)  # --plot may be inside it
    with plotting(options.plot, 2) as axes:
        result = fv.sweep(
            options.agent or fv.Sarsa,
            options.env,
            grid=_read_grid(options.grid),
            seeds=options.seeds,
            steps=options.steps,
            settings=read_settings(options.set),
            n_jobs=options.jobs,
            out=options.out,
        )
        if axes:
            fv.plot.learning_curves(result, ax=axes[0])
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
    best = {name: _plain(value) for name, value in result.best.items()}
    summary = "Best: " + " ".join(f"{name}={value}" for name, value in best.items())
    note = [] if result.measure == "return" else ["No episode ended: scores are reward per step"]
    found = {"best": best, "measure": result.measure, "table": table}
    report(options, found, [*note, *_lines(result), summary])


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
    names = list(result.points[0])
    rows = [[*names, "score", "final", "diverged"]]
    for row in result.to_table():
        means = [
            f"{row[name]:.5g}"
            + (f" +/- {half:.2g}" if math.isfinite(half := row[f"{name}_high"] - row[name]) else "")
            for name in ("score", "final")
        ]
        rows.append(
            [*(str(row[name]) for name in names), *means, f"{row['diverged']} of {row['seeds']}"]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
