"""Running a peer in an environment of its own, since peers need other versions of NumPy than ours."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
ROOT = HERE.parent
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}


@contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    """A folder with the repository as it was at a commit."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        yield Path(folder)


def run_peer(name: str, requirements: list[str], script: Path, payload: dict[str, Any]) -> dict[str, Any]:
    """Run `script IN.npz OUT.npz` on one thread, with the payload's arrays in IN, and give those of OUT."""
    home = HERE / ".peers" / name
    python, ready = home / "bin" / "python", home / "requirements.txt"
    if not ready.exists() or ready.read_text() != "\n".join(requirements):
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, home], check=True)
        subprocess.run([*uv, "pip", "install", "--no-config", "--python", python, *requirements], check=True)
        ready.write_text("\n".join(requirements))
    with tempfile.TemporaryDirectory() as folder:
        question, answer = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(question, **payload)
        subprocess.run([python, script, question, answer], check=True, env=os.environ | ONE_THREAD)
        with np.load(answer) as result:
            return dict(result)


def run_parts(*parts: Callable[[], bool]) -> None:
    """Run the parts that the command line names, or all. Each gives whether it has met its targets."""
    known = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no part {unknown.pop()!r}; the parts are {', '.join(known)}.")
    missed = [name for name in sys.argv[1:] or known if not known[name]()]
    sys.exit(f"Targets missed: {', '.join(missed)}" if missed else 0)
