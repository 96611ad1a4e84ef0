"""Writing a table in the form that its name asks for."""

from pathlib import Path

import polars as pl

from offramp.files.outputs import atomic_write
from offramp.messages.errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
#: How a cell starts that a spreadsheet would run. Numbers, and a dash for no value, are harmless.
_FORMULA, _HARMLESS = r"^\s*[-=+@]|^[\t\r]", r"^([-+]?[\d.,]+([eE][-+]?\d+)?|-+|-inf)$"


def check_table_name(path: Path) -> None:
    """Call before long work, so that a name that will not do is refused at once."""
    if path.suffix.lower() not in (".parquet", *_SEPARATORS):
        raise InputError(f"{path}: end the table's name in .parquet, .csv or .tsv.")


def write_table(table: pl.DataFrame, path: Path, *, force: bool) -> None:
    check_table_name(path)
    separator = _SEPARATORS.get(path.suffix.lower())
    if separator and any(kind.is_nested() for kind in table.dtypes):
        raise InputError(f"{path}: the table has columns of lists. Write it as .parquet.")
    with atomic_write(path, force=force) as draft, draft.open("wb") as file:
        if separator:
            _as_plain_text(table).write_csv(file, separator=separator)
        else:
            table.write_parquet(file)


def _as_plain_text(table: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe keeps a spreadsheet from running a cell. Our reader takes it off."""

    def guarded(cells: pl.Series) -> pl.Series:
        runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
        return ("'" + cells).zip_with(runs.fill_null(False), cells).alias(cells.name)

    texts = table.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    table = table.with_columns(guarded(cells.cast(pl.String)) for cells in texts)
    return table.rename(dict(zip(table.columns, guarded(pl.Series(table.columns)), strict=True)))
