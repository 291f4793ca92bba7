"""`paperlib audit` and `paperlib threat`."""

import argparse
import json
import os
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from paperlib.cli.run import count
from paperlib.files import HOME

GATE_FAILED = 3
# In the notebook these exceptions mean bad input, so the user gets their message without the cell around it.
_INPUT_ERRORS = ("ValueError", "TypeError", "OSError", "PermissionError", "NotFittedError")
# The options that go to the notebook in its parameters `reading` and `stated`.
_READING = ("sep", "decimal", "encoding", "header", "sheet", "missing", "categorical", "continuous", "ignore")
_STATED = ("categories", "model_missing", "rounds", "output", "whole", "recompute", "trust_code", "allow_version")
# The options that go to the notebook under their own names.
_PASSED = (
    *("target", "has_labels", "goal", "cutoff", "tolerance", "by", "classes", "allow_pickle", "allow_unseen", "harden"),
    *("max_nodes", "timeout", "sample", "n_jobs", "scheduler", "seed", "scores", "metric", "fpr"),
)


def register(commands: Any) -> None:
    audit = commands.add_parser("audit", help="find who can game a model, and write report.html")
    add = audit.add_argument
    add("table", metavar="TABLE", help="CSV or TSV (compressed too), Excel or Parquet")
    labels = audit.add_mutually_exclusive_group(required=True).add_argument
    labels("--target", metavar="COLUMN", help="the column with the true labels")
    labels("--no-labels", dest="has_labels", action="store_false", help="audit the model's own answers")
    add("--threat", required=True, metavar="FILE", help="what an attacker may change; see `paperlib threat`")
    add("--model", metavar="FILE", help="XGBoost, LightGBM, CatBoost or skops (default: train a baseline)")
    add("--out", type=Path, default=Path("audit"), metavar="DIR", help="where to write (default: audit)")
    add("--goal", metavar="LABEL", help="the answer that people want (default: from the threat's labels)")
    add("--cutoff", type=_cutoff, metavar="CLASS=P", help="the probability from which the model answers that class")
    add("--tolerance", type=float, metavar="T", help="for a regressor: how far a prediction may be from the target")
    add("--by", metavar="COLUMN", help="break the results down by this column")
    add("--classes", nargs="+", metavar="LABEL", help="the table's labels for the model's classes 0, 1, ...")
    add("--harden", action="store_true", help="train a model against the threat, compare it and save it")
    add(
        "--fail-under",
        type=_floor,
        metavar="P",
        help=f"exit with {GATE_FAILED} if less than P of any class is proved robust",
    )
    add("--metric", metavar="NAME", help="gate on this metric of robust_scorer instead, such as roc_auc")
    add("--fpr", type=_share, metavar="P", help="the false-positive rate at which --metric recall is taken")
    add("--allow-pickle", action="store_true", help="load a pickle or joblib model, which runs its code")
    add("--allow-unseen", action="store_true", help="audit rows with new categories, if the model takes them")
    add = audit.add_argument_group("properties of every possible row, beside those in the threat's file").add_argument
    add("--monotone", nargs="+", type=_way, action="extend", metavar="COLUMN=1", help="or =-1 if the score never rises")
    add("--ignores", nargs="+", action="append", metavar="COLUMN", help="columns that never change the score")
    add("--matches", action="append", metavar="FILE", help="another model that gives every row the same score")
    add("--fail-unless-proved", action="store_true", help=f"exit with {GATE_FAILED} unless every property holds")
    _add_statements(audit)
    add = audit.add_argument_group("effort").add_argument
    add("--max-nodes", type=count, default=100_000, metavar="N", help="search nodes before a row is unknown (100000)")
    add("--timeout", type=_seconds, metavar="S", help="seconds before a row is unknown (no limit)")
    add("--sample", type=count, default=5000, metavar="N", help="attackers for the curve and the features (5000)")
    add("--jobs", dest="n_jobs", type=count, default=-1, metavar="N", help="threads (one per core)")
    add("--scheduler", metavar="URL", help="verify the rows on this Dask scheduler's workers")
    add("--seed", type=int, default=0, metavar="N", help="for the split, the sample and the training (0)")
    _add_reading(audit)
    audit.set_defaults(run=_audit)

    threat = commands.add_parser("threat", help="write a starter threat file from a table's columns")
    threat.add_argument("table", metavar="TABLE")
    threat.add_argument("--target", metavar="COLUMN", help="the column with the true labels (default: the last)")
    threat.add_argument("--out", type=Path, metavar="FILE", help="a new file to write (default: standard output)")
    _add_reading(threat)
    threat.set_defaults(run=_threat)


def _add_statements(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how the model reads the table, where the files leave it open").add_argument
    add("--scores", nargs="+", metavar="COLUMN", help="the deployed model's own scores, which the audit must reproduce")
    words = "a column's categories in training, in their order and spelling"
    add("--categories", nargs="+", action="append", metavar=("COLUMN", "WORD"), help=words)
    add("--model-missing", type=_marker, metavar="N", help="what XGBoost takes for missing: 0 if sparse, nan if none")
    add("--rounds", choices=["all", "best"], help="which rounds an XGBoost Booster that stopped early is used with")
    add("--output", choices=["margin", "probability"], help="what a bare booster predicts, if it is a classifier")
    add("--whole", nargs="+", action="extend", metavar="COLUMN", help="columns of whole numbers, written as 12.0")
    add("--recompute", action="store_true", help="work the threat's derived columns out, in place of reading them")
    add("--trust-code", action="store_true", help="state that the model's own code adds nothing to its trees")
    add("--allow-version", action="store_true", help="audit a model that another version of scikit-learn saved")


def _marker(text: str) -> float | str:
    """Parse the number that stands for missing. NaN stays a word, since a notebook's parameters cannot hold it."""
    if not re.fullmatch(r"(?i)nan|[-+]?\d*\.?\d+(e[-+]?\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected a number or nan, not {text!r}")
    return "nan" if text.lower() == "nan" else float(text)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the table, where the file leaves it open").add_argument
    add("--sep", metavar="CHAR", help="what stands between cells")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as cp1250 (default: Unicode or cp1252, detected)")
    add("--header", type=count, metavar="N", help="the row with the column names, from 1")
    add("--sheet", metavar="NAME", help="the workbook's sheet")
    for name, metavar, text in (
        ("missing", "WORD", "more ways to write a missing value"),
        ("categorical", "COLUMN", "columns to read as text, exactly as written"),
        ("continuous", "COLUMN", "columns of whole numbers that may take fractions"),
        ("ignore", "COLUMN", "columns to leave out"),
    ):
        add(f"--{name}", nargs="+", action="extend", metavar=metavar, help=text)


def _share(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+(e-\d+)?", text) or float(text) > 1:
        raise argparse.ArgumentTypeError(f"expected a share from 0 to 1, such as 0.7, not {text!r}")
    return float(text)


def _cutoff(text: str) -> float | dict[str, float]:
    label, _, level = text.rpartition("=")
    return {label.strip(): _share(level.strip())} if label else _share(level)


def _way(text: str) -> dict[str, int]:
    if not (found := re.fullmatch(r"(.+?) *= *([-+]?1)", text)):
        raise argparse.ArgumentTypeError(f"expected a column with 1 or -1, such as income=1, not {text!r}")
    return {found[1]: int(found[2])}


def _floor(text: str) -> float:
    """A share, or a number under 0 for the negated log loss."""
    return float(text) if re.fullmatch(r"-\d*\.?\d+", text) else _share(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")
    return float(text)


def _given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of these options that the user has set."""
    return {name: value for name in names if (value := getattr(args, name)) is not None and value is not False}


def _with_flags(message: str) -> str:
    """Rewrite the options that a message of the library names, such as `sep`, as flags, such as --sep."""
    names = [*_READING, "target", "goal", "cutoff", "tolerance", "classes", "allow_unseen", "harden", "max_nodes"]
    names += [*_STATED, "scores", "timeout", "metric", "fpr"]
    message = message.replace(" (an argument of as_ensemble)", "")
    return re.sub(rf"`({'|'.join(names)})`", lambda found: "--" + found[1].replace("_", "-"), message)


def _audit(args: argparse.Namespace) -> int:
    from treeproof import load_threat
    from treeproof.utils import audit_folder, check_folder, gate_in_words, matched_files, why_it_fails

    if args.fail_under is not None and (args.fail_under < 0) != (args.metric == "neg_log_loss"):
        raise ValueError("--fail-under is a share from 0 to 1, but under 0 for --metric neg_log_loss, as in -0.3.")
    args.out = args.out.expanduser()  # a shell leaves the ~ in --out=~/audit
    args.categories = args.categories and {name: words for name, *words in args.categories}
    inputs = [Path(path) for path in (args.table, args.threat, args.model, *(args.matches or ())) if path]
    for path in inputs:
        if not path.is_file():
            raise ValueError(f"There is no file {str(path)!r}.")
    load_threat(args.threat)  # the notebook reads it too, but only after a kernel has started
    check_folder(args.out, inputs + matched_files(args.threat), args.harden)

    import nbformat

    from paperlib.batch.execute import NotebookFailed, execute_notebook

    parameters = {name: getattr(args, name) for name in _PASSED} | {
        "dataset": args.table,
        "model_file": args.model,
        "threat_file": args.threat,
        "reading": _given(args, _READING),
        "stated": _given(args, _STATED),
        "properties": [{key: each} for key in ("monotone", "ignores", "matches") for each in getattr(args, key) or ()],
        "report_dir": str(args.out),
    }
    try:
        # The notebook ends with an example on a bundled table, which has no place in the audit of another.
        notebook = execute_notebook(HOME / "notebooks" / "08_audit.ipynb", parameters, Path.cwd(), skip="example")
    except NotebookFailed as failure:
        if failure.error_type in _INPUT_ERRORS:
            raise ValueError(_with_flags(failure.error_message)) from None
        print(f"paperlib: {failure}", file=sys.stderr)
        return 1
    audit_folder(args.out).write({"audit.ipynb": nbformat.writes(notebook).encode()})

    summary = json.loads((args.out / "summary.json").read_text())
    for note in summary["notes"]:
        print(f"Note: {_with_flags(note)}", file=sys.stderr)
    for sentences in summary["answers"].values():
        if paragraph := " ".join(sentence for sentence in sentences if sentence not in summary["notes"]):
            print(_with_flags(paragraph))
    for number, proof in enumerate(summary["properties"], 1):
        print(f"Property {number}, {proof['verdict']}: {proof['sentence']}")
    print("Of all rows: " + ", ".join(f"{n:,} {verdict}" for verdict, n in summary["verdicts"].items()) + ".")
    if args.metric or args.fail_under is not None:
        print(gate_in_words(summary["gate"]))
    print(f"The report is {args.out / 'report.html'}.")
    if fault := why_it_fails(summary, args.fail_under, args.fail_unless_proved):
        print(f"paperlib: The gate fails: {fault}.", file=sys.stderr)
        return GATE_FAILED
    return 0


def _threat(args: argparse.Namespace) -> int:
    from treeproof import read_table
    from treeproof.utils import starter_threat, write_whole

    if args.out and os.path.lexists(args.out):
        raise ValueError(f"{args.out} exists already, and may hold your edits. Choose another name.")
    try:
        with warnings.catch_warnings(record=True) as caught:
            text = starter_threat(*read_table(args.table, args.target, **_given(args, _READING)))
    except ValueError as error:
        raise ValueError(_with_flags(str(error))) from None
    for warning in caught:
        print(f"Note: {_with_flags(str(warning.message))}", file=sys.stderr)
    if args.out:
        write_whole(args.out, text)
    else:
        sys.stdout.buffer.write(text.encode())  # a threat file is UTF-8, whatever the terminal's encoding
    return 0
