"""Executed notebooks as one HTML page that needs no network."""

from paperlib.paper.render import render_paper
from paperlib.paper.source import SOURCE, Source

__all__ = ["SOURCE", "Source", "render_paper"]
