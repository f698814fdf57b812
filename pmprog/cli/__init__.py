"""The `pmprog` command: it runs a subcommand and turns the outcome into an exit status."""

import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from pmprog.cli.parser import parse
from pmprog.errors import InputError

BAD_INPUT, NOT_CONVERGED, INTERRUPTED, CLOSED_PIPE = 2, 3, 130, 141


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"pmprog: warning: {message}", file=sys.stderr)


def _with_flags(error: Exception, args: Namespace) -> str:
    """The message, and the command's flags for the Python options that would settle it."""
    names = [name for name in getattr(error, "options", ()) if name in vars(args)]
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in names)
    return f"{error} (Here: {flags}.)" if flags else str(error)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    args = parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it is not Unicode
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        from pmprog.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            diagnostics = getattr(commands, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python would complain again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except (InputError, OSError) as error:
        print(f"pmprog: error: {_with_flags(error, args)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("pmprog: interrupted", file=sys.stderr)
        return INTERRUPTED
    return NOT_CONVERGED if diagnostics and not diagnostics.converged else 0
