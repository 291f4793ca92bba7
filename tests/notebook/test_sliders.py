"""Sliders in a real JupyterLab: after their cell has been run again, and after the browser has been reloaded."""

import json
import os
import secrets
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import WebDriverWait

from engine.tests.support.browser import open_page
from engine.tests.support.waiting import PATIENCE, until

CELLS = [
    """
import matplotlib.pyplot as plt
from paperlib.notebook import start
page = start(globals())
def draw(width):
    return plt.figure(figsize=(width, 1), dpi=100)
page.figure("first", draw(2), "The figure that the sliders belong to")
""",
    "page.explore(draw, width=(2, 1, 5, 1))",
    'page.figure("last", draw(6), "Another figure")',
]


@pytest.fixture
def lab(tmp_path):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = new_notebook(cells=list(map(new_code_cell, CELLS)), metadata={"kernelspec": kernel})
    nbformat.write(notebook, tmp_path / "sliders.ipynb")
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        f"--IdentityProvider.token={secrets.token_hex()}",
        # Otherwise it would ask the internet for news, updates and extensions.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders, stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: server.poll() is not None or list(tmp_path.glob("RUNTIME/jpserver-*-open.html")))
            about = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            with open_page(f"{about['url']}lab/tree/sliders.ipynb?token={about['token']}") as driver:
                yield driver
        finally:
            server.terminate()


@pytest.mark.sweep
def test_sliders_redraw_their_own_picture_and_no_other(lab):
    def wait(script):
        return WebDriverWait(lab, PATIENCE, 0.1, [WebDriverException]).until(lambda _: lab.execute_script(script))

    def run(command):
        lab.execute_async_script(f"jupyterapp.commands.execute('{command}').then(() => arguments[0]())")

    def slide(key, width):
        wait("return document.querySelector('.widget-image')?.naturalWidth")
        lab.find_element("css selector", ".noUi-handle").send_keys(key)
        wait(f"return Math.round(document.querySelector('.widget-image').naturalWidth / {unit}) == {width}")

    figures = "return [...document.querySelectorAll('.jp-RenderedImage img')].map(image => image.naturalWidth)"
    wait("return jupyterapp.shell.currentWidget.sessionContext.session.kernel.status == 'idle'")
    run("notebook:run-all-cells")
    wait("return document.querySelectorAll('.jp-RenderedImage img')[1].naturalWidth")
    before = lab.execute_script(figures)
    unit = before[1] / 6

    lab.execute_script("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    run("notebook:run-cell")
    wait("return jupyterapp.shell.currentWidget.content.activeCell.model.executionCount == 4")
    slide(Keys.ARROW_RIGHT, 3)
    assert lab.execute_script(figures) == before

    run("docmanager:save")
    lab.refresh()
    slide(Keys.ARROW_RIGHT, 4)
    assert lab.execute_script(figures) == before
