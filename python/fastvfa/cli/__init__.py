"""The `fastvfa` command. Results go to standard output, and all else to standard error."""

import argparse
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from fastvfa import DivergenceError, __version__, set_num_threads
from fastvfa.cli import control, fit, info, predict, sweep
from fastvfa.signals import Terminated, cleanup_on_termination

MISTAKE = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="fastvfa", description="Value-function approximation, fast and exact.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add_command in (
        control.add_train,
        control.add_eval,
        fit.add_fit,
        predict.add_predict,
        sweep.add_sweep,
        info.add_info,
    ):
        add_command(commands.add_parser)

    # Held back, so that a mistake stays one line.
    with warnings.catch_warnings(record=True) as caught, cleanup_on_termination():
        try:
            options = parser.parse_args(arguments)
            set_num_threads(getattr(options, "threads", 1))
            if ":" in (getattr(options, "env", None) or ""):
                sys.path.append(os.getcwd())  # for `module:Env-v0`, as `python -m` would find it
            options.run(options)
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ValueError, TypeError, OSError, MemoryError, ImportError, DivergenceError) as error:
            _say("error", error)
            return MISTAKE
        except KeyboardInterrupt as interrupt:
            with suppress(OSError):  # after SIGHUP there is no terminal to write to
                notes = getattr(interrupt, "__notes__", [])
                print("fastvfa: interrupted", *notes, file=sys.stderr)
            # As a shell reports a process that the signal ended.
            return 128 + (interrupt.number if isinstance(interrupt, Terminated) else signal.SIGINT)
    for warning in caught:
        _say("warning", warning.message)
    return 0


def _say(kind: str, what: object) -> None:
    text = re.sub(r'\bends="(\w+)"', r"--ends \1", " ".join(str(what).split()))
    print(f"fastvfa: {kind}: {text}", file=sys.stderr)
