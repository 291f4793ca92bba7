"""Attacks: each is configured once, and `run` on a model and some rows."""

from paperlib.attacks.cheng import Cheng
from paperlib.attacks.enumeration import perturbations, worst_margins
from paperlib.attacks.kantchelian import Kantchelian
from paperlib.attacks.papernot import Papernot
from paperlib.attacks.result import AttackResult
from paperlib.attacks.zoo import Zoo

__all__ = ["AttackResult", "Cheng", "Kantchelian", "Papernot", "Zoo", "perturbations", "worst_margins"]
