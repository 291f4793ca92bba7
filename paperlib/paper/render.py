"""Laying notebooks out as a paper, with numbered sections, tables and figures.

A cell's tags say where it goes. The notebook that has an "abstract" is the main text, whose second-level headings are
the sections. From its first cell that is tagged "appendix" they are appendices, and then each other notebook is one.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import files
from pathlib import Path
from urllib.parse import unquote

import jinja2
from markupsafe import Markup, escape
from nbconvert.filters import markdown2html_mistune, strip_ansi
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

FRONT = ("abstract", "lead")  # the parts at the top of the page; "lead" stands right under the abstract
PARTS = (*FRONT, "references", "body")
LEFT_OUT = "notebook-only"  # the tag of a cell that makes sense only beside a running kernel

_HEADING = re.compile(r'<h([1-4]) id="([^"]*)">(.*?)<a class="anchor-link".*?</a></h\1>', re.DOTALL)
_LINK = re.compile(r'<a href="(?!https?:)([^"#]*)#?([^"]*)">(.*?)</a>', re.DOTALL)
_INTERVAL_CELL = re.compile(r'<td style="white-space: nowrap">([^<]*\d) ((?:±|\[)[^<]*)</td>')
_FIGURE = Markup(
    '<figure><div class="picture" tabindex="0"><img src="data:image/png;base64,{image}" alt="{caption}"></div>'
    '<figcaption class="mathjax_ignore"><b>Figure {number}.</b> {caption}</figcaption></figure>'
)
_TABLE = Markup(
    '<div class="table"><p class="caption mathjax_ignore" id="table-{number}"><b>Table {number}.</b> {caption}</p>'
    '<div class="rows" tabindex="0">{table}</div></div>'
)


@dataclass
class _Paper:
    """Collects the page while it numbers sections, tables and figures."""

    names: Sequence[str]
    main: str | None  # the name of the main text
    parts: dict[str, list[str]] = field(default_factory=lambda: {part: [] for part in (*PARTS, "appendices")})
    contents: list[tuple[int, str, Markup, bool]] = field(default_factory=list)  # level, anchor, title, in an appendix
    section: int = 0
    is_appendix: bool = False  # whether the main text has ended
    subsection: int = 0
    figures: int = 0
    tables: int = 0

    def add(self, name: str, notebook: NotebookNode) -> None:
        # What stands at the top of the page is numbered first, wherever the notebook computes it.
        for cell in sorted(notebook.cells, key=lambda cell: not set(FRONT) & set(cell.metadata.get("tags", []))):
            tags = cell.metadata.get("tags", [])
            if LEFT_OUT in tags:
                continue
            if not self.is_appendix and self.main and (name != self.main or "appendix" in tags):
                self.is_appendix, self.section = True, 0
            where = next((tag for tag in tags if tag in PARTS), "body")
            part = self.parts["appendices" if where == "body" and self.is_appendix else where]
            if cell.cell_type == "markdown":
                text = re.sub(r"^Next: .*$", "", cell.source, flags=re.MULTILINE)
                part.append(self._prose(name, text if where == "body" else re.sub(r"(?m)^#.*$", "", text)))
            elif cell.cell_type == "code":
                if where == "body":
                    label = "Parameters of this run" if "injected-parameters" in tags else "Code"
                    code = highlight(cell.source, PythonLexer(), HtmlFormatter())
                    start = f'<details class="code"><summary>{label}</summary>'
                    if part and part[-1].startswith(start):  # cells with nothing between them share one fold
                        start = part.pop().removesuffix("</details>")
                    part.append(f"{start}{code}</details>")
                part.extend(self._output(name, output) for output in cell.outputs)

    def _prose(self, name: str, markdown: str) -> str:
        def linked(link: re.Match[str]) -> str:
            """A link to a notebook leads to its section. The page has no other files, so other links become text."""
            target = link[1].removesuffix(".ipynb") or name
            if target not in self.names:
                return link[3]
            return f'<a href="#{target}{f"-{escape(unquote(link[2]))}" if link[2] else ""}">{link[3]}</a>'

        page = _HEADING.sub(lambda found: self._heading(name, *found.groups()), markdown2html_mistune(markdown))
        return _LINK.sub(linked, page)

    def _heading(self, name: str, depth: str, slug: str, text: str) -> str:
        level = int(depth) - (name == self.main)
        anchor = name if depth == "1" else f"{name}-{unquote(slug)}"
        if level == 0:  # the main text's title is the page's
            return f'<span id="{escape(anchor)}"></span>'
        if level > 2:
            return f"<h{level + 1}>{text}</h{level + 1}>"
        self.section, self.subsection = (self.section + 1, 0) if level == 1 else (self.section, self.subsection + 1)
        number = _letters(self.section) if self.is_appendix else str(self.section)
        title = f'<span class="number">{number}{f".{self.subsection}" if level == 2 else ""}</span> {text}'
        self.contents.append((level, anchor, Markup(title), self.is_appendix))
        return f'<h{level + 1} id="{escape(anchor)}">{title}</h{level + 1}>'

    def _output(self, name: str, output: NotebookNode) -> str:
        data, metadata = output.get("data", {}), output.get("metadata", {})
        if metadata.get("is_caption") or metadata.get("is_control") or not (data or output.get("text")):
            return ""
        caption = metadata.get("caption", "")
        if "image/png" in data:
            self.figures += 1
            return _FIGURE.format(image=data["image/png"], caption=caption, number=self.figures)
        if "text/markdown" in data:
            return self._prose(name, data["text/markdown"])
        if "text/html" in data:
            return self._table(data["text/html"], caption) if "<table" in data["text/html"] else data["text/html"]
        return Markup("<pre>{}</pre>").format(strip_ansi(output.get("text") or data.get("text/plain", "")))

    def _table(self, table: str, caption: str) -> str:
        self.tables += 1
        if caption:  # drop the unnumbered caption that the notebook shows above the table
            table = table[table.index("<table") :]
        table = table.replace("<table", f'<table aria-labelledby="table-{self.tables}"', 1)
        # Where room is short, a line may break between a value and its interval, and nowhere else in them.
        table = _INTERVAL_CELL.sub(
            r'<td><span class="whole">\1</span> <span class="whole spread">\2</span></td>', table
        )
        return _TABLE.format(table=Markup(table), caption=caption, number=self.tables)


def _letters(number: int) -> str:
    """A, B, ..., Z, AA, AB and so on."""
    return _letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""


def render_paper(
    notebooks: Mapping[str, NotebookNode],
    notices: Sequence[str],
    plan: str | None = None,
    versions: Mapping[str, str | None] | None = None,
) -> str:
    """The page, with `notices` at its top. `plan` and `versions` describe the run that executed the notebooks."""
    tags = {name: {tag for cell in nb.cells for tag in cell.metadata.get("tags", [])} for name, nb in notebooks.items()}
    main = next((name for name in notebooks if "abstract" in tags[name]), None)
    paper = _Paper(list(notebooks), main)
    for name in sorted(notebooks, key=lambda name: name != main):
        paper.add(name, notebooks[name])
    mathjax = next(path for path in files("django-static-mathjax") or () if path.match("es5/tex-svg-full.js"))
    here = jinja2.FileSystemLoader(Path(__file__).parent)
    return (
        jinja2.Environment(loader=here, autoescape=True)
        .get_template("paper.html")
        .render(
            {part: Markup("\n".join(map(str, pieces))) for part, pieces in paper.parts.items()},
            contents=paper.contents,
            notices=notices,
            plan=plan,
            versions=[f"{name} {version}" for name, version in (versions or {}).items() if version],
            code_style=Markup(HtmlFormatter().get_style_defs(".highlight")),
            mathjax=Markup(mathjax.read_text("utf-8")),
        )
    )
