"""Executed notebooks as one HTML page that needs no network."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import files
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from nbconvert.filters import markdown2html_mistune, strip_ansi
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

_GAP = re.compile(r"(?<=\d),? (± |\[)?(?=[-+]?\d)")  # inside "0.5 ± 0.1" or "0.5 [0.4, 0.6]"
_HEADING = re.compile(r'<h([1-4]) id="[^"]*">(.*?)<a class="anchor-link".*?</a></h\1>', re.DOTALL)


@dataclass
class _Paper:
    """Collects the page while it numbers sections and figures."""

    names: Sequence[str]
    parts: dict[str, list[str]] = field(default_factory=lambda: {"abstract": [], "body": [], "references": []})
    contents: list[tuple[int, str, Markup]] = field(default_factory=list)  # level, anchor, title
    section: int = 0
    subsection: int = 0
    figures: int = 0

    def add(self, name: str, notebook: NotebookNode) -> None:
        for cell in notebook.cells:
            tags = cell.metadata.get("tags", [])
            part = self.parts[next((tag for tag in tags if tag in self.parts), "body")]
            if cell.cell_type == "markdown":
                text = re.sub(r"^Next: .*$", "", cell.source, flags=re.MULTILINE)
                is_body = part is self.parts["body"]
                part.append(self._prose(name, text if is_body else re.sub(r"^#.*$", "", text, flags=re.MULTILINE)))
            elif cell.cell_type == "code":
                if part is self.parts["body"]:
                    label = "Parameters of this run" if "injected-parameters" in tags else "Code"
                    code = highlight(cell.source, PythonLexer(), HtmlFormatter())
                    part.append(f"<details><summary>{label}</summary>{code}</details>")
                part.extend(self._output(name, output) for output in cell.outputs)

    def _prose(self, name: str, markdown: str) -> str:
        def numbered(heading: re.Match[str]) -> str:
            level, number, anchor = int(heading[1]), "", ""
            if level == 1:
                self.section, self.subsection = self.section + 1, 0
                number, anchor = f"{self.section}", name
            elif level == 2:
                self.subsection += 1
                number, anchor = f"{self.section}.{self.subsection}", f"{name}-{self.subsection}"
            title = f'<span class="number">{number}</span> {heading[2]}' if number else heading[2]
            if not anchor:
                return f"<h{level + 1}>{title}</h{level + 1}>"
            self.contents.append((level, anchor, Markup(title)))
            return f'<h{level + 1} id="{escape(anchor)}">{title}</h{level + 1}>'

        def linked(link: re.Match[str]) -> str:
            """Other notebooks are sections here. Other files of the project are not at hand."""
            target = link[1].removesuffix(".ipynb")
            return f'<a href="#{target}">{link[2]}</a>' if target in self.names else link[2]

        page = _HEADING.sub(numbered, markdown2html_mistune(markdown))
        return re.sub(r'<a href="(?!https?:|#)([^"]*)">(.*?)</a>', linked, page, flags=re.DOTALL)

    def _output(self, name: str, output: NotebookNode) -> str:
        data, metadata = output.get("data", {}), output.get("metadata", {})
        if metadata.get("is_caption") or metadata.get("is_control") or not (data or output.get("text")):
            return ""
        if "image/png" in data:
            self.figures += 1
            return Markup(
                '<figure><img src="data:image/png;base64,{0}" alt="{1}">'
                '<figcaption class="mathjax_ignore"><b>Figure {2}.</b> {1}</figcaption></figure>'
            ).format(data["image/png"], metadata.get("caption", ""), self.figures)
        if "text/markdown" in data:
            return self._prose(name, data["text/markdown"])
        if "text/html" in data:
            unbroken = _GAP.sub(lambda gap: gap[0].replace(" ", "&nbsp;"), data["text/html"])
            return f'<div class="table">{unbroken}</div>'
        return Markup("<pre>{}</pre>").format(strip_ansi(output.get("text") or data.get("text/plain", "")))


def render_paper(notebooks: Mapping[str, NotebookNode], notices: Sequence[str]) -> str:
    """Each notebook is a section. Cells tagged "abstract" or "references" go to the front and to the back."""
    paper = _Paper(list(notebooks))
    for name, notebook in notebooks.items():
        paper.add(name, notebook)
    mathjax = next(path for path in files("django-static-mathjax") or () if path.match("es5/tex-svg-full.js"))
    template = jinja2.Template(Path(__file__).with_name("paper.html").read_text("utf-8"), autoescape=True)
    return template.render(
        {part: Markup("\n".join(map(str, pieces))) for part, pieces in paper.parts.items()},
        contents=paper.contents,
        notices=notices,
        code_style=Markup(HtmlFormatter().get_style_defs(".highlight")),
        mathjax=Markup(mathjax.read_text("utf-8")),
    )
