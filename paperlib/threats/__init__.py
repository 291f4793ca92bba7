"""What an attacker may do to a row. Making or loading a threat does not import Numba."""

from paperlib.threats.base import Threat as Threat
from paperlib.threats.base import check_threat as check_threat
from paperlib.threats.changes import Changes
from paperlib.threats.files import load_threat
from paperlib.threats.metric import Metric as Metric
from paperlib.threats.regions import Ball, Box
from paperlib.threats.rules import Rules
from paperlib.threats.validation import ThreatWarning

__all__ = ["Ball", "Box", "Changes", "Rules", "ThreatWarning", "load_threat"]
