"""Two small tools for NumPy arrays."""

from __future__ import annotations

import numpy as np


def runs(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay `range(starts[i], starts[i] + sizes[i])` end to end for all i. Returns each entry's i, and the entries."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts + sizes - np.cumsum(sizes))[owner]


def record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)
