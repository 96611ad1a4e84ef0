"""A column's cells, checked. A fault names its file, row and column."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats
from offramp.messages.errors import InputError

_MISSING = ["", "-", "--", "–", "—", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "\\N"]
_MISSING += ["null", "NULL", "None", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"]
#: Digits with marks that may group thousands, or may be the decimal point.
AMBIGUOUS = r"^[-+]?\d[\d.,'\s]*$"


def fault(cell: object) -> str:
    """Why a cell is no number."""
    if cell is None or cell in _MISSING:
        return "the cell is blank. Fill it in, or remove the row."
    if re.match(AMBIGUOUS, str(cell)):
        return f"'{cell}' is ambiguous. Write all numbers like 1234.5, with no thousands separator."
    return f"{str(cell)[:60]!r} is not a finite number. Correct it, or remove the row."


def refuse_cells(
    path: Path,
    cells: pl.Series,
    bad: Bools | pl.Series,
    cause: Callable[[Any], str] = fault,
    first_row: int = 1,
) -> None:
    """Stop at the first bad cell, if there is one. Rows of data count from `first_row`."""
    if bad.any():
        row = pl.Series(bad).arg_true()[0]
        place = f"{path}, data row {first_row + row}, column '{cells.name}'"
        raise InputError(f"{place}: {cause(cells[row])}")


def numbers(
    table: pl.DataFrame,
    column: str,
    path: Path,
    *,
    blank_ok: bool = False,
    low: float = -np.inf,
    high: float = np.inf,
    scale: float = 1.0,
) -> Floats:
    """A column times `scale`, finite and from `low` to `high`. Blank cells are NaN, if allowed."""
    cells, low, high = table[column], low / scale, high / scale
    values = as_numbers(cells, path)
    refuse_cells(path, cells, ~(np.isfinite(values) | (is_blank(cells) & blank_ok).to_numpy()))
    for bad, bound in (values < low, f"at least {low:g}"), (values > high, f"at most {high:g}"):
        cause = f"{{:g}} is out of range. It must be {bound}.".format
        refuse_cells(path, pl.Series(column, values), bad, cause)
    return values * scale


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
    refuse_cells(path, table[column], table[column].is_null())
    return table[column].cast(pl.String)


def lowered(cells: pl.Series) -> pl.Series:
    """Any column as text in lower case. Durations are in seconds."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    return cells.cast(pl.String).str.to_lowercase()


def is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.is_null() | cells.is_in(_MISSING)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()
