"""The engine's audit from files, which here also takes the name of a bundled table."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from paperlib.datasets import NAMES, load_dataset
from paperlib.files import locate
from treeproof import audit, load_threat
from treeproof.audit import Audit

__all__ = ["Audit", "load_audit", "read_inputs"]
__path__: list[str] = []  # this was a package, whose modules old pickles name


def _with_bundled_tables(function: Callable[..., Any]) -> Callable[..., Any]:
    """Census comes with its paper's rules, for an audit that is given no other threat."""

    @wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def read(dataset: Any, *arguments: Any, **options: Any) -> Any:
        if dataset in NAMES and not Path(dataset).is_file():
            threat = load_threat(locate("params/threats/census.yml")) if dataset == "census" else None
            dataset = audit.NamedTable(dataset, *load_dataset(dataset), threat)
        return function(dataset, *arguments, **options)

    return read


load_audit, read_inputs = _with_bundled_tables(audit.load_audit), _with_bundled_tables(audit.read_inputs)
