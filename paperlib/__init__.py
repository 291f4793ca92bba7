"""Understand, attack, verify and harden tree models."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from paperlib import compat

if TYPE_CHECKING:  # for editors and type checkers, which do not run __getattr__
    # ruff: noqa: F401
    from paperlib import attacks, defences
    from paperlib.data.datasets import load_dataset
    from paperlib.data.reading import read_table
    from paperlib.exact.ceiling import accuracy_ceiling
    from paperlib.exact.clique import clique_bound
    from paperlib.exact.distance import min_distance
    from paperlib.exact.scorer import robust_scorer
    from paperlib.exact.verify import verify
    from paperlib.importers import as_ensemble
    from paperlib.importers.files import load_model
    from paperlib.lipschitz import local_lipschitz
    from paperlib.threats import Ball, Box, Rules, load_threat

# Each name is imported on first use, because the libraries behind them take seconds to load.
_MODULE_OF = {
    "load_dataset": "data.datasets",
    "read_table": "data.reading",
    "accuracy_ceiling": "exact.ceiling",
    "clique_bound": "exact.clique",
    "min_distance": "exact.distance",
    "robust_scorer": "exact.scorer",
    "verify": "exact.verify",
    "as_ensemble": "importers",
    "load_model": "importers.files",
    "local_lipschitz": "lipschitz",
} | dict.fromkeys(["Ball", "Box", "Rules", "load_threat"], "threats")
__all__ = sorted([*_MODULE_OF, "attacks", "defences"])


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"paperlib.{_MODULE_OF[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"paperlib.{name}"):
        return import_module(f"paperlib.{name}")
    raise AttributeError(f"module 'paperlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


compat.install()
