"""A table as text for people, and as files for their papers and spreadsheets."""

import math
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import polars as pl

_FINE = ("AUC", "× optimum", "Cost", "Fairness")
_SPELT = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    '"': "''",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "−": "$-$",
    "×": r"$\times$",
    "–": "--",
    "…": r"\dots{}",
}
_GREEK = {
    letter: f"$\\{name.capitalize() if letter.isupper() else name}$".replace("amda", "ambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in unicodedata.name(letter).lower().split()[-1:]
}
_LATEX = str.maketrans(_SPELT | _GREEK | dict.fromkeys(map(chr, range(32)), " "))
_LAST_LATIN = "\u017f"
_OTHER_SCRIPTS = "% Some names here need XeLaTeX or LuaLaTeX, and a font that has their letters.\n"


def cell(value: Any, figures: int = 3) -> str:
    """Numbers to some significant figures, or more for large ones, and a dash for none."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float) and 99.95 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    if isinstance(value, float):
        return f"{value:#.{figures}g}" if abs(value) >= 1e-3 else f"{value:.2g}"
    return str(value)


def as_cells(table: pl.DataFrame) -> list[list[str]]:
    """The rows as text. Measures that often differ only in a fourth figure get one."""
    figures: list[int] = []
    for heading in table.columns:
        interval = figures and heading.startswith("95%")  # of the column before it
        figures.append(figures[-1] if interval else 4 if heading in _FINE else 3)
    return [list(map(cell, row, figures)) for row in table.rows()]


def as_latex(table: pl.DataFrame, footnotes: Sequence[str] = ()) -> str:
    """A `tabular` for the booktabs package, with its footnotes under the last rule."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_escaped, cells)) + r" \\"

    rows = as_cells(table)
    alignment = "".join("r" if kind.is_numeric() else "l" for kind in table.dtypes)
    letters = sum(2 + max(map(len, column)) for column in zip(table.columns, *rows, strict=True))
    notes = [
        rf"\multicolumn{{{table.width}}}{{l}}{{\footnotesize {_escaped(text)}}} \\"
        for note in footnotes
        for text in textwrap.wrap(note, max(letters, 40))
    ]
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(table.columns), r"\midrule"]
    text = "\n".join([*head, *map(line, rows), r"\bottomrule", *notes, r"\end{tabular}", ""])
    return _OTHER_SCRIPTS * (max(text) > _LAST_LATIN) + text


def _escaped(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_LATEX)


def as_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = pl.col(pl.String)
    number = text.str.contains(r"^-[\d.]+(e[-+]?\d+)?$")
    inert = pl.when(number).then(text).otherwise(text.str.replace(r"^([=+\-@\t\r])", "'${1}"))
    return table.with_columns(inert).fill_nan(None).write_csv()
