"""The `paperlib` command. Each subcommand imports what it needs as it runs, so that a mistake is reported at once."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from paperlib.cli import audit, paper, run


def main(arguments: Sequence[str] | None = None) -> int:
    _escape_what_cannot_be_printed()
    parser = argparse.ArgumentParser("paperlib", description="Attack, verify and harden tree models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    paper.register(commands)
    run.register(commands)
    audit.register(commands)
    args = parser.parse_args(arguments)
    try:
        return args.run(args)
    except (ValueError, TypeError, OSError) as error:
        print(f"paperlib: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\npaperlib: interrupted.", file=sys.stderr, flush=True)
        os._exit(130)  # without waiting for running notebooks, whose kernels end when this process does


def _escape_what_cannot_be_printed() -> None:
    """Redirected output on Windows has a small code page, and a column's or a folder's name may lie outside it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
