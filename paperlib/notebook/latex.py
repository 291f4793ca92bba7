"""A table for a LaTeX paper. It needs no package, and any name in it stays text."""

import re
import unicodedata
from collections.abc import Sequence

# The rules are booktabs' if the paper loads that. pdfLaTeX has only Latin letters, so it gives any other by its number.
_TABLE = r"""\begin{table}
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
\providecommand{\anychar}[2]{\ifdefined\Umathcode#1\else\ifcsname u8:\detokenize{#1}\endcsname
  \inlatin{#1}\else\mbox{[U+#2]}\fi\fi}
\providecommand{\inlatin}[1]{\ifdefined\Umathcode#1\else{\fontencoding{T1}\selectfont#1}\fi}
\centering\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.15}
\caption[%s]{%s}\medskip
\begin{tabular}{l*{%d}{r}}
\toprule
%s\midrule
%s\bottomrule
\end{tabular}
\end{table}
"""
_WORDS = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater", "|": "bar"}
_WORDS |= {"`": "asciigrave"}
_SPECIAL = {char: rf"\text{word}{{}}" for char, word in _WORDS.items()} | {char: f"\\{char}" for char in "#$%&_{}"}
# A line that starts with [ or * would be read as a part of the \\ before it.
_SPECIAL |= {'"': r"\inlatin{\textquotedbl}", "[": "{[}", "]": "{]}", "*": "{*}"}
_GREEK = re.compile("[α-ξπρσ-ωΓΔΘΛΞΠΣΦΨΩ]")  # those that TeX has as symbols


def latex_table(title: str, caption: str, lines: Sequence[Sequence[object]]) -> str:
    """A floating table, whose first line is its header, and whose first column holds the names of its lines."""
    header, *body = (" & ".join(map(_text, line)) + " \\\\\n" for line in lines)
    return _TABLE % (_text(title), _text(caption), len(lines[0]) - 1, header, "".join(body))


def _text(words: object) -> str:
    text = "".join(map(_character, unicodedata.normalize("NFC", str(words))))
    text = re.sub(r"([-',])(?=\1)", r"\1{}", text)  # TeX would join two of these into another sign
    return re.sub(r"(?<!\w)-(?=\d+\.\d)", "$-$", text)


def _character(char: str) -> str:
    if not char.isprintable() or char.isascii():
        return _SPECIAL.get(char, char if char.isprintable() else " ")
    if _GREEK.match(char):
        name = unicodedata.name(char).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name.title() if char.isupper() else name}$"
    return rf"\anychar{{{char}}}{{{ord(char):04X}}}"
