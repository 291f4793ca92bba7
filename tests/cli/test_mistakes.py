"""A mistake on the command line, in a plan or in a threat file is reported before anything slow is loaded."""

import json
import subprocess
import sys

SLOW = {"numba", "sklearn", "matplotlib", "xgboost", "lightgbm", "jupyter_client"}  # no kernel starts without the last
FILES = {
    "table.csv": "x,y\n1,0\n2,1",
    "threat.yml": "bal: 0.1",
    "key.yml": "step: []",
    "parameter.yml": "steps: [{notebook: 08_audit, parameters: {sampel: 5}}]",
    "wrong_threat.yml": "steps: [{notebook: 08_audit, parameters: {threat_file: threat.yml}}]",
    "no_threat.yml": "steps: [{notebook: 08_audit, parameters: {threat_file: thraet.yml}}]",
}
MISTAKES = {
    "audit table.csv --target y --threat threat.yml --hadren": "unrecognized arguments: --hadren",
    "audit table.csv --target y --threat threat.yml": "did you mean 'ball'",
    "audit table.csv --target y --threat thraet.yml": "no file 'thraet.yml'",
    "run quick --jobs none": "expected a whole number",
    "run quik": "no plan 'quik'",
    "run key.yml": "key.yml is not a plan",
    "run parameter.yml": "did you mean 'sample'",
    "run wrong_threat.yml": "did you mean 'ball'",
    "run no_threat.yml": "no threat file 'thraet.yml'",
}
PROGRAM = """
import contextlib, io, json, sys
from paperlib.cli import main
for command in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            code = main(command.split())
        except SystemExit as stop:
            code = stop.code
    print(json.dumps([code, said.getvalue(), list(sys.modules)]))
"""


def test_a_mistake_is_reported_before_a_kernel_starts_or_a_slow_library_loads(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *MISTAKES], cwd=tmp_path, text=True)
    for (command, message), line in zip(MISTAKES.items(), printed.splitlines(), strict=True):
        code, said, modules = json.loads(line)
        assert code == 2 and message in said, command
        assert not SLOW.intersection(modules), command
