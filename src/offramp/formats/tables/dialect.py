"""How a text table is laid out: what separates its cells, and where its header and rows begin."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest
from pathlib import Path

from offramp.formats.tables.columns import column_key
from offramp.messages.errors import InputError

MAX_COLUMNS = 2000
_SAMPLE_LINES, _SAMPLE_CHARS = 200, 20_000
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_UNIT = re.compile(r"[mµun]?s|[ck]?m(/[sh])?|ft|deg|°|[km]b|bytes|dbm?", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    separator: str
    """One character. A space stands for any run of spaces and tabs."""
    columns: tuple[str, ...]
    preamble: tuple[str, ...]
    """The lines above the first row: titles, comments and the header."""


def detect_dialect(path: Path, text: str) -> Dialect:
    """The layout of the table that begins with `text`."""
    lines = text.split("\n")
    places = (i for i, line in enumerate(lines) if line.strip() and line.lstrip()[0] != "#")
    filled = list(islice(places, _SAMPLE_LINES))
    sample = [lines[i].strip(" ") for i in filled]
    if not sample:
        raise InputError(f"{path} is empty.")
    separator = _separator(sample)
    rows = [_cells(path, line, separator) for line in sample]
    if max(map(len, rows)) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns, which is the limit.")

    if (header := (_spaced_header if separator == " " else _header)(rows)) is not None:
        names, start = rows[header], filled[header] + 1
        if units := _units(rows[header + 1 : header + 3]):
            pairs = zip_longest(names, units[: len(names)], fillvalue="")
            names = [n if column_key(n).endswith(column_key(u)) else f"{n} ({u})" for n, u in pairs]
            start = filled[header + 1] + 1
    else:
        width = Counter(map(len, rows)).most_common(1)[0][0]
        first = [len(row) == width for row in rows].index(True)
        # A longer row is data, unless a title stands between it and the rest.
        while first and len(rows[first - 1]) > width:
            first -= 1
        start = filled[first]
        # NumPy and most trackers write their header as the last comment.
        comments = [line.lstrip("# ") for line in lines[:start] if line.lstrip().startswith("#")]
        names = _cells(path, comments[-1], separator) if comments else []
        if len(names) != width or not _is_worded(names):
            names = [""] * width
    return Dialect(separator, _distinct(path, names), tuple(lines[:start]))


def _separator(lines: list[str]) -> str:
    # Detectors favour the split with the most cells, which decimal commas often win.
    for separator in "\t;| ":
        rows = lines[next((i for i, line in enumerate(lines) if separator in line), 0) :]
        if not all(separator in row for row in rows):
            continue
        headed = len(rows) > 1 and "," not in rows[0]
        pointed = [_DECIMAL_COMMA.sub(".", row) for row in rows]
        if separator != " " and (headed or rows == lines):
            lines = pointed
            break
        # One space may only be parting a date from its time.
        spaced = separator == " " and (headed or (rows == lines and rows[0].count(" ") > 1))
        if spaced and not re.search(r"[,;|\t]", "".join(pointed)):
            return " "
    # Its time grows with the sample, and with the kinds of character that might be escapes.
    sample = re.sub(r"[^\w\n,;|\t\". -]", "_", "\n".join(lines[:40]))[:_SAMPLE_CHARS]
    commas = {line.count(",") for line in lines}
    if len(commas) == 1 and commas != {0} and not re.search(r'[;|\t"]', sample):
        return ","
    import clevercsv  # slow, and a run on an imported trace reads no text

    dialect = clevercsv.Detector().detect(sample, [*",;|\t"], skip=True)
    return (dialect.delimiter or " ") if dialect else ","


def _cells(path: Path, line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.strip().replace("\t", " ")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    return [cell.strip() for cell in cells]


def _is_worded(row: list[str]) -> bool:
    return not any(map(_NUMBER.fullmatch, row))


def _header(rows: list[list[str]]) -> int | None:
    """The fullest row without numbers, if only shorter rows such as titles stand above it."""
    sizes = [sum(map(bool, row)) for row in rows]
    worded = [i for i, row in enumerate(rows) if _is_worded(row)]
    if not worded:
        return None
    best = max(worded, key=lambda i: sizes[i])
    usual = Counter(sizes[best:]).most_common(1)[0][0]
    names_most_columns = sizes[best] >= min(usual, max(usual - 1, 2))  # an index has no name
    return best if names_most_columns and max(sizes[:best], default=0) < sizes[best] else None


def _units(rows: list[list[str]]) -> list[str]:
    """The first of two rows, if it gives the units of the numbers in the second."""
    if len(rows) < 2 or not _is_worded(rows[0]):
        return []
    units = [cell.strip("[]()") for cell in rows[0]]
    pairs = zip(units, rows[1], strict=False)
    return units if any(_UNIT.fullmatch(u) and _NUMBER.fullmatch(n) for u, n in pairs) else []


def _spaced_header(rows: list[list[str]]) -> int | None:
    """Spaces split a title too, so only the row just above the numbers can be the header."""
    worded = len(list(takewhile(_is_worded, rows)))
    if worded == len(rows):
        return 0
    return worded - 1 if worded and len(rows[worded - 1]) >= len(rows[worded]) else _header(rows)


def _distinct(path: Path, names: list[str]) -> tuple[str, ...]:
    columns = tuple(name or f"column_{place}" for place, name in enumerate(names, 1))
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} has {count} columns named '{name}'. Rename all but one.")
    return columns
