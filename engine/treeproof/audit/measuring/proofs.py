"""Proving an audit's properties, and what its summary says of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.validation import error_prefix
from treeproof.audit.claims import claim_of
from treeproof.audit.inputs import AuditInput
from treeproof.audit.measuring.rows import Limits
from treeproof.exact.questions.proof import Proof
from treeproof.exact.questions.prove import prove


def prove_properties(inputs: AuditInput, limits: Limits) -> tuple[Proof, ...]:
    """Each property gets the limits of one row."""
    if not (claims := inputs.claims).properties:
        return ()
    domain, proofs = claims.domain_of(inputs.X, inputs.threat), []
    for number, keywords in enumerate(claims.properties, 1):
        keywords = keywords | ({"stable": inputs.threat} if keywords.get("stable") is True else {})
        with error_prefix(f"Property {number}:"):
            effort: dict[str, Any] = {"timeout": limits.timeout, "max_nodes": limits.max_nodes}
            proofs.append(prove(claims.model or inputs.model, domain, **keywords, **effort))
    return tuple(proofs)


def summarise_proofs(inputs: AuditInput, proofs: Sequence[Proof]) -> list[dict[str, Any]]:
    """The key `properties` of summary.json."""
    found = []
    for keywords, proof in zip(inputs.claims.properties, proofs, strict=True):
        found.append(
            {
                "property": claim_of(keywords).name,
                "verdict": proof.verdict,
                "sentence": proof._sentence(lambda label: inputs.in_words(inputs.name_of(label))),
                "lower": proof.lower,
                "upper": proof.upper if proof.upper < np.inf else None,
                "exact": proof.exact,
                "reason": proof.reason,
                "touched": _plain(proof.touched),
                "rows": proof.n_rows,
                "pair": _records(proof.to_frame()),
                "real_pair": _records(proof.to_frame(real=True)),
            }
        )
    return found


def _records(pair: pd.DataFrame) -> list[dict[str, Any]]:
    return [{"column": str(name), "first": _plain(a), "second": _plain(b)} for name, a, b in pair.itertuples()]


def _plain(cell: Any) -> Any:
    """A value that JSON can hold, which has no NaN and no infinity."""
    cell = float(str(cell)) if isinstance(cell, np.floating) else cell.item() if isinstance(cell, np.generic) else cell
    return None if pd.isna(cell) else str(cell) if cell in (np.inf, -np.inf) else cell
