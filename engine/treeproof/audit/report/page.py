"""report.html: one page, with its figures inside it."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jinja2
import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from treeproof._support.style import STYLE, WIDTH
from treeproof.audit.inputs import LOPSIDED
from treeproof.audit.measuring.findings import Findings
from treeproof.audit.report import charts
from treeproof.audit.report.answers import QUESTIONS
from treeproof.audit.report.formatting import percent, points, tables

NARROW = 4.0  # inches: the figures for a phone, on which wider ones would have tiny text


def figures(findings: Findings) -> dict[str, Callable[[], Figure]]:
    """For each figure that the audit has, a function that draws it."""
    measure, results = findings.measure, findings.results()
    drawing: dict[str, Callable[[pd.DataFrame], Figure]] = {
        "groups": partial(charts.before_and_after, key="group", title="Accuracy"),
        "curve": partial(charts.curve, measure=measure),
        "features": charts.features,
        "hardening": partial(charts.before_and_after, key="model", title=f"Attackers {measure}"),
    }
    found: dict[str, Callable[[], Figure]] = {}
    if len(findings.attackers) and not findings.one_answer:
        found["risk"] = partial(charts.risk, findings.attackers.counts(), measure)
    found |= {name: partial(draw, results[name]) for name, draw in drawing.items() if name in results}
    # As a decorator, the context applies the style to one call, and leaves the user's own settings as they were.
    return {name: matplotlib.rc_context(STYLE)(draw) for name, draw in found.items()}


def render(findings: Findings, summary: Mapping[str, Any], in_notebook: bool = False) -> str:
    """The whole page, or a part of a notebook's page in which all but the first screen is folded away."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("treeproof.audit.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["count"] = "{:,}".format
    pages.filters["with_code"] = _with_code
    notes = [note for note in summary["notes"] if note not in summary["answers"]["warnings"]]  # shown only once
    images = {}
    for name, draw in figures(findings).items():
        try:
            images[name] = [_image(draw(), width) for width in (WIDTH, NARROW)]
        except Exception as error:  # the page does without it
            notes.append(f"The figure {name!r} could not be drawn, because of {type(error).__name__}: {error}")
    return pages.get_template("report.html.j2").render(
        s=summary,
        in_notebook=in_notebook,
        inputs=findings.inputs,
        origin=findings.inputs.origin,
        notes=notes,
        domain=findings.proofs and findings.inputs.claims.domain_of(findings.inputs.X, findings.inputs.threat),
        threat=findings.inputs.describe_threat(),
        tables={name: rows for name, rows in tables(findings).items() if len(rows)},
        images=images,
        commonest=findings.scores.query("measure == 'recall'").nlargest(1, "rows").to_dict("records"),
        lopsided=LOPSIDED,
        questions=QUESTIONS,
        percent=percent,
        points=points,
    )


def _with_code(text: str) -> Markup:
    """Escape a message of the library's, and set the arguments that it names as code."""
    return Markup(re.sub(r"`([a-z_]+)`", r"<code>\1</code>", str(escape(text))))


def _image(figure: Figure, width: float) -> str:
    """The figure as an SVG data URL. Its text stays text, so that the browser's fonts can draw any alphabet."""
    image = io.BytesIO()
    figure.set_figwidth(width)
    with plt.rc_context({**STYLE, "svg.fonttype": "none", "svg.hashsalt": "audit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # our font may lack a letter that the browser's has
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    plt.close(figure)
    svg = image.getvalue().replace(b"'DejaVu Sans'", b"'DejaVu Sans', sans-serif")
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
