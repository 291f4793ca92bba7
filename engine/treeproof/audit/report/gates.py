"""What a command says of an audit's gates. It reads only summary.json, and so loads nothing of the search."""

from collections.abc import Mapping
from typing import Any


def gate_in_words(gate: Mapping[str, Any]) -> str:
    """The summary's `gate` as a sentence."""
    name = gate["metric"].replace("least_recall", "the lowest recall")
    name += f" (class {gate['label']})" if gate["label"] is not None else ""
    name += f" at a false-positive rate of {gate['fpr']:g}" if gate["fpr"] is not None else ""
    value = "undefined on these rows" if gate["value"] is None else f"proved to be at least {gate['value']:.6g}"
    return f"Under attack, {name} is {value}."


def why_it_fails(summary: Mapping[str, Any], floor: float | None, needs_proofs: bool = False) -> str | None:
    """Why the summary's `gate` is under the floor, or its `properties` are not all proved. None if it passes."""
    gate = summary["gate"]
    if needs_proofs and not summary["properties"]:
        return "there is no property to prove"
    words, proofs = {"fails": "fails", "unknown": "is not proved"}, summary["properties"] if needs_proofs else ()
    if faults := [f"property {k} {words[p['verdict']]}" for k, p in enumerate(proofs, 1) if p["verdict"] in words]:
        return ", and ".join(faults)
    if (floor is not None or needs_proofs) and gate["is_constant"]:
        return "the model treats every row alike"
    if floor is None:
        return None
    if gate["value"] is None:
        return "the metric needs rows of both classes"
    return f"{gate['value']:.6g} is under {floor:g}" if gate["value"] < floor else None
