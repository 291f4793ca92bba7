"""Understand, attack, verify and harden tree models."""

import time as _time

import lazy_loader

from paperlib import compat

# The names in __init__.pyi are imported on first use, because the libraries behind them take seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
compat.install()
_IMPORTED_AT = _time.time()  # compiled code is not cached once its source has changed after this
