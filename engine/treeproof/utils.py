"""Plumbing that the engine shares with programs built on it: output folders, messages, and the style of figures."""

from treeproof._support.cluster import connect
from treeproof._support.documents import read_document
from treeproof._support.files import installed_version, remove_partials, write_whole
from treeproof._support.folders import OutputFolder, digest
from treeproof._support.spelling import did_you_mean
from treeproof._support.style import PALETTE, STYLE, WIDTH
from treeproof.audit.files.starter import starter_threat
from treeproof.audit.report.folder import audit_folder, check_folder, matched_files
from treeproof.audit.report.gates import gate_in_words, why_it_fails
