"""What the pickles of version 0.1.0 name. Nothing new may use it.

Those name modules that have since gone, or lost some of their names. `FORMER` says which module of this package
supplies the missing names of each, and `install` lets Python's import system find them there, on first use.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_SUPPLIES = {
    "pickles": """data.table ensemble exact.layout threats.language threats.regions threats.rules importers.cutoffs
        importers.feed importers.lightgbm importers.sklearn importers.wrappers importers.xgboost
        defences.lightgbm_rounds""",
}
FORMER = {f"paperlib.{former}": supplier for supplier, listed in _SUPPLIES.items() for former in listed.split()}


class _Finder:
    """Imports each module of `FORMER` as usual if it still exists, or else as an empty one, and adds a fallback."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in FORMER:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, self)  # type: ignore[arg-type]
        spec.loader.create_module = self.create_module  # type: ignore[method-assign, union-attr]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        def former(name: str) -> Any:
            if name.startswith("__"):  # Python and its tools probe every module for such names
                raise AttributeError(name)
            return getattr(import_module(f"{__name__}.{FORMER[spec.name]}"), name)

        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = former
        return module

    def exec_module(self, module: ModuleType) -> None:
        """A module that has gone has no code to run."""


def install() -> None:
    sys.meta_path.insert(0, _Finder())
