"""The ``geogmrf`` command."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from geogmrf import __version__
from geogmrf.cli import demo, fill, interrupts
from geogmrf.cli.messages import one_line
from geogmrf.progress import watching

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="geogmrf", description="Fill gaps in geodata, with uncertainty.")
    parser.add_argument("--version", action="version", version=f"geogmrf {__version__}")
    commands = parser.add_subparsers(required=True, dest="command")
    for name, module in (("fill", fill), ("demo", demo)):
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--overwrite", action="store_true", help="replace files that exist")
        command.add_argument("--quiet", action="store_true", help="show no progress")
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(_with_nodata_joined(sys.argv[1:] if argv is None else argv))

    try:
        with (
            interrupts.handled(),
            watching(lambda *progress: None) if arguments.quiet else nullcontext(),
            warnings.catch_warnings(),
        ):
            warnings.showwarning = partial(_show_warning, warnings.showwarning)
            arguments.run(arguments)
    except KeyboardInterrupt:
        print("geogmrf: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if arguments.traceback:
            raise
        print(f"geogmrf: error: {one_line(error)}", file=sys.stderr)
        return 1
    return 0


def _show_warning(usual: Callable[..., None], message: Any, *details: Any) -> None:
    """Warnings that are meant for programmers keep their place in the code."""
    if isinstance(message, UserWarning):
        print(f"geogmrf: warning: {one_line(message)}", file=sys.stderr)
    else:
        usual(message, *details)


def _with_nodata_joined(words: Sequence[str]) -> list[str]:
    """argparse takes -3.4e38 for an option unless it follows an equals sign."""
    rest = iter(words)
    return [f"{word}={next(rest, '')}" if word == "--nodata" else word for word in rest]
