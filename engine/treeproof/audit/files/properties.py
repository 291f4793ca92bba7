"""An audit's properties in the terms of the files that have been read: their labels, and their models."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from treeproof._support.spelling import fold
from treeproof._support.validation import error_prefix
from treeproof.audit.claims import Claims
from treeproof.audit.files.ambiguities import Reading, Resolver
from treeproof.audit.files.columns import Columns
from treeproof.audit.files.labels import LabelMap
from treeproof.audit.files.statements import Statements
from treeproof.importers.domains import widened_for
from treeproof.importers.files import is_pickled, load_model
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.registry import import_model, library_of
from treeproof.tables.frames import source_of
from treeproof.threats import Threat


def read_claims(
    claims: Claims,
    columns: Columns,
    reading: Reading | None,
    threat: Threat,
    label_map: LabelMap,
    stated: Statements,
    tolerance: float | None,
    allow_pickle: bool,
) -> Claims:
    """A model is read anew here for the values of the domain, since only its `Reading` knows its own column names."""
    if not claims.properties:
        return claims
    known = {fold(name): name for name in columns.X if isinstance(name, str)}
    claims = claims.renamed(lambda name: name if name in columns.X else known.get(fold(str(name)), name))
    domain, properties = claims.domain_of(columns.X, threat), []

    def for_domain(reading: Reading) -> ImportedEnsemble:
        ensemble = widened_for(domain, threat, reading.ensemble, reading.convert)
        return replace(ensemble, form=source_of(columns.X).form)

    for number, keywords in enumerate(claims.properties, 1):
        keywords = dict(keywords)
        with error_prefix(f"Property {number}:"):
            if "label" in keywords:
                keywords["label"] = label_map.to_class(keywords["label"], "label")
            if isinstance(path := keywords.get("matches"), str | Path):
                if reading is None:
                    raise ValueError("it compares two models, and no model of your own is audited.")
                other = load_model(path, allow_pickle=allow_pickle)
                keywords["matches"] = for_domain(_read_beside(other, path, columns, threat, stated, tolerance))
        properties.append(keywords)
    return Claims(tuple(properties), claims.domain, reading and for_domain(reading))


def _read_beside(
    model: Any, path: str | Path, columns: Columns, threat: Threat, stated: Statements, tolerance: float | None
) -> Reading:
    """Another model, on the table as it has been read for the audited one. What is stated holds for both."""
    own = replace(columns, X=columns.X.copy(), scores=None, spellings={}, unordered={})
    own.order_categories(import_model(model, None).predictor, stated.categories)
    if own.unordered or not own.X.dtypes.equals(columns.X.dtypes):
        raise ValueError(f"{Path(path).name} does not record its categories. Compare the two models in Python.")
    # Those two statements are refused for a model that they do not concern, which this one may well be.
    is_xgboost = library_of(model) == "xgboost"
    is_bare = is_xgboost and not hasattr(model, "get_booster")
    stated = replace(
        stated, model_missing=stated.model_missing if is_xgboost else None, rounds=stated.rounds if is_bare else None
    )
    return Resolver(model, is_pickled(path), own, threat, stated, None, tolerance).checked_reading()
