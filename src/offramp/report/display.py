"""A comparison as its user holds it: with its table and figures, and shown so in a notebook."""

import base64
from typing import TYPE_CHECKING

import polars as pl

from offramp.report.comparison_figures import against_load
from offramp.report.comparison_page import HEADLINES, axis_labels, results_table
from offramp.report.finding import finding
from offramp.report.page import render
from offramp.report.tables import as_cells
from offramp.study import comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: A notebook shows this many rows of a table.
MOST_ROWS = 60


class Comparison(comparison.Comparison):
    """The runs of a study, and what follows from them."""

    @property
    def finding(self) -> str:
        return finding(self)

    def table(self) -> pl.DataFrame:
        """The report's main table, with a row for each point and policy."""
        return results_table(self)

    def figure(self, *keys: str) -> "Figure":
        """A panel for each measure along the varied key: by default the ranked one, and another."""
        from offramp.report.drawing import draw  # Matplotlib is slow to import

        keys = keys or (*dict.fromkeys([self.rank_by, *HEADLINES]),)[:2]
        for key in set(keys) - set(self.measures):
            raise self.no_measure(key)
        return draw(against_load(self, axis_labels(keys)))

    def __repr__(self) -> str:
        table = results_table(self, brief=True)
        rows = [table.columns, *as_cells(table[:MOST_ROWS])]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligns = [str.rjust if kind.is_numeric() else str.ljust for kind in table.dtypes]
        lines = (
            "  ".join(align(text, n) for align, text, n in zip(aligns, row, widths, strict=True))
            for row in rows
        )
        return "\n".join([*lines, *self._notes(), self.finding])

    def _repr_html_(self) -> str:
        image = base64.b64encode(self.figure()._repr_svg_().encode()).decode()  # type: ignore[attr-defined]
        table, notes = self.table()[:MOST_ROWS], self._notes()
        return render(
            "comparison.html", finding=self.finding, table=table, image=image, notes=notes
        )

    def _notes(self) -> list[str]:
        cut = (
            f"These are the first {MOST_ROWS} of {len(self.results):,} rows. table() has them all."
        )
        return [cut] * (len(self.results) > MOST_ROWS) + self.warnings
