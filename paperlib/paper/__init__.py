"""Executed notebooks as one HTML page that needs no network."""

from paperlib.paper.render import render_paper
from paperlib.paper.source import SOURCE, PaperSource

__all__ = ["SOURCE", "PaperSource", "render_paper"]
