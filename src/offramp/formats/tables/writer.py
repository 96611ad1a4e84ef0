"""Writing a table in the form that its name asks for."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from offramp.files.outputs import atomic_write
from offramp.messages.errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_ROWS_PER_PART = _GROUP_ROWS = 2**15
#: How a cell starts that a spreadsheet would run. Numbers, and a dash for no value, are harmless.
_FORMULA, _HARMLESS = r"^\s*[-=+@]|^[\t\r]", r"^([-+]?[\d.,]+([eE][-+]?\d+)?|-+|-inf)$"


def check_table_name(path: Path) -> None:
    """Call before long work, so that a name that will not do is refused at once."""
    if path.suffix.lower() not in (".parquet", *_SEPARATORS):
        raise InputError(f"{path}: end the table's name in .parquet, .csv or .tsv.")


def write_table(table: pl.DataFrame, path: Path, *, force: bool) -> None:
    write_batches([table], path, force=force)


def write_batches(batches: Iterable[pl.DataFrame], path: Path, *, force: bool) -> None:
    """One table from one or more batches of rows, of which few are held at once."""
    check_table_name(path)
    separator = _SEPARATORS.get(path.suffix.lower())
    with atomic_write(path, force=force) as draft, draft.open("wb") as file:
        if not separator:
            _write_parquet(batches, file)
            return
        for number, batch in enumerate(batches):
            if any(kind.is_nested() for kind in batch.dtypes):
                raise InputError(f"{path}: the table has columns of lists. Write it as .parquet.")
            _as_plain_text(batch).write_csv(file, separator=separator, include_header=not number)


def _write_parquet(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """A Parquet file cannot be added to, so all but the last rows wait in files of their own."""
    with TemporaryDirectory(prefix="offramp-") as scratch:
        parts, held = list[Path](), list[pl.DataFrame]()
        for batch in batches:
            if sum(map(len, held)) >= _ROWS_PER_PART:
                parts.append(Path(scratch, f"{len(parts)}.parquet"))
                pl.concat(held).write_parquet(parts[-1], compression="lz4")
                held = []
            held.append(batch)
        waiting = [pl.scan_parquet(parts, glob=False)] if parts else []
        pl.concat([*waiting, pl.concat(held).lazy()]).sink_parquet(file, row_group_size=_GROUP_ROWS)


def _as_plain_text(table: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe keeps a spreadsheet from running a cell. Our reader takes it off."""

    def guarded(cells: pl.Series) -> pl.Series:
        runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
        return ("'" + cells).zip_with(runs.fill_null(False), cells).alias(cells.name)

    texts = table.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    table = table.with_columns(guarded(cells.cast(pl.String)) for cells in texts)
    return table.rename(dict(zip(table.columns, guarded(pl.Series(table.columns)), strict=True)))
