"""The engine's attacks, and ZOO."""

from paperlib.zoo import Zoo
from treeproof.attacks import AttackResult, Cheng, Kantchelian, LocalSearch, Papernot, perturbations, worst_margins

__all__ = ["AttackResult", "Cheng", "Kantchelian", "LocalSearch", "Papernot", "Zoo", "perturbations", "worst_margins"]
__path__: list[str] = []  # this was a package, whose modules old pickles name
