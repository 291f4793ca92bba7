"""A running notebook's outputs: what it shows, and what it saves."""

import base64
import html
import io
import re
import runpy
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from paperlib.datasets import dataset_name
from paperlib.experiments.results import FORMULA
from paperlib.files import locate
from paperlib.notebook.latex import latex_table
from paperlib.notebook.progress import watch_cells
from treeproof.utils import read_document, write_whole

Item = TypeVar("Item")
DEFAULT_RADIUS = 0.1
_SHORT_CELL = re.compile(r"<td>(?=[^<]{1,32}</td>)")
# JupyterLab saves a widget without its state, and on reopening prints an error in its place. This rewords that.
_SAVED_SLIDERS = ".jp-OutputArea:has(.paperlib-sliders) .jp-OutputArea-output.jupyter-widgets:not(:has(*))"
_SLIDER_STYLE = f"""<span class="paperlib-sliders"></span><style>{_SAVED_SLIDERS} {{ font-size: 0 }}
{_SAVED_SLIDERS}::after {{ content: "Run the notebook to get the sliders."; font-size: 14px }}</style>"""


class Page:
    """Shows a notebook's figures, tables and prose, and saves them if its parameter `out` names a folder.

    Parameters
    ----------
    parameters : mapping
        The notebook's variables. They are read at each use, so the page follows a change of `dataset`.

    Examples
    --------
    >>> Page({"dataset": "tables/loans.csv"}).name
    'loans'
    """

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._parameters = parameters

    @property
    def name(self) -> str:
        """The short name of the parameter `dataset`, or "all" in a notebook without one."""
        return dataset_name(self._parameters.get("dataset", "all"))

    @property
    def radius(self) -> float:
        """The parameter `radius`. If that is None, the one in ``params/DATASET.yml``, or else 0.1."""
        if (given := self._parameters.get("radius")) is not None:
            return given
        file = self.file(f"params/{self.name}.yml")
        settings = read_document(file) if file.is_file() else {}
        is_own = settings.get("dataset") == self._parameters.get("dataset")  # not a user's table of the same name
        return settings.get("radius", DEFAULT_RADIUS) if is_own else DEFAULT_RADIUS

    def file(self, path: str) -> Path:
        """Find one of the compendium's files: in the reader's own copy if there is one, or else in the package.

        Parameters
        ----------
        path : str
            From the top of the compendium, such as "params/threats/census.yml".

        Returns
        -------
        Path
        """
        return locate(path)

    def load(self, path: str, show: bool = False) -> dict[str, Any]:
        """Run a Python file that several notebooks share. It is read anew at each call, so an edit needs no restart.

        Parameters
        ----------
        path : str
            As for `file`. A plan's job gets a copy of each file in params/ that its notebook names.
        show : bool, default False
            Whether to show its source.

        Returns
        -------
        dict
            What the file defines.
        """
        if show:
            self.say(f"````python\n{self.file(path).read_text('utf-8')}````")
        return runpy.run_path(str(self.file(path)))

    def save(self, table: str, rows: pd.DataFrame) -> None:
        """Write ``OUT/results/TABLE/DATASET.csv``.

        Parameters
        ----------
        table : str
            What the rows measure.
        rows : DataFrame
            Text that a spreadsheet would run as a formula gets an apostrophe in front, which `load_results` drops.
        """
        text = rows.replace(f"^({FORMULA})", r"'\1", regex=True)
        text = text.to_csv(index=False, float_format="%.6g", lineterminator="\n")
        self._write(f"results/{table}/{self.name}.csv", text)

    def figure(self, name: str, figure: Figure, caption: str, shared: bool = False) -> None:
        """Show a figure above its caption, and write ``OUT/figures/NAME-DATASET.png``.

        Parameters
        ----------
        name, caption : str
            The caption is plain text.
        figure : Figure
        shared : bool, default False
            The figure is the same for every dataset, so its file is ``NAME.png``.
        """
        image = _png(figure)
        self._write(f"figures/{name}.png" if shared else f"figures/{name}-{self.name}.png", image)
        bundle = {"image/png": base64.b64encode(image).decode(), "text/plain": f"<{name}>"}
        display(bundle, raw=True, metadata={"caption": caption})
        display({"text/markdown": f"*{literal(caption)}*"}, raw=True, metadata={"is_caption": True})

    def explore(self, draw: Callable[..., Figure], **sliders: tuple[float, float, float, float]) -> None:
        """Show sliders, and under them a figure that they redraw. A run with nobody at the keyboard gets none.

        Parameters
        ----------
        draw : callable
            Takes the sliders' values by name, and returns the figure.
        **sliders : tuple
            Each slider's value, minimum, maximum and step.
        """
        import ipywidgets

        # A front end allows input() exactly when a person is there to answer.
        kernel = getattr(get_ipython(), "kernel", None)
        if not (kernel and kernel.get_parent()["content"].get("allow_stdin")):
            return
        controls = {
            name: (ipywidgets.IntSlider if isinstance(step, int) else ipywidgets.FloatSlider)(
                value=value, min=least, max=most, step=step, description=name, continuous_update=False
            )
            for name, (value, least, most, step) in sliders.items()
        }

        # The picture is a widget too, so it outlasts a reload of the browser, and no saved figure is written over.
        picture = ipywidgets.Image(layout={"width": "100%", "max_width": "800px", "margin": "0"})

        def redraw(_: object = None) -> None:
            picture.value = _png(draw(**{name: control.value for name, control in controls.items()}))

        redraw()
        for control in controls.values():
            control.observe(redraw, "value")
        for view in (ipywidgets.VBox([*controls.values(), picture])._repr_mimebundle_(), {"text/html": _SLIDER_STYLE}):
            display(view, raw=True, metadata={"is_control": True})

    def table(
        self, rows: pd.DataFrame, digits: int = 3, index: bool = True, *, caption: str = "", latex: str = ""
    ) -> None:
        """Show a table whole and rounded, so that nbval compares every digit that the reader sees.

        Parameters
        ----------
        rows : DataFrame
            Row labels of several levels are joined into one, which can stay in view while a wide table scrolls.
        digits : int, default 3
            The decimal places of each number that is not whole.
        index : bool, default True
            Whether to show the row labels.
        caption : str, optional
            Plain text, which stands above the table.
        latex : str, optional
            A name under which to write the table for LaTeX too, as ``OUT/results/NAME/DATASET.tex``.
        """
        if index:
            rows = _with_plain_labels(rows)
        options = {"float_format": lambda value: f"{value:.{digits}f}", "na_rep": "", "index": index}
        if latex:
            cells = rows.reset_index(names=rows.columns.name or "", drop=not index, allow_duplicates=True)
            cells = cells.astype(object).fillna("").map(lambda x: f"{x:.{digits}f}" if isinstance(x, float) else x)
            self._write(f"results/{latex}/{self.name}.tex", latex_table(latex, caption, [list(cells), *cells.values]))
        page = rows.to_html(border=0, classes="tex2jax_ignore mathjax_ignore", **options)
        page = _SHORT_CELL.sub('<td style="white-space: nowrap">', page)  # a sentence may wrap, but not "0.5 ± 0.1"
        if caption:
            page = f'<p class="tex2jax_ignore mathjax_ignore"><i>{html.escape(caption)}</i></p>\n{page}'
        text = f"{caption}\n{rows.to_string(**options)}".lstrip("\n")
        display({"text/html": page, "text/plain": text}, raw=True, metadata={"caption": caption})

    def say(self, markdown: str) -> None:
        """Show prose that holds computed numbers.

        Parameters
        ----------
        markdown : str
            Pass any text of the user's, such as a column's name, through `literal` first.
        """
        display({"text/markdown": markdown, "text/plain": markdown}, raw=True)

    def warn(self, text: str) -> None:
        """Show plain text that the reader must not miss. A plan also prints it, as soon as the job has ended.

        Parameters
        ----------
        text : str
        """
        display({"text/markdown": f"**{literal(text)}**", "text/plain": text}, raw=True, metadata={"warning": text})

    def progress(self, steps: Iterable[Item]) -> Iterator[Item]:
        """Count a loop's steps on the cell's progress bar.

        Parameters
        ----------
        steps : iterable

        Yields
        ------
        Each of the steps.
        """
        listed = list(steps)
        for done, step in enumerate(listed):
            watch_cells().steps = done, len(listed)
            yield step
        watch_cells().steps = None

    def _write(self, path: str, content: str | bytes) -> None:
        if out := self._parameters.get("out"):
            write_whole(Path(out, path).expanduser(), content)


def _with_plain_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """One column of row labels, with its title in the corner. pandas would give that title a header row to itself."""
    labels = [", ".join(map(str, label)) for label in rows.index] if rows.index.nlevels > 1 else rows.index
    corner = ", ".join(str(name) for name in rows.index.names if name) or None
    return rows.set_axis(list(labels)).rename_axis(columns=[None] * (rows.columns.nlevels - 1) + [corner])


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    plt.close(figure)
    return image.getvalue()


def literal(text: object) -> str:
    """Escape text so that Markdown, HTML and MathJax all show it as it is.

    Parameters
    ----------
    text : object

    Returns
    -------
    str

    Examples
    --------
    >>> literal("a*b")
    'a&#42;b'
    """
    escaped = re.sub(r"[\\`*_\[\]|~]", lambda match: f"&#{ord(match[0])};", html.escape(str(text), quote=False))
    return escaped.replace("$", "<span>&#36;</span>")
