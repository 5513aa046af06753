"""`fastvfa info`."""

import argparse
import platform

import gymnasium
import numpy as np

import fastvfa as fv
from fastvfa import _core, _isa
from fastvfa.cli.control import AGENTS
from fastvfa.cli.options import AddParser, add_json, report
from fastvfa.envs.registry import NATIVE


def add_info(add_parser: AddParser) -> None:
    parser = add_parser("info", help="show the versions and the instruction level in use")
    add_json(parser)
    parser.set_defaults(run=_info)


def _info(options: argparse.Namespace) -> None:
    facts = {
        "fastvfa": fv.__version__,
        "instruction_level": _isa.LEVEL,
        "available_levels": list(_isa.AVAILABLE),
        "eigen": _core.eigen_version(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "gymnasium": gymnasium.__version__,
        "agents": list(AGENTS),
        "native_environments": list(NATIVE),
    }
    lines = [
        f"{name.replace('_', ' ') + ':':21}{', '.join(fact) if isinstance(fact, list) else fact}"
        for name, fact in facts.items()
    ]
    report(options, facts, lines)
