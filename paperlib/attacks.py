"""The engine's attacks, and ZOO."""

import treeproof.attacks
from paperlib.zoo import Zoo
from treeproof.attacks import *  # noqa: F403

__all__ = ["Zoo"]
__all__ += treeproof.attacks.__all__
__path__: list[str] = []  # this was a package, whose modules old pickles name
