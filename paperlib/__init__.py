"""Understand, attack, verify and harden tree models."""

from paperlib import compat

compat.install()

# ruff: noqa: E402
from paperlib import attacks, defences
from paperlib.data.datasets import load_dataset
from paperlib.data.reading import read_table
from paperlib.exact.ceiling import accuracy_ceiling
from paperlib.exact.clique import clique_bound
from paperlib.exact.distance import min_distance
from paperlib.exact.scorer import robust_scorer
from paperlib.exact.verify import verify
from paperlib.importers import as_ensemble
from paperlib.importers.files import load_model
from paperlib.lipschitz import local_lipschitz
from paperlib.threats import Ball, Box, Rules, load_threat

__all__ = [
    "Ball",
    "Box",
    "Rules",
    "accuracy_ceiling",
    "as_ensemble",
    "attacks",
    "clique_bound",
    "defences",
    "load_dataset",
    "load_model",
    "load_threat",
    "local_lipschitz",
    "min_distance",
    "read_table",
    "robust_scorer",
    "verify",
]
