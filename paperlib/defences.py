"""The engine's defences, AADA, and the boosters of the Census paper's own code."""

import treeproof.defences
from paperlib.aada import AADA
from paperlib.authors import AuthorsBoostingClassifier, AuthorsTrainingClassifier
from treeproof.defences import *  # noqa: F403

__all__ = ["AADA", "AuthorsBoostingClassifier", "AuthorsTrainingClassifier"]
__all__ += treeproof.defences.__all__
__path__: list[str] = []  # this was a package, whose modules old pickles name
