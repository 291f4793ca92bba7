"""The time that importing takes, against scikit-learn's ensembles, in fresh processes: python benchmarks/imports.py"""

import statistics
import subprocess
import sys
import time

from peers import ROOT

REPEATS = 7
PEER = "import sklearn.ensemble"
PROGRAMS = {
    "`import paperlib`": "import paperlib",
    "... and load a threat file": "import paperlib; paperlib.load_threat('params/threats/census.yml')",
    "... and name `paperlib.verify`": "import paperlib; paperlib.verify",
}


def seconds(program: str) -> float:
    """The median by the clock, with Python's own start. A first run, which writes the bytecode, is left out."""
    times = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


if __name__ == "__main__":
    theirs = seconds(PEER)
    print(f"| Program | Seconds | Over those of `{PEER}` |\n|---|---|---|")
    for name, program in PROGRAMS.items():
        print(f"| {name} | {(ours := seconds(program)):.2f} | {ours / theirs:.2f} |")
