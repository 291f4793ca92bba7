"""From notebooks to the page's HTML, and the command that builds it from saved results."""

import json
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from engine.tests.support.browser import open_page
from paperlib.batch.plan import load_plan
from paperlib.batch.published import Published
from paperlib.cells import text_of
from paperlib.cli import main
from paperlib.files import HOME
from paperlib.notebook import literal
from paperlib.paper import SOURCE, PaperSource, render_paper

HOSTILE = '<script>document.title = "run"</script> $x$ *a* [b](c) `d` & "e"'


def prose(text, *tags):
    return new_markdown_cell(text, metadata={"tags": list(tags)})


def test_the_notebook_with_the_abstract_is_the_main_text_and_the_others_are_appendices():
    other = new_notebook(cells=[prose("# Other\n## Detail"), prose("Edit me", "notebook-only")])
    main_text = [
        prose("# Main\n## First\n### Part\n[there](a.ipynb#Detail) [gone](c.ipynb)"),
        prose("Thesis", "abstract"),
    ]
    page = BeautifulSoup(render_paper({"a": other, "b": new_notebook(cells=main_text)}, []), "html.parser")
    assert [link.text for link in page.select("nav a")] == ["Abstract", "1 First", "1.1 Part", "A Other", "A.1 Detail"]
    assert [link["href"] for link in page.select("main a")] == ["#a-Detail"] and page.find(id="a-Detail")
    assert "Thesis" in page.find(id="abstract").text and "Edit me" not in page.main.text
    alone = BeautifulSoup(render_paper({"a": other}, []), "html.parser")
    assert [link.text for link in alone.select("nav a")] == ["1 Other", "1.1 Detail"]


def test_code_cells_with_nothing_between_them_share_one_fold():
    cells = [new_code_cell("a"), new_code_cell("b"), prose("Text"), new_code_cell("c")]
    page = BeautifulSoup(render_paper({"a": new_notebook(cells=cells)}, []), "html.parser")
    assert [fold.text.split() for fold in page.select("details")] == [["Codea", "b"], ["Codec"]]


def test_the_main_text_can_end_in_appendices_of_its_own():
    own = [prose("## First"), prose("## More\n### Part", "appendix"), prose("## Yet more"), prose("Thesis", "abstract")]
    notebooks = {
        "a": new_notebook(cells=[prose("# Other")]),
        "b": new_notebook(cells=[*own, prose("Who", "references")]),
    }
    page = BeautifulSoup(render_paper(notebooks, []), "html.parser")
    assert [heading.text for heading in page.main.select("h2, h3")] == [
        *("1 First", "References", "A More", "A.1 Part", "B Yet more", "C Other"),
    ]


def test_a_user_s_text_stays_text(tmp_path):
    bundles = [{"text/markdown": f"Said: {literal(HOSTILE)}"}, {"text/html": "<table></table>"}, {"image/png": ""}]
    outputs = [new_output("display_data", bundle, metadata={"caption": HOSTILE}) for bundle in bundles]
    notebook = new_notebook(cells=[prose("$y$"), new_code_cell("", outputs=outputs)])
    (tmp_path / "paper.html").write_text(render_paper({"a": notebook}, [HOSTILE], HOSTILE), "utf-8")
    with open_page(tmp_path / "paper.html") as driver:
        driver.execute_async_script("MathJax.startup.promise.then(arguments[0])")
        assert len(driver.find_elements("tag name", "mjx-container")) == 1
        assert driver.find_element("tag name", "body").text.count(HOSTILE) == 5 and driver.title != "run"


def test_the_published_page_is_of_today_s_notebooks_and_results(monkeypatch):
    monkeypatch.setattr("paperlib.batch.plan.drug_file", lambda: b"")
    source = PaperSource.read(HOME / "results" / SOURCE)
    today = {path.stem: nbformat.read(path, 4) for path in (HOME / "notebooks").glob("*.ipynb")}
    assert (source.plan, source.notices, set(source.notebooks)) == ("full", [], set(today))
    assert '"image/png"' not in (HOME / "results" / SOURCE).read_text()

    # A job's key covers its notebook's saved outputs, which nbval holds to today's code.
    plan, published = load_plan(str(HOME / "params/full.yml")), Published(HOME)
    results = {path.relative_to(HOME).as_posix(): path.read_bytes() for path in HOME.glob("results/*/*.csv")}
    summed_up = {*published.made["00_summary"].files, *published.made["07b_leaderboard"].files}
    results = {name: content for name, content in results.items() if name not in summed_up}
    stale = [job.name for job in [*plan.all_jobs, *plan.summaries(results)] if not published.kept(job, is_shown=False)]
    assert not stale, "run make publish"

    # These run with the same parameters in both places.
    for name in ("00_summary", "07b_leaderboard", "08_audit"):
        assert text_of(source.notebook(name)) == text_of(today[name])


def test_the_command_replaces_only_its_own_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["paper"]) == main(["paper"]) == main(["paper", "--out", "new/folder"]) == 0
    assert Path("paper.html").read_bytes() == Path("new/folder/paper.html").read_bytes()
    Path("mine.html").write_text("my own page")
    assert main(["paper", "--out", "mine.html"]) == 2 and Path("mine.html").read_text() == "my own page"
    assert "would be replaced" in capsys.readouterr().err


EMPTY = {"plan": "mine", "notebooks": {}, "notices": []}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "There is no"),
        ('{"plan": ', "damaged"),
        (json.dumps(EMPTY | {"notebooks": {"a": {"cells": 3}}}), "damaged"),
        (json.dumps(EMPTY | {"version": 3}), "later paperlib"),
    ],
)
def test_results_that_hold_no_page_are_refused(content, cause, tmp_path, capsys):
    if content:
        (tmp_path / SOURCE).write_text(content)
    assert main(["paper", "--results", str(tmp_path), "--out", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "paper.html").exists()
