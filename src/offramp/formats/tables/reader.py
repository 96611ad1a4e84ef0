"""The one reader for users' tables."""

import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from offramp.formats.streams.opening import MAX_INFLATION, begins_with, line_blocks
from offramp.formats.tables.cells import fault, is_blank
from offramp.formats.tables.columns import column_key
from offramp.formats.tables.dialect import Dialect, detect_dialect
from offramp.messages.errors import InputError

#: The most cells that `read_table` holds. `table_batches` has no such limit.
MAX_CELLS = 500_000_000
#: What Polars raises for a file that it cannot parse.
UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_PARQUET_BATCH_ROWS = 2**18
_TOTALS = ("total", "totals", "grand total", "sum")
PARQUET = b"PAR1"


def read_table(path: Path, *, text: Collection[str] = ()) -> pl.DataFrame:
    """Read Parquet, or text in any usual dialect, gzipped or not, whatever the file is called.

    A column whose cells are all numbers or blank is numeric, unless `text` names it (ids, where
    007 is not 7). Blank cells are null. Unnamed columns are `column_1`, `column_2` and so on.
    """
    batches, cells = [], 0
    for batch in table_batches(path, text=text):
        cells += batch.height * batch.width
        if cells > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells, which is the limit. Split it.")
        batches.append(batch)
    table, keys = pl.concat(batches), set(map(column_key, text))
    return table.with_columns(
        column.cast(pl.String) if column_key(column.name) in keys else _typed(column)
        for column in table
    )


def read_as_written(path: Path) -> pl.DataFrame:
    """As `read_table`, but every cell of a text file stays the text that it is."""
    return pl.concat(table_batches(path, text=next(table_batches(path)).columns))


def table_batches(path: Path, *, text: Collection[str] = ()) -> Iterator[pl.DataFrame]:
    """The table's rows, a few megabytes at a time. The cells of a text file stay text."""
    if begins_with(path, b"<?xml"):
        raise InputError(f"{path} is XML, not a table. Save it as CSV or Parquet.")
    batches = _parquet_batches(path) if begins_with(path, PARQUET) else _text_batches(path, text)
    rows = 0
    try:
        for batch in filter(len, batches):
            rows += batch.height
            if str(batch[-1, 0]).casefold().rstrip(":") in _TOTALS:
                raise InputError(f"{path}, data row {rows}: this is a row of totals. Remove it.")
            yield batch
    except UNREADABLE as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{path} is cut short, damaged or not a table: {cause}.") from None
    if not rows:
        raise InputError(f"{path} has no rows of data.")


def _typed(cells: pl.Series) -> pl.Series:
    """A column of text as numbers, if all its cells are numbers or blank."""
    if cells.dtype != pl.String:
        return cells
    blanks = is_blank(cells).sum()
    for dtype in pl.Int64, pl.Float64:
        values = cells.cast(dtype, strict=False)
        if is_blank(values).sum() == blanks:
            return values.fill_nan(None) if values.dtype.is_float() else values
    return cells


def scan_parquet(path: Path) -> pl.LazyFrame:
    """A Parquet file, unless its footer promises far more than a real one of its size holds."""
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    cells = table.select(pl.len()).collect().item() * len(table.collect_schema())
    if cells > MAX_INFLATION * max(path.stat().st_size, 2**16):
        raise InputError(
            f"{path} unpacks to {cells:,} cells. The limit is {MAX_INFLATION} for each byte."
        )
    return table


def _parquet_batches(path: Path) -> Iterator[pl.DataFrame]:
    for batch in scan_parquet(path).collect_batches(chunk_size=_PARQUET_BATCH_ROWS):
        yield batch.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))


def _text_batches(path: Path, text: Collection[str]) -> Iterator[pl.DataFrame]:
    blocks = line_blocks(path)
    first = next(blocks, "")
    dialect = detect_dialect(path, first)
    first = first[sum(len(line) + 1 for line in dialect.preamble) :]
    keys = set(map(column_key, text))
    numeric = [name for name in dialect.columns if column_key(name) not in keys]
    for block in chain([first], blocks):
        if block.count('"') % 2:  # the block ends inside a quoted cell
            block += next(blocks, "")
        batch = _parse(path, block, dialect)
        if "−" in block:
            batch = batch.with_columns(batch[name].str.replace_all("−", "-") for name in numeric)
        if "'" in block:  # the mark that keeps a spreadsheet from running a cell as a formula
            batch = batch.select(pl.all().str.replace(r"^'([-=+@])", "$1"))
        if dialect.separator == ";":
            _refuse_grouping_points(path, batch.select(numeric))
        if "," in block and (dialect.separator != "," or '"' in block):
            batch = _with_decimal_points(batch, numeric, dialect.separator)
        yield batch


def _parse(path: Path, block: str, dialect: Dialect) -> pl.DataFrame:
    # Most large tables were written by programs, and tidying is two thirds of the work.
    marks = {*' \t\r\v\f\0"#`'} - {dialect.separator} | {" ", dialect.separator * 2 + "\n"}
    tidy = block.isascii() and block.endswith("\n") and not any(mark in block for mark in marks)
    text = block if tidy else _tidied(path, block, dialect)
    # One column more than the header has shows up rows that are too long.
    schema = dict.fromkeys([*dialect.columns, "\0"], pl.String)
    cells = pl.read_csv(
        (dialect.separator * len(dialect.columns) + "\n" + text).encode(),
        has_header=False,
        separator=dialect.separator,
        schema=schema,
    )
    cells = cells if tidy else cells.select(pl.all().str.strip_chars().replace("", None))
    if (long := cells.drop_nulls("\0")).height:
        shown = dialect.separator.join(cell or "" for cell in long.row(0))
        raise InputError(
            f"{path}: the row {shown[:80]!r} has more cells than the table's "
            f"{len(dialect.columns)} columns. Quote the cells that hold {dialect.separator!r}."
        )
    # Files that were joined end to end repeat their header.
    header = pl.all_horizontal(pl.nth(n).eq_missing(name) for n, name in enumerate(dialect.columns))
    return cells.drop("\0").filter(pl.any_horizontal(pl.all().is_not_null()) & ~header)


def _tidied(path: Path, block: str, dialect: Dialect) -> str:
    lines = pl.Series(block.replace("\0", "").split("\n")).str.strip_chars(" ")
    if dialect.separator == " ":
        lines = lines.str.strip_chars().str.replace_all(r"[ \t]+", " ")
    elif '"' in block:
        separator = re.escape(dialect.separator)
        lines = lines.str.replace_all(f'({separator}) +("[^"])', "$1$2")
    lines = _uncommented(path, lines, dialect).str.strip_chars_end(dialect.separator)
    return lines.str.join("\n").item()


def _uncommented(path: Path, lines: pl.Series, dialect: Dialect) -> pl.Series:
    marked = lines.filter(lines.str.contains(r"^#[^\s#]"))
    cells = marked.str.count_matches(dialect.separator, literal=True) + 1
    if len(unclear := marked.filter(cells == len(dialect.columns))):
        raise InputError(
            f"{path}: {unclear[0][:80]!r} may be a comment or a row. "
            "For a comment, put a space after the #. For a row, quote or correct its first cell."
        )
    return lines.filter(~lines.str.contains("^(#|```)"))


def _refuse_grouping_points(path: Path, batch: pl.DataFrame) -> None:
    """Where semicolons part the cells, 1.240 among numbers like 950 may well be over a thousand."""
    plausible = r"^[-+]?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$"
    for cells in batch:
        # The first rows clear nearly every column, at little cost.
        if all(some.str.contains(plausible).all() for some in (cells.head(100), cells)):
            pointed = cells.filter(cells.str.contains(".", literal=True))
            if 0 < len(pointed) < cells.count():
                raise InputError(f"{path}, column '{cells.name}': {fault(pointed[0])}")


def _with_decimal_points(batch: pl.DataFrame, names: list[str], separator: str) -> pl.DataFrame:
    """Rewrite 12,5 as 12.5, unless commas or points might be grouping thousands instead."""
    comma, point = r"^([-+]?\d*),(\d+([eE][-+]?\d+)?)$", r"^[-+]?\d*\.\d+$"
    grouped = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

    def marks(pattern: str) -> dict[str, pl.Series]:
        found = {name: batch[name].filter(batch[name].str.contains(pattern)) for name in names}
        return {name: cells for name, cells in found.items() if len(cells)}

    if not (commas := marks(comma)):
        return batch
    points = marks(point)
    if any(cells.str.contains(grouped).all() for cells in points.values()) or (
        separator != ";" and all(cells.str.contains(grouped).all() for cells in commas.values())
    ):
        return batch
    return batch.with_columns(
        pl.col(name).str.replace(comma, "$1.$2") for name in commas.keys() - points.keys()
    )
