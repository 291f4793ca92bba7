"""An objective that the user has written, over the margins of each row's perturbations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treeproof.attacks.margins import Margins
from treeproof.defences.adversarial.base import Batch

# From the margins (rows, perturbations) and the labels (rows,), to the losses, gradients and hessians.
Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def evaluate(objective: Objective, state: Margins) -> tuple[np.ndarray, Batch]:
    """Each row's loss, and what the next tree is fitted to.

    Rows with equally many perturbations go together, so the objective gets plain rectangles and no padding.
    """
    sizes, losses = state.listed.sizes, np.empty(len(state.y))
    gradient, hessian = np.empty((2, len(state.margins)), np.float32)  # as LightGBM holds them
    order = np.argsort(sizes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        at = state.own[rows, None] + np.arange(sizes[rows[0]])
        losses[rows], gradient[at], hessian[at] = _checked(objective(state.margins[at], state.y[rows]), at.shape)
    if not (np.isfinite(losses).all() and np.isfinite(gradient).all() and np.isfinite(hessian).all()):
        raise ValueError("The objective gave a loss, a gradient or a hessian that is infinite or not a number.")
    which = np.flatnonzero((gradient != 0) | (hessian != 0))
    if not len(which):
        raise ValueError("The objective's gradients and hessians are all 0, so no tree can be fitted to them.")
    return losses, Batch(None if len(which) == len(gradient) else which, gradient[which], hessian[which])


def _checked(parts: Any, shape: tuple[int, ...]) -> Any:
    """NumPy would silently spread a wrong shape over the right one."""
    found = [np.shape(part) for part in parts] if isinstance(parts, tuple | list) else np.shape(parts)
    if found != (expected := [shape[:1], shape, shape]):
        raise ValueError(
            f"The objective returns losses, gradients and hessians. Their shapes should be {expected}, not {found}."
        )
    return parts
