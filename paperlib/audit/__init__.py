"""Auditing a user's model: `load_audit` and the `Audit` that it returns. See docs/audit.md."""

from importlib import import_module
from typing import Any

__all__ = ["Audit", "load_audit"]


def __getattr__(name: str) -> Any:
    """Import them on first use, so that the command can check its folder without loading the search."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.loading"), name)
