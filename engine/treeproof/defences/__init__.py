"""Ways to train a tree model that is harder to attack."""

from treeproof.defences.adversarial.boosting import AdversarialBoostingClassifier
from treeproof.defences.adversarial.training import AdversarialTrainingClassifier
from treeproof.defences.anchors import ThreatAnchors
from treeproof.defences.hardened.classifier import HardenedClassifier
from treeproof.defences.rivals.bbm_rs import RiskScoreClassifier
from treeproof.defences.rivals.chen import ChenBoostingClassifier
from treeproof.defences.rivals.fprdt import FprdtClassifier
from treeproof.defences.rivals.groot import GrootClassifier, GrootForestClassifier
from treeproof.defences.rivals.provable_boosting import ProvableBoostingClassifier
from treeproof.defences.rivals.roct import RoctClassifier
from treeproof.defences.robust_boosting.classifier import RobustBoostingClassifier

__all__ = [
    "AdversarialBoostingClassifier",
    "AdversarialTrainingClassifier",
    "ChenBoostingClassifier",
    "FprdtClassifier",
    "GrootClassifier",
    "GrootForestClassifier",
    "HardenedClassifier",
    "ProvableBoostingClassifier",
    "RiskScoreClassifier",
    "RobustBoostingClassifier",
    "RoctClassifier",
    "ThreatAnchors",
]
