"""Where the things are now that earlier releases' pickles name. Nothing else uses these paths."""

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Each line has a former module of `paperlib`, or one name in it, and then the module or the object that it leads to.
_MOVED = """
attacks.base                        treeproof.attacks.base
attacks.cheng                       treeproof.attacks.cheng
attacks.enumeration                 treeproof.attacks.enumeration
attacks.kantchelian                 treeproof.attacks.kantchelian
attacks.local_search                treeproof.attacks.local_search
attacks.papernot                    treeproof.attacks.papernot
attacks.result                      treeproof.attacks.base
attacks.zoo                         paperlib.zoo
audit.exposure                      treeproof.migrations:Discarded
audit.findings                      treeproof.migrations:Discarded
audit.hardening                     treeproof.migrations:Discarded
audit.inputs                        treeproof.audit.inputs
audit.loading                       treeproof.audit.files.loading
audit.rows                          treeproof.migrations:Discarded
audit.steps                         treeproof.audit.audit
data.features                       treeproof.tables.column
data.frames                         treeproof.tables.frames
data.table                          treeproof.tables.table
data.table.Column                   treeproof.tables.column:Column
defences.aada                       paperlib.aada
defences.adversarial_boosting       treeproof.defences.adversarial.boosting
defences.adversarial_training       treeproof.defences.adversarial.training
defences.authors_code               paperlib.authors
defences.bbm_rs                     treeproof.defences.rivals.bbm_rs
defences.chen                       treeproof.defences.rivals.chen
defences.fprdt                      treeproof.defences.rivals.fprdt
defences.groot                      treeproof.defences.rivals.groot
defences.lightgbm_rounds            treeproof.migrations
defences.provable_boosting          treeproof.defences.rivals.provable_boosting
defences.robust_boosting            treeproof.defences.robust_boosting.classifier
defences.roct                       treeproof.defences.rivals.roct
ensemble                            treeproof.model.ensemble
ensemble.Trees                      treeproof.model.trees:Trees
exact.cheapest                      treeproof.exact.questions.cheapest
exact.distance                      treeproof.exact.questions.min_distance
exact.layout                        treeproof.migrations:Discarded
exact.outcomes                      treeproof.exact.questions.outcomes
exact.outcomes.Rows                 treeproof.tables.differences:RowSnapshot
exact.score_range                   treeproof.exact.questions.score_range
exact.scorer                        treeproof.exact.questions.scorer
exact.verify                        treeproof.exact.questions.verify
head                                treeproof.migrations:OldHead
importers.catboost                  treeproof.importers.libraries.catboost
importers.cutoffs                   treeproof.migrations:attach_cutoff
importers.feed                      treeproof.migrations
importers.feed.Input                treeproof.migrations:Discarded
importers.imported                  treeproof.importers.imported
importers.lightgbm                  treeproof.importers.libraries.lightgbm
importers.lightgbm._own_predict     treeproof.migrations:attach_model
importers.links                     treeproof.model.links
importers.members                   treeproof.importers.committees.members
importers.predictor                 treeproof.importers.predictor
importers.sklearn                   treeproof.importers.libraries.sklearn
importers.sklearn.own_predict       treeproof.migrations:own_predict
importers.wrappers                  treeproof.importers.wrappers
importers.wrappers._predict         treeproof.migrations:attach_model
importers.xgboost                   treeproof.importers.libraries.xgboost
importers.xgboost._own_predict      treeproof.migrations:attach_model
threats.base                        treeproof.threats.base
threats.change                      treeproof.migrations:Discarded
threats.changes                     treeproof.threats.changes.threat
threats.expressions                 treeproof.migrations:Discarded
threats.language                    treeproof.migrations:Discarded
threats.metric                      treeproof.threats.moves.metric
threats.perturbations               treeproof.threats.perturbations
threats.regions                     treeproof.threats.box
threats.regions.Ball                treeproof.threats.ball:Ball
threats.rules                       treeproof.threats.rules.threat
"""
MOVED = {f"paperlib.{old}": new for old, new in map(str.split, _MOVED.strip().splitlines())}


class _Finder:
    """Supplies each module that has gone, as an empty one that looks its names up in `MOVED`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_former = name.startswith("paperlib.") and any(f"{old}.".startswith(f"{name}.") for old in MOVED)
        return ModuleSpec(name, self, is_package=True) if is_former else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_moved, module.__name__)


def _moved(module: str, name: str) -> Any:
    place = MOVED.get(f"{module}.{name}") or MOVED.get(module)
    if not place or name.startswith("__"):  # tools probe every module for such names
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return resolve_name(place if ":" in place else f"{place}:{name}")


def install() -> None:
    """The finder comes last, so that a module that still exists is imported as usual."""
    sys.meta_path.append(_Finder())
