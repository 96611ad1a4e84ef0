"""A column's cells, checked. A fault names its file, row and column."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.messages.errors import InputError

BLANK = "the cell is blank. Fill it in, or remove the row."
_MISSING = ["", "-", "--", "–", "—", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "\\N"]
_MISSING += ["null", "NULL", "None", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"]
#: Digits with marks that may group thousands, or may be the decimal point.
AMBIGUOUS = r"^[-+]?\d[\d.,'\s]*$"


def cell_error(path: Path, row: int, column: str | None, cause: str) -> InputError:
    """`row` counts the rows of data from 1."""
    return InputError(f"{path}, data row {row}, column '{column}': {cause}")


def numbers(
    table: pl.DataFrame,
    column: str,
    path: Path,
    *,
    blank_ok: bool = False,
    low: float = -np.inf,
    high: float = np.inf,
    first_row: int = 1,
) -> Floats:
    """A column of finite numbers from `low` to `high`. Blank cells are NaN, if allowed."""
    cells = table[column]
    values = as_numbers(cells, path)
    bad = np.flatnonzero(~(np.isfinite(values) & (values >= low) & (values <= high)))
    if blank_ok:
        bad = bad[~is_blank(cells.gather(bad)).to_numpy()]
    if len(bad):
        row = int(bad[0])
        raise cell_error(path, first_row + row, column, fault(cells[row], values[row], low, high))
    return values


def as_numbers(cells: pl.Series, path: Path) -> Floats:
    """NaN where a cell is no number. Durations are in seconds."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds().to_numpy() / 1e6
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean, pl.Null)):
        raise InputError(f"{path}: column '{cells.name}' holds {cells.dtype}, not numbers.")
    if cells.dtype == pl.Float32:  # by way of its digits, so that 0.1 stays 0.1
        cells = cells.cast(pl.String)
    return cells.cast(pl.Float64, strict=False).to_numpy(writable=True)


def texts(table: pl.DataFrame, column: str, path: Path) -> pl.Series:
    """A column as text, which must have no blank."""
    if len(blanks := table[column].is_null().arg_true()):
        raise cell_error(path, blanks[0] + 1, column, BLANK)
    return table[column].cast(pl.String)


def ambiguous(cell: object) -> str:
    return f"'{cell}' is ambiguous. Write all numbers like 1234.5, with no thousands separator."


def fault(cell: object, value: float = np.nan, low: float = -np.inf, high: float = np.inf) -> str:
    if cell is None:
        return BLANK
    if np.isfinite(value):
        bound = f"at least {low:g}" if value < low else f"at most {high:g}"
        return f"{value:g} is out of range. It must be {bound}."
    if re.match(AMBIGUOUS, str(cell)):
        return ambiguous(cell)
    return f"{str(cell)[:60]!r} is not a finite number. Correct it, or remove the row."


def is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.is_null() | cells.is_in(_MISSING)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()
