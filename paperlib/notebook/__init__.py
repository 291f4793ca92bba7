"""What every notebook does: check its parameters, show progress, figures and tables, and save its rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt

from paperlib.notebook.page import Page, literal
from paperlib.notebook.progress import watch_cells
from paperlib.parameters import check_namespace
from treeproof import IdleThreatWarning
from treeproof.utils import STYLE

__all__ = ["Page", "literal", "start"]


def start(namespace: Mapping[str, Any]) -> Page:
    """Check a notebook's parameters, set the style of its figures, and show progress in its slow cells.

    It also turns off the warning that a threat cannot cross a split. The experiments try many models and radii, and
    for some of those that is a result, and no mistake.

    Parameters
    ----------
    namespace : mapping
        The notebook's ``globals()``. Its annotated variables are the parameters. One of the wrong type is an
        error, and so is a variable that looks like a parameter misspelt.

    Returns
    -------
    Page

    Examples
    --------
    >>> start({"dataset": "diabetes", "radius": None}).radius
    0.05
    """
    check_namespace(namespace)
    plt.rcParams.update(STYLE)
    watch_cells()
    warnings.simplefilter("ignore", IdleThreatWarning)
    return Page(namespace)
