"""`paperlib run` and `paperlib init`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from paperlib.files import HOME


def register(commands: Any) -> None:
    run = commands.add_parser("run", help="execute a plan's notebooks and write paper.html")
    add = run.add_argument
    add("plan", help="quick, full, or the path of a plan file")
    add("--jobs", type=count, default=-1, metavar="N", help="notebooks at once (default: one per core)")
    add("--scheduler", metavar="URL", help="run the notebooks on this Dask scheduler's workers")
    add("--out", type=Path, metavar="DIR", help="where to write, and to resume from (default: runs/PLAN)")
    add("--publish", type=Path, metavar="DIR", help="update DIR/results and DIR/figures from the full plan")
    add("--rerun", nargs="+", action="extend", default=[], metavar="NAME", help="jobs or notebooks to run in any case")
    run.set_defaults(run=_run)

    init = commands.add_parser("init", help="copy the notebooks, parameters and tables out for editing")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(run=_init)


def count(text: str) -> int:
    """The type of a flag that takes a whole number of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def _run(args: argparse.Namespace) -> int:
    from paperlib.batch.plan import load_plan

    plan = load_plan(args.plan)
    if args.publish and plan.name != "full":
        raise ValueError("Only the full plan can be published.")
    if plan.left_out and not args.publish:
        print(plan.left_out, file=sys.stderr)

    from paperlib.batch.run import Run

    run = Run(plan, args.out or Path("runs", plan.name), args.publish, args.rerun)
    try:
        run.execute(args.jobs, args.scheduler)
    finally:
        for failure in run.failures:
            print(f"paperlib: {failure}", file=sys.stderr)
    if args.publish and not run.failures:
        run.publish(args.publish)
    print(f"The paper is {run.out / 'paper.html'}. Its notebooks, results and figures are beside it.")
    return 1 if run.failures else 0


def _init(args: argparse.Namespace) -> int:
    from paperlib.datasets import TABLES
    from treeproof.utils import write_whole

    patterns = ("notebooks/*.ipynb", "params/**/*.yml", "params/*.py", "results/**/*.*", "figures/*.png")
    copies = {args.folder / path.relative_to(HOME): path for pattern in patterns for path in HOME.glob(pattern)}
    copies |= {args.folder / "tables" / path.name: path for path in TABLES.iterdir()}
    for copy, source in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise ValueError(
                f"{copy} exists and differs from paperlib's, so nothing was copied. Choose another folder."
            )
    for copy, source in copies.items():
        write_whole(copy, source.read_bytes())
    print(f"Copied to {args.folder}. In that folder, `paperlib run quick` uses these notebooks and parameters.")
    return 0
