"""`fastvfa predict`."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastvfa as fv
from fastvfa._arguments import Floats
from fastvfa.cli.options import (
    AddParser,
    add_reading,
    add_threads,
    column_names,
)
from fastvfa.data.tables.outputs import ENDINGS, ending_of, open_output
from fastvfa.data.tables.predictions import write_predictions
from fastvfa.data.tables.sources import check_not_a_source, matching_files
from fastvfa.saving.atomic import check_not_an_input, check_writable


def add_predict(add_parser: AddParser) -> None:
    parser = add_parser("predict", help="add a saved model's values and actions to a table")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("table", metavar="TABLE")
    parser.add_argument(
        "--obs",
        type=column_names,
        metavar="A,B,C",
        help="default: the columns that it was fitted on",
    )
    add_reading(parser)
    add_threads(parser)
    parser.add_argument(
        "--out",
        metavar="TABLE",
        help=f"a file that ends in one of {', '.join(ENDINGS)}; default: CSV on standard output",
    )
    parser.set_defaults(run=_predict)


def _predict(options: argparse.Namespace) -> None:
    check_not_an_input(options.out, options.file, kind="model")
    check_not_a_source(options.out, options.table)
    if options.out is not None:
        check_writable(options.out)
    ending = ending_of(options.out)
    model = fv.load(options.file)
    if not hasattr(model, "obs_names"):
        raise ValueError(f"{options.file} holds a {type(model).__name__}; expected a learner")
    if not (obs_names := options.obs or model.obs_names):
        raise ValueError(
            f"{options.file} was not fitted on a table, so name its columns with --obs"
        )

    def predict(obs: Floats) -> dict[str, NDArray[Any]]:
        if not isinstance(model, fv.Agent):
            found = model.predict(obs)
            each = (
                {f"value_{output}": column for output, column in enumerate(found.T.copy())}
                if found.ndim > 1
                else None
            )
            return each or {"value": found}
        values, best = model.q_values(obs), model.act(obs, greedy=True) - model._actions.start
        names = np.array(model.action_names or model._actions)
        columns = {"value": values[np.arange(len(obs)), best], "best_action": names[best]}
        if hasattr(model, "supported"):
            supported = model.supported(obs)
            columns["supported"] = supported[np.arange(len(obs)), best]
            values = np.where(supported, values, np.nan)
        return columns | {
            f"q_{name}": column for name, column in zip(names, values.T.copy(), strict=True)
        }

    with open_output(options.out, [options.file, *matching_files(options.table)]) as file:
        write_predictions(
            predict, obs_names, options.table, file, ending, options.decimal, options.encoding
        )
