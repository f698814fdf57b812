"""The `pmprog` command: it runs a subcommand and turns the outcome into an exit status."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from pmprog.cli.parser import parse
from pmprog.errors import InputError

BAD_INPUT, NOT_CONVERGED, INTERRUPTED, CLOSED_PIPE = 2, 3, 130, 141


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"pmprog: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    args = parse(sys.argv[1:] if argv is None else argv)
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
        print(f"pmprog: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("pmprog: interrupted", file=sys.stderr)
        return INTERRUPTED
    return NOT_CONVERGED if diagnostics and not diagnostics.converged else 0
