"""Times as people write them, into seconds."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats, Ints
from offramp.formats.options import SECONDS_PER
from offramp.formats.tables.cells import as_numbers, fault, is_blank, refuse_cells
from offramp.formats.tables.columns import Header
from offramp.messages.errors import InputError

DAY_S, HOUR_S = 86400, 3600
#: Unix times from 1979 to 2103. No two units put a time stamp in this span.
_EPOCH_S = (3e8, 4.2e9)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d*)?)")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b|\d{4}-\d\d-\d\dT|\d{8}T")
_ONLY_A_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./]\d\d?[./]\d{4}")
_DAY_FIRST = re.compile(r"^(\d\d?)\.(\d\d?)\.(\d{4})")  # nobody writes the month first with dots
_NAMED_MONTH = re.compile(r"(\d\d?)[- ]([A-Za-z]{3})[a-z]*[- ](\d{4})")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_UNPADDED = re.compile(r"(?<=[- ])\d(?=[- :]|$)")  # as in 2024-1-5 9:00:00
_UNCLEAR = (
    "is not a time that can be read one way only. Write seconds, 13:05:00 or 2024-01-31 13:05:00, "
    "or pass a --time-format such as '%d/%m/%Y %H:%M:%S'."
)


@dataclass(frozen=True)
class Clock:
    """How to read a column of times: numbers in `unit`, Unix times, clock times or dates.

    Dates follow ISO 8601, or the strptime codes in `layout`.
    """

    path: Path
    column: str
    unit: str | None = None
    """None for numbers only if nothing says what they count. They are then taken as seconds."""
    layout: str | None = None
    date_column: str | None = None
    frame_rate_hz: float | None = None
    written: bool = False

    def seconds(
        self, table: pl.DataFrame, first_row: int = 1, *, faulty_share: float | None = None
    ) -> Floats:
        """Given a share, blank cells are NaN, and so are faulty ones up to that share."""
        cells = table[self.column]
        if self.date_column:
            cells = (table[self.date_column].cast(str) + " " + cells.cast(str)).alias(self.column)
        values = self._read(cells)
        wrong = ~np.isfinite(values)
        if faulty_share is not None and wrong.any():
            wrong &= ~is_blank(cells).to_numpy()
            # A layout with day and month swapped, or a thousands separator, fails on some rows.
            grouped = cells.filter(wrong).cast(str).str.contains(r"^\d+[.,' ][\d.,' ]+$").any()
            wrong &= bool(self.layout) or grouped or wrong.mean() > faulty_share
        refuse_cells(self.path, cells, wrong, self._fault, first_row)
        return np.where(np.isfinite(values), values, np.nan)

    def _read(self, cells: pl.Series) -> Floats:
        unit = self.unit or "s"
        if cells.dtype.is_temporal():
            counts = cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells
            cells, unit = counts.to_physical(), getattr(counts.dtype, "time_unit", "ns")
        elif self.written:
            texts = cells.cast(pl.String).fill_null("")
            read = {text: written_seconds(text, self.layout) for text in texts.unique()}
            return texts.replace_strict(read, return_dtype=pl.Float64).to_numpy()
        values, scale = as_numbers(cells, self.path), SECONDS_PER[unit]
        return values * scale if scale > 1 else values / (self.frame_rate_hz or round(1 / scale))

    def _fault(self, cell: object) -> str:
        cause = f"does not follow {self.layout}." if self.layout else _UNCLEAR
        return f"{str(cell)[:60]!r} {cause}" if self.written and cell else fault(cell)


def clock_of(
    header: Header, column: str, unit: str | None = None, layout: str | None = None
) -> Clock:
    """The clock of a column that `header` found. A time of day takes its row's date."""
    cells = header.table[column]
    filled = cells.filter(~is_blank(cells))
    # The ends are likelier to be faulty than the middle.
    sample = str(filled[len(filled) // 2]) if len(filled) else ""
    of_day = re.fullmatch(r"\d\d?:\d\d(:[\d.,]+)?( ?[AP]M)?", sample)
    before = header.table.columns[: header.table.get_column_index(column)][-1:]
    dates = [name for name in before if _ONLY_A_DATE.fullmatch(str(header.table[name][0]))]
    date = header.find("date", *dates) if of_day else None
    if date and layout and not re.search("%[djcx]", layout):
        layout = f"%Y-%m-%d {layout}"
    dated = cells.dtype.is_temporal() or _DATE.match(_with_month_number(sample))
    if layout or dated or ":" in sample:
        return Clock(header.path, column, "s", layout, date, written=True)
    if not (unit := unit or header.found.get(column)) and sample:
        unit = _unit_shown(header.path, filled)
    return Clock(header.path, column, unit)


def _unit_shown(path: Path, cells: pl.Series) -> str | None:
    """That of Unix times. Other bare numbers pass for seconds, unless they plainly are not."""
    values = np.nan_to_num(as_numbers(cells, path))
    if unit := epoch_unit(middle := float(np.median(values))):
        return unit
    if middle > _EPOCH_S[1]:
        doubt = "is too large for seconds, and is no Unix time"
    elif (values % 100).max() < 60 and values.max() < 24e4 and _skip_forty(values):
        doubt = "may be a time of day written as %H%M%S"
    else:
        return None
    raise InputError(
        f"{path}, column '{cells.name}': {middle:.0f} {doubt}. Say what it counts with "
        "--time-unit, or how it is written with --time-format."
    )


def _skip_forty(values: Floats) -> bool:
    """Whether close times jump where a minute would end, as 105859 and 105900 do."""
    steps = np.diff(np.unique(values))
    return len(steps) > 10 and (usual := float(np.median(steps))) < 20 and usual + 40 in steps


def epoch_unit(value: float) -> str | None:
    """The unit in which a number is a Unix time, if any."""
    units = ("s", "ms", "us", "ns")
    return next((u for u in units if _EPOCH_S[0] <= value * SECONDS_PER[u] <= _EPOCH_S[1]), None)


def written_seconds(text: str, layout: str | None = None) -> float:
    """Dates count from 1970, in UTC unless they carry an offset. NaN if it is not a time.

    SUMO leads `hours:minutes:seconds` with `days:` after the first day.
    """
    try:
        if layout:
            moment = datetime.strptime(text, layout)
            if not re.search("%[YyGcx]", layout):
                moment = moment.replace(year=1970)
        elif _DATE.match(text := _with_month_number(text)):
            iso = _DAY_FIRST.sub(r"\3-\2-\1", text).replace("/", "-").removesuffix(" UTC")
            moment = datetime.fromisoformat(_UNPADDED.sub(r"0\g<0>", iso))
        elif match := _CLOCK.fullmatch(text.strip()):
            days, hours, minutes, seconds = (float(n.replace(",", ".")) for n in match.groups("0"))
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        else:
            return math.nan
    except (ValueError, re.error):
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _with_month_number(text: str) -> str:
    """4 May 2021 as 2021-5-4."""
    found = _NAMED_MONTH.match(text)
    if not (found and found[2].lower() in _MONTHS):
        return text
    return f"{found[3]}-{_MONTHS.index(found[2].lower()) + 1}-{found[1]}{text[found.end() :]}"


def past_midnight(path: Path, time_s: Floats, owner: Ints) -> Floats:
    """Times in the order of their rows, running on past midnight if they are times of day.

    `owner` is each row's mover or run, whose own times should not step back.
    """
    if not len(time_s) or time_s.min() < 0 or time_s.max() > DAY_S or np.ptp(time_s) < DAY_S / 2:
        return time_s
    minutes = np.flatnonzero(np.bincount((time_s // 60).astype(int)))
    lull = np.diff(minutes).argmax()
    after_lull = time_s + DAY_S * (time_s < 60 * minutes[lull + 1])
    if np.ptp(time_s) > DAY_S - HOUR_S and np.ptp(after_lull) < DAY_S / 2:
        return after_lull  # whatever the order of the rows

    order = np.argsort(owner, kind="stable")
    same = np.diff(owner[order]) == 0

    def steps_back(times_s: Floats, by_s: float) -> int:
        return (same & (np.diff(times_s[order]) < -by_s)).sum()

    midnights = steps_back(time_s, DAY_S / 2)
    if not midnights or steps_back(time_s, 60) > midnights + len(time_s) / 10:
        return time_s  # one day, or rows in no order
    if not steps_back(after_lull, 60):
        return after_lull
    in_turn = time_s + DAY_S * np.cumsum(np.diff(time_s, prepend=0) < -DAY_S / 2)
    if (np.diff(in_turn) > -60).all() and not steps_back(in_turn, 60):
        return in_turn
    raise InputError(
        f"{path}: its times of day pass midnight, and the order of its rows does not tell the "
        "days apart. Add a column 'date', or sort the rows by time."
    )
