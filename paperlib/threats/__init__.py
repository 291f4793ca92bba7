"""What an attacker may do to a row. Making or loading a threat does not import Numba."""

from paperlib.threats.base import Threat, check_threat
from paperlib.threats.files import load_threat
from paperlib.threats.metric import Metric
from paperlib.threats.regions import Ball, Box
from paperlib.threats.rules import Rules

__all__ = ["Ball", "Box", "Metric", "Rules", "Threat", "check_threat", "load_threat"]
