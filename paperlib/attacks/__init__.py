"""Attacks. Each class is configured once, and then `run` on a model and some rows."""

from paperlib.attacks.base import AttackResult
from paperlib.attacks.cheng import Cheng
from paperlib.attacks.enumeration import perturbations, worst_margins
from paperlib.attacks.kantchelian import Kantchelian
from paperlib.attacks.local_search import LocalSearch
from paperlib.attacks.papernot import Papernot
from paperlib.attacks.zoo import Zoo

__all__ = ["AttackResult", "Cheng", "Kantchelian", "LocalSearch", "Papernot", "Zoo", "perturbations", "worst_margins"]
