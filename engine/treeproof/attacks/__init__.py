"""Attacks. Each class is configured once, and then `run` on a model and some rows."""

from treeproof.attacks.base import AttackResult
from treeproof.attacks.cheng import Cheng
from treeproof.attacks.enumeration import perturbations, worst_margins
from treeproof.attacks.kantchelian import Kantchelian
from treeproof.attacks.local_search import LocalSearch
from treeproof.attacks.papernot import Papernot

__all__ = ["AttackResult", "Cheng", "Kantchelian", "LocalSearch", "Papernot", "perturbations", "worst_margins"]
