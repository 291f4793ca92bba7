"""What an attacker may do to a row. Making or loading a threat does not import Numba."""

from treeproof.errors import ThreatWarning
from treeproof.threats.ball import Ball
from treeproof.threats.base import Threat as Threat
from treeproof.threats.base import check_threat as check_threat
from treeproof.threats.box import Box
from treeproof.threats.changes.threat import Changes
from treeproof.threats.files import load_threat
from treeproof.threats.moves.metric import Metric as Metric
from treeproof.threats.rules.threat import Rules

__all__ = ["Ball", "Box", "Changes", "Rules", "ThreatWarning", "load_threat"]
