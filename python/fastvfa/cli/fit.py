"""`fastvfa fit`."""

import argparse
import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

import fastvfa as fv
from fastvfa.cli.options import (
    AddParser,
    add_json,
    add_reading,
    add_settings,
    add_threads,
    column_names,
    named,
    read_settings,
    read_value,
    report,
)
from fastvfa.cli.trust import describe_solve, describe_values
from fastvfa.data.tables import Columns, Log, open_log
from fastvfa.data.tables.sources import check_not_a_source, matching_files
from fastvfa.features.compact import compact_features, usual_range
from fastvfa.learners import defaults
from fastvfa.progress import stages
from fastvfa.saving.atomic import check_writable, replacing

METHODS: dict[str, Any] = {
    "lstd": fv.LSTD,
    "lsmc": fv.LSMC,
    "recursive-lstd": fv.RecursiveLSTD,
    "lstdq": fv.LSTDQ,
    "lspi": fv.LSPI,
    "fitted-q": fv.FittedQ,
    "td": fv.TD,
    "true-online-td": fv.TrueOnlineTD,
    "monte-carlo": fv.MonteCarlo,
    "n-step-td": fv.NStepTD,
    "lambda-return": fv.LambdaReturn,
    "gtd2": fv.GTD2,
    "tdc": fv.TDC,
    "tdrc": fv.TDRC,
    "emphatic-td": fv.EmphaticTD,
    "atd": fv.ATD,
    "swift-td": fv.SwiftTD,
    "neural-td": fv.NeuralTD,
}
CHUNK_ROWS = 250_000
ESTIMATE_ROWS = 2_000_000  # the estimate of the value keeps its rows, so it takes no more


def add_fit(add_parser: AddParser) -> None:
    parser = add_parser("fit", help="learn values or a policy from a table of logged transitions")
    parser.add_argument("table", metavar="TABLE", help="a CSV or Parquet file, or a quoted glob")
    parser.add_argument("--obs", type=column_names, required=True, metavar="A,B,C")
    parser.add_argument(
        "--next-obs", type=column_names, metavar="A,B,C", help="default: the next row's"
    )
    outcome = parser.add_mutually_exclusive_group()
    outcome.add_argument(
        "--reward", default="reward", metavar="COL", help="what to gain; default: %(default)s"
    )
    outcome.add_argument("--cost", metavar="COL", help="what to avoid: the reward is minus this")
    for role in ("action", "episode", "time", "terminated", "truncated"):
        parser.add_argument(f"--{role}", metavar="COL")
    parser.add_argument(
        "--ends", choices=["terminated", "truncated"], help="what every episode's last row is"
    )
    parser.add_argument(
        "--method",
        type=named(METHODS),
        help=f"{', '.join(METHODS)}; default: lspi with --action, else lstd",
    )
    parser.add_argument(
        "--gamma", type=float, default=defaults.GAMMA, metavar="G", help="default: %(default)s"
    )
    parser.add_argument(
        "--features",
        help="such as 'tiles(tiles=10)', 'fourier(order=3)', polynomial, rbf, table or linear; "
        "default: chosen from the data",
    )
    add_settings(parser, "ridge=0.1 lam=0.5")
    parser.add_argument("--time-format", metavar="FORMAT", help="such as '%%d/%%m/%%Y'")
    add_reading(parser)
    add_threads(parser)
    parser.add_argument("--out", metavar="FILE", help="save the model here")
    parser.add_argument(
        "--save-data", action="store_true", help="keep the log's transitions in the saved model"
    )
    add_json(parser)
    parser.set_defaults(run=_fit)


def _fit(options: argparse.Namespace) -> None:
    method: Any = options.method or (fv.LSPI if options.action else fv.LSTD)
    is_agent = issubclass(method, fv.Agent)
    if is_agent and not options.action:
        raise ValueError(f"{method.__name__} learns the values of actions, so it needs --action")
    settings = {"gamma": options.gamma, "seed": 0, **read_settings(options.set, method)}
    if options.out is not None:
        check_writable(options.out)
    check_not_a_source(options.out, options.table)
    roles = ("action", "episode", "time", "next_obs", "terminated", "truncated")
    columns = Columns.named(
        options.obs, options.cost or options.reward, *map(vars(options).get, roles)
    )
    reading = {name: getattr(options, name) for name in ("decimal", "encoding", "time_format")}

    with stages() as show, ExitStack() as stack:
        show(f"reading {options.table}")
        log = stack.enter_context(
            open_log(options.table, columns, options.ends, _renumber=True, **reading)
        )

        def chunks(rows: int) -> Iterator[fv.Transitions]:
            for chunk in log.chunks(rows):
                yield dataclasses.replace(chunk, reward=-chunk.reward) if options.cost else chunk

        features = _features(options.features, log, len(log.actions) if is_agent else 1)
        if is_agent:
            settings |= {"n_actions": len(log.actions), "action_start": log.actions.start}
        plain = method is fv.NeuralTD and options.features is None
        model = method(len(options.obs) if plain else features, **settings)
        model._check_values_end(log.terminations > 0)  # no one chunk can tell
        for chunk in chunks(CHUNK_ROWS):
            show(f"fitting: {model.steps:,} of {log.rows:,} rows")
            model.partial_fit(chunk)
        show("solving")
        model._settle()
        show("estimating values")
        if options.out is not None:
            with replacing(options.out, made_from=matching_files(options.table)) as scratch:
                model.save(scratch, data=options.save_data)
        result = {
            "method": method.__name__,
            "rows": log.rows,
            "episodes": log.episodes,
            "features": None if plain else repr(features),
            "n_features": len(options.obs) if plain else features.n_features,
            "gamma": np.asarray(model.gamma).tolist(),
            "out": options.out,
        }
        lines = [
            f"{method.__name__} on {log.rows:,} transitions from {log.episodes:,} episodes, with "
            f"{result['n_features']:,} features"
        ]
        improves = hasattr(model, "unsupported")
        if improves:
            describe_solve(model, log.action_names or log.actions, result, lines)
        if not np.ndim(model.gamma):
            untrained = method(features, **settings) if improves else None
            describe_values(model, untrained, features, next(chunks(ESTIMATE_ROWS)), result, lines)
    report(options, result, lines + ([f"Saved {options.out}"] if options.out else []))


def _features(text: str | None, log: Log, n_actions: int) -> fv.Features:
    sample, whole = log.sample(100_000)
    if text is None:
        return compact_features(sample, whole, log.rows, n_actions)
    box, low, high = usual_range(sample), sample.min(axis=0), sample.max(axis=0)
    if text == "table" and not whole:
        raise ValueError("--features table needs observations that are all integers")
    kinds: dict[str, Any] = {
        "tiles": partial(fv.TileCoder, *box),
        "fourier": partial(fv.Fourier, *box),
        "polynomial": partial(fv.Polynomial, *box),
        "rbf": partial(fv.RBF.grid, *box),
        "table": lambda: fv.OneHot(high - low + 1, start=low),
        "linear": lambda: fv.Concat(fv.DenseInput(len(low)), fv.Bias()),
    }
    features = kinds[text]() if text in kinds else read_value(text, kinds)
    if not isinstance(features, fv.Features):
        raise ValueError(
            f"--features is {text!r}; expected one of {', '.join(kinds)}, with any settings in "
            "brackets"
        )
    return features
