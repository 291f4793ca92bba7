"""Attack, verify and harden tree models."""

import time as _time

import lazy_loader

# The names in __init__.pyi are imported on first use, because the libraries behind them take seconds to load.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_IMPORTED_AT = _time.time()  # compiled code is not cached once its source has changed after this


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        error.add_note(f"{name} needs one of treeproof's extras: `files` to read files, or `audit` for reports too.")
        raise
