"""The internals of training that the census notebook and the saved boosters of version 0.1.0 name."""

from typing import Any


def own_predict(*_: Any) -> None:
    """A saved booster calls this as it loads. It now predicts by its ensemble, so there is nothing to attach."""
