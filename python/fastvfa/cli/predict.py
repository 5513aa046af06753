"""`fastvfa predict`."""

import argparse

import fastvfa as fv
from fastvfa.cli.options import AddParser, add_reading, add_threads, column_names, mask_columns


def add_commands(add_parser: AddParser) -> None:
    parser = add_parser("predict", help="add a saved model's values and actions to a table")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("table", metavar="TABLE")
    default = "default: the columns that it was fitted on"
    parser.add_argument("--obs", type=column_names, metavar="A,B,C", help=default)
    parser.add_argument(
        "--mask",
        type=mask_columns,
        metavar="A,B",
        help=f"whether each action is allowed; or ACTION=COL,...; {default}, if the table has them",
    )
    parser.add_argument("--seed", type=int, help="of a stochastic policy's draws; default: its own")
    add_reading(parser)
    add_threads(parser)
    parser.add_argument(
        "--out",
        metavar="TABLE",
        help="a file that ends in one of .csv, .csv.gz, .tsv, .tsv.gz, .parquet, .pq; default: CSV "
        "on standard output",
    )
    parser.set_defaults(run=_predict)


def _predict(options: argparse.Namespace) -> None:
    reading = {
        name: getattr(options, name) for name in ("obs", "mask", "decimal", "encoding", "seed")
    }
    fv.predict_table(options.file, options.table, options.out, **reading)
