"""Random expressions and threat files, under caps on time and memory: python -m engine.tests.threats.fuzz SEED COUNT

Each has to give a threat whose moves can be listed, or a ValueError of a sentence or two. It prints how many did which.
"""

import json
import re
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import yaml

from engine.tests.support.changes import CONDITIONS, DERIVED, applicants, random_arguments
from engine.tests.threats.test_files import slots
from treeproof import Changes, ThreatWarning, load_threat
from treeproof.tables.table import Table
from treeproof.threats.moves.listing import enclosed, listed
from treeproof.threats.moves.partitions import training_classes

SECONDS, BYTES = 5, 2**30  # of CPU time for each input, and of memory on top of what the imports take
WORDS = [
    *["debt", "income", "late", "job", "high", "ratio", "`paid`", "incme", "'none'", '"x"', "true", "__import__", "é"],
    *["0", "1", ".5", "1e999", "1e-999", "9" * 400, "1_0", "0x1", "²", "\0", "\n", "\ud800", "`", "'", "#", ".", "["],
    *["+", "-", "*", "/", "**", "^", "<", "<=", "==", "!=", "=", "and", "OR", "not", ",", "(", ")", "((((", "))))"],
    *["abs(", "min(", "max(", "log(", "round(", "missing(", "exec(", "lambda:"],
]
JUNK = [None, True, -1, 0, 0.5, 1e-320, 1e-9, 1e18, 1e308, 10**400, np.nan, np.inf, -np.inf, "", "5%", "1e300%", "-5%"]
JUNK += ["%", "fixed", "debt", "ratio + 1", [], [[]], [1, 0], [0, 1e308], [True], ["fixed", 1], {}, {"up": 1}]


def expression(rng):
    """Words at random, a sound expression with a word changed, or a few words many times over."""
    words = [WORDS[k] for k in rng.integers(len(WORDS), size=rng.integers(1, 8))]
    kind = rng.integers(4)
    if kind == 0:
        return " ".join(words)
    if kind == 1:
        depth = rng.choice([5, 19, 21, 200, 100_000])
        opening, closing = [("(", ")"), ("-", ""), ("abs(", ")"), ("0 < (", ") < 1"), ("2 ** ", ""), ("1+", "")][
            rng.integers(6)
        ]
        return f"{opening * depth}late{closing * depth} > 0"
    parts = re.findall(r"\w+|\S+?=|\S", rng.choice([*CONDITIONS, *(text for text, _ in DERIVED.values())]))
    parts[rng.integers(len(parts))] = words[0]
    return " ".join(parts)


def threat_file(rng, folder):
    entry = json.loads(json.dumps(random_arguments(rng)))
    for _ in range(rng.integers(1, 3)):
        places = list(slots(entry))
        parent, key = places[rng.integers(len(places))]
        parent[key] = (
            expression(rng)[:2000] if rng.random() < 0.1 else json.loads(json.dumps(JUNK[rng.integers(len(JUNK))]))
        )
    path = Path(folder, rng.choice(["threat.json", "threat.yml"]))
    text = bytearray((json.dumps if path.suffix == ".json" else yaml.safe_dump)(entry).encode())
    if rng.random() < 0.2:
        text[rng.integers(len(text))] = rng.choice(list(b"&*![]{}:,-?|>'\"%`\\\t\n\x00\xff"))
    path.write_bytes(text)
    return path


def outcome(given, table):
    try:
        changes = {"late": {"up": 1}, "debt": {"down": 1, "step": 0.5}}
        threat = load_threat(given) if isinstance(given, Path) else Changes(changes, require=given)
        threat.check(table)
        threat.scaled(0.5).describe(table)
        allowed = threat.allowed_moves(table)
        enclosed(allowed, table)
        assert allowed.allows(table.values, table.values).all()
        for choice in listed(allowed, table, training_classes(table)).choices:
            assert (choice.cost < np.inf).all() and set(choice.rows) == set(range(len(table)))
    except ValueError as error:
        # One that NumPy or Python raised by accident would not read as a sentence.
        assert type(error) is ValueError and len(str(error)) < 600, error
        assert str(error).endswith((".", "?")) or "has no category" in str(error), error
        return "refused"
    return "read"


def main(seed, count):
    rng, table, outcomes = np.random.default_rng(seed), Table.of(applicants(0, blanks=True, rows=8)[0]), Counter()
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", ThreatWarning)
    if (usage := Path("/proc/self/statm")).exists():
        limit = int(usage.read_text().split()[0]) * resource.getpagesize() + BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    with tempfile.TemporaryDirectory() as folder:
        for turn in range(count):
            given = threat_file(rng, folder) if turn % 2 else expression(rng)
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)  # whose signal ends the process
            try:
                outcomes[f"{'file' if turn % 2 else 'expression'} {outcome(given, table)}"] += 1
            except Exception as error:
                error.add_note(ascii(given.read_bytes() if turn % 2 else given)[:2000])
                raise
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
