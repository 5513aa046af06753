"""`fastvfa info`."""

import argparse
import platform

import gymnasium
import numpy as np

import fastvfa as fv
from fastvfa.cli.control import AGENTS
from fastvfa.cli.options import AddParser, add_json, report


def add_commands(add_parser: AddParser) -> None:
    parser = add_parser("info", help="show the versions and the instruction level in use")
    add_json(parser)
    parser.set_defaults(run=_info)


def _info(options: argparse.Namespace) -> None:
    facts = {
        "fastvfa": fv.__version__,
        "instruction_level": fv.INSTRUCTION_LEVEL,
        "available_levels": list(fv.AVAILABLE_LEVELS),
        "eigen": fv.EIGEN_VERSION,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "gymnasium": gymnasium.__version__,
        "agents": list(AGENTS),
        "native_environments": list(fv.envs.NATIVE_IDS),
    }
    lines = [
        f"{name.replace('_', ' ') + ':':21}{', '.join(fact) if isinstance(fact, list) else fact}"
        for name, fact in facts.items()
    ]
    report(options, facts, lines)
