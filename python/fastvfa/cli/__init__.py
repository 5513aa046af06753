"""The `fastvfa` command. Results go to standard output, and all else to standard error."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from fastvfa import DivergenceError, __version__, set_num_threads
from fastvfa.cli import control, fit, info, predict, sweep
from fastvfa.cli.options import with_option_names
from fastvfa.signals import Terminated, cleanup_on_termination

MISTAKE = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="fastvfa", description="Value-function approximation, fast and exact.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (control, fit, predict, sweep, info):
        module.add_commands(commands.add_parser)

    # Warnings are shown only after success, so that an error is the only line printed.
    with warnings.catch_warnings(record=True) as caught, cleanup_on_termination():
        try:
            options = parser.parse_args(arguments)
            set_num_threads(getattr(options, "threads", 1))
            ids = getattr(options, "envs", [getattr(options, "env", None) or ""])
            if any(":" in id for id in ids):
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
    text = with_option_names(" ".join(str(what).split()))
    print(f"fastvfa: {kind}: {text}", file=sys.stderr)
