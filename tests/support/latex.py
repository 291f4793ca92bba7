"""Compiling tables as a paper would."""

import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")


def typeset(folder, *tables):
    """The text of a bare article that holds these files. Any error of LaTeX's fails the test."""
    body = "".join(table.read_text("utf-8") for table in tables)
    (folder / "article.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "article.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return subprocess.check_output(["pdftotext", "-layout", "article.pdf", "-"], cwd=folder, encoding="utf-8")
