"""A table as text for people, and as files for their papers and spreadsheets."""

import math
from typing import Any

import polars as pl

_FINE = ("AUC", "× optimum", "Cost", "Fairness")
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "−": "$-$",
    "×": r"$\times$",
}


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


def as_latex(table: pl.DataFrame) -> str:
    """A `tabular` for the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join(text.translate(str.maketrans(_LATEX)) for text in cells) + r" \\"

    alignment = "".join("r" if kind.is_numeric() else "l" for kind in table.dtypes)
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(table.columns), r"\midrule"]
    return "\n".join([*head, *map(line, as_cells(table)), r"\bottomrule", r"\end{tabular}", ""])


def as_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = pl.col(pl.String)
    number = text.str.contains(r"^-[\d.]+(e[-+]?\d+)?$")
    inert = pl.when(number).then(text).otherwise(text.str.replace(r"^([=+\-@\t\r])", "'${1}"))
    return table.with_columns(inert).fill_nan(None).write_csv()
