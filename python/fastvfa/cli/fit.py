"""`fastvfa fit`."""

import argparse
import inspect
from dataclasses import asdict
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
    mask_columns,
    named,
    plotting,
    read_settings,
    read_value,
    report,
    with_option_names,
)
from fastvfa.saving.atomic import check_not_an_input

METHODS: dict[str, Any] = {
    "improve": fv.improve,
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
#: The features that are laid over the range of each column.
RANGED: dict[str, Any] = {
    "tiles": fv.TileCoder,
    "fourier": fv.Fourier,
    "polynomial": fv.Polynomial,
    "rbf": fv.RBF.grid,
}
FEATURES = [*RANGED, "table", "linear"]
KEYWORDS = inspect.signature(fv.fit_table).parameters


def add_commands(add_parser: AddParser) -> None:
    parser = add_parser("fit", help="learn values or a policy from a table of logged transitions")
    parser.add_argument(
        "table", metavar="TABLE", help="a CSV, Parquet, JSON Lines or Excel file, or a quoted glob"
    )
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
        "--categorical", type=column_names, metavar="A,B", help="columns of --obs that are ids"
    )
    parser.add_argument(
        "--mask",
        type=mask_columns,
        metavar="A,B",
        help="whether each action was allowed; or ACTION=COL,...",
    )
    parser.add_argument("--propensity", metavar="COL", help="the logged action's probability")
    parser.add_argument("--elapsed", metavar="COL", help="discount a row by gamma to this power")
    parser.add_argument(
        "--ends", choices=["terminated", "truncated"], help="what every episode's last row is"
    )
    parser.add_argument(
        "--method",
        type=named(METHODS),
        help=f"{', '.join(METHODS)}; default: improve with --action, else lstd",
    )
    gamma = KEYWORDS["gamma"].default
    parser.add_argument("--gamma", type=float, default=gamma, metavar="G", help=f"default: {gamma}")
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
    parser.add_argument("--plot", metavar="FILE", help="draw the report, as .png, .svg or .pdf")
    add_json(parser)
    parser.set_defaults(run=_fit)


def _fit(options: argparse.Namespace) -> None:
    arguments = {name: value for name, value in vars(options).items() if name in KEYWORDS}
    arguments |= {"settings": read_settings(options.set), "features": _features(options.features)}
    check_not_an_input(options.plot, *filter(None, [options.out]), kind="model")
    with plotting(options.plot, 2) as axes:
        fit = fv.fit_table(**arguments)
        if axes:
            _draw(fit, *axes)
    report(options, _facts(fit) | {"out": options.out}, [with_option_names(fit.report)])


def _draw(fit: fv.TableFit, left: Any, right: Any) -> None:
    fv.plot.value_intervals(fit, ax=left)
    if fit.improvement:
        fv.plot.policy_changes(fit.improvement, ax=right)
    else:
        right.remove()
        left.set_subplotspec(left.get_gridspec()[:])


def _facts(fit: fv.TableFit) -> dict[str, Any]:
    """Return the report as JSON values."""
    model = fit.model
    facts = {
        "method": "improve" if fit.improvement else type(model).__name__,
        "rows": fit.rows,
        "episodes": fit.episodes,
        "features": None if fit.features is None else repr(fit.features),
        "n_features": fit.features.n_features if fit.features else len(model.obs_encoding.names),
        "gamma": np.asarray(model.gamma).tolist(),
    }
    if fit.unsupported is not None:
        facts |= {key: getattr(model, key) for key in ("converged", "stop_reason", "iterations")}
    for key in ("unsupported", "logged", "learned", "gain", "agreement", "beats_logged"):
        if (found := getattr(fit, key)) is not None:
            facts[key] = asdict(found) if isinstance(found, fv.ValueEstimate | fv.Gain) else found
    if fit.gain:
        facts["verdict"] = "better" if fit.beats_logged else "unproven"
    if fit.improvement:
        facts |= {k: getattr(fit.improvement, k) for k in ("columns", "representation", "changed")}
    return facts


def _features(text: str | None) -> Any:
    """Read --features, as the argument of `fit_table`."""
    if text is None:
        return None

    def find(name: str) -> Any:
        if name not in RANGED:
            return lambda: name
        return lambda *values, **named: lambda low, high: RANGED[name](low, high, *values, **named)

    features = read_value(f"{text}()" if text in FEATURES else text, FEATURES, find)
    if not (callable(features) or features in FEATURES):
        expected = f"one of {', '.join(FEATURES)}, with any settings in brackets"
        raise ValueError(f"--features is {text!r}; expected {expected}")
    return features
