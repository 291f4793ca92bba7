"""The interface for extensions: what a compiled attack, a measure or a booster needs. See docs/extending.md."""

from treeproof._support.compiled import compiled, helper
from treeproof._support.results import Result
from treeproof._support.stored import Stored
from treeproof._support.threads import over_rows
from treeproof._support.validation import is_finite, require, require_count
from treeproof.attacks.margins import Margins
from treeproof.defences.adversarial.base import AttackedBooster, Batch, logistic_loss
from treeproof.exact.questions.lipschitz import exact_lipschitz
from treeproof.importers.prepare import prepare, require_proof
from treeproof.model.evaluation import link_row, score_row
from treeproof.model.nearby import Paths, new_paths, proba_at, probe_axes, trace_row
from treeproof.model.trees import Trees, require_one_sum
from treeproof.tables.compiled_grids import closest_within
from treeproof.tables.grids import EXACT, WHOLE
from treeproof.tables.neighbours import nearest_other
from treeproof.tables.table import Table
from treeproof.threats.moves.metric import Metric
from treeproof.threats.perturbations import perturb
