"""The time that `import paperlib` takes, against an earlier commit's, each in fresh processes of this interpreter.

python benchmarks/imports.py [COMMIT]
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from peers import RELEASE, ROOT, checked_out

REPEATS = 7
PROGRAMS = {
    "import paperlib": "import paperlib",
    "... and load a threat": "import paperlib; paperlib.load_threat('params/threats/census.yml')",
    "... and name verify": "import paperlib; paperlib.verify",
}


def seconds(program: str, folder: Path) -> float:
    """The median by the clock, with Python's own start. A first run, which writes the bytecode, is left out."""
    times = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], cwd=folder, check=True)  # -c looks in the folder first
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main(commit: str = RELEASE) -> int:
    with checked_out(commit) as earlier:
        found = {name: (seconds(program, ROOT), seconds(program, earlier)) for name, program in PROGRAMS.items()}
    for name, (now, before) in found.items():
        print(f"{name:<24}{now:6.2f} s, against {before:.2f} s at {commit}: a ratio of {now / before:.2f}")
    now, before = found["import paperlib"]
    return int(now > before / 3)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
