"""Attacks. Each class is configured once, and then `run` on a model and some rows."""

from treeproof.attacks.base import Attack, AttackResult
from treeproof.attacks.cheng import Cheng
from treeproof.attacks.comparison import compare
from treeproof.attacks.enumeration import perturbations, worst_margins
from treeproof.attacks.kantchelian import Kantchelian
from treeproof.attacks.local_search import LocalSearch
from treeproof.attacks.papernot import Papernot
from treeproof.attacks.victim import Victim

__all__ = ["Attack", "AttackResult", "Cheng", "Kantchelian", "LocalSearch", "Papernot", "Victim"]
__all__ += ["compare", "perturbations", "worst_margins"]
