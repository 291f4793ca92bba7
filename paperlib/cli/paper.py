"""`paperlib paper`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from paperlib.files import HOME

# The last line of a page that this command wrote, and may therefore replace.
_SIGNATURE = "\n<!-- Written by `paperlib paper`. -->\n"


def register(commands: Any) -> None:
    paper = commands.add_parser("paper", help="write the paper from the published results, without running anything")
    add = paper.add_argument
    add("--out", type=Path, default=Path(), metavar="PATH", help="an .html file, or a folder (default: ./paper.html)")
    add("--results", type=Path, default=HOME / "results", metavar="DIR", help="take another run's results folder")
    paper.set_defaults(run=_paper)


def _paper(args: argparse.Namespace) -> int:
    from paperlib.paper import SOURCE, PaperSource
    from treeproof.utils import write_whole

    path = args.out if args.out.suffix.lower() in (".html", ".htm") else args.out / "paper.html"
    if path.is_symlink() or (path.exists() and not path.read_bytes().endswith(_SIGNATURE.encode())):
        raise ValueError(f"{path} is not this command's, and would be replaced. Move it away, or choose another --out.")
    source, changed = PaperSource.read(args.results / SOURCE).as_of_now(args.results.resolve().parent)
    write_whole(path, source.render() + _SIGNATURE)
    for name in changed:
        print(
            f"Note: The code of {name} has changed since it ran, so the page has that notebook as it was.",
            file=sys.stderr,
        )
    print(f"The paper is {path}.")
    return 0
