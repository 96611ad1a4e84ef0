"""How each task of a log ended: whether it finished, whether in time, and its delay."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats
from offramp.formats.logs import names as known
from offramp.formats.options import SECONDS_PER, LogOptions
from offramp.formats.tables.cells import is_blank, lowered, numbers, refuse_cells, texts
from offramp.formats.tables.columns import Header, column_key, column_words
from offramp.formats.tables.times import DAY_S, clock_of
from offramp.messages.errors import InputError

_YES, _NO = ["1", "1.0", "true", "yes", "y", "t"], ["0", "0.0", "false", "no", "n", "f"]
_SUCCEEDED = [*_YES, "ok", "success", "succeeded", "on_time", "done", "completed"]
_FAILED = [*_NO, "fail", "failed", "failure", "error", "timeout", "dropped", "lost", "late"]
_FAILED += ["missed"]
_CODES = {"status", "code", "state", "exit", "rc"}


def outcomes(header: Header, roles: dict[str, str], options: LogOptions) -> tuple[Bools, Floats]:
    """Whether each task finished within any deadline, and its delay if it finished at all."""
    table, path = header.table, header.path
    delay_s = deadline_s = np.full(table.height, np.nan)
    finished = np.ones(table.height, bool)
    if timed := roles.get("delay") or roles.get("received"):
        lost = _holds(table[timed], options.lost_values)
        header = copy(header)
        header.table = table.with_columns(pl.when(~pl.Series(lost)).then(pl.col(timed)))
        if "delay" in roles:
            delay_s = _durations_s(header, timed, options.delay_unit)
        else:
            delay_s = _between_s(header, roles["sent"], timed, options)
        finished = ~lost if "result" in roles else ~np.isnan(delay_s)
        if "deadline" in roles:
            unit = header.found[roles["deadline"]] or header.found[timed] or options.delay_unit
            deadline_s = _durations_s(header, roles["deadline"], unit)
    if "result" in roles:
        # A failed row's delay is a placeholder, unless the row failed by being late.
        finished &= _results(header, roles["result"], delay_s, options) | (delay_s > deadline_s)
    for role, column in roles.items():
        if role.startswith("failure"):
            finished &= ~failures(table[column]).fill_null(False).to_numpy()
    delay_s = np.where(finished, delay_s, np.nan)
    if timed:
        are_real = "result" in roles or "none" in (str(v).lower() for v in options.lost_values)
        _refuse_placeholders(header, timed, delay_s, are_real=are_real)
    if timed and np.isnan(delay_s).all() and "result" not in roles:
        raise InputError(f"{path}: no row has a delay in '{timed}'. Name another --delay-column.")
    # Changing units must not make late a delay that equals its deadline.
    late = delay_s > (options.deadline_s or deadline_s) * (1 + 1e-12)
    return finished & ~late, delay_s


def failures(cells: pl.Series) -> pl.Series:
    """The rows that a flag such as `lost`, an exit code or an HTTP status marks as failed.

    All null for a column that is none of these, as `timeout` is when it holds a setting.
    """
    key, unknown = column_key(cells.name), pl.Series(dtype=pl.Boolean).clear(len(cells))
    lost, arrived = (re.fullmatch(flag, key) for flag in (known.LOST, known.ARRIVED))
    if not (lost or arrived or key in (*known.HTTP, *known.EXIT_CODES)) or cells.dtype.is_nested():
        return unknown
    words, codes = lowered(cells), cells.cast(pl.Float64, strict=False)
    if key in known.HTTP and (codes >= 100).any() and (codes < 600).all():
        return ~codes.is_between(200, 399)
    if key in known.EXIT_CODES and codes.count():
        return codes != 0
    is_setting = key == "timeout" and (codes == 1).all(ignore_nulls=False)
    if (lost or arrived) and words.is_in(_YES + _NO).all() and not is_setting:
        return words.is_in(_YES if lost else _NO).fill_null(False)
    if key == "error" and not codes.count() and is_blank(cells).any():  # a message, or none
        return ~is_blank(cells)
    return unknown


def _holds(cells: pl.Series, values: Sequence[str | float]) -> Bools:
    """Which cells are one of the values, as words in any case or as numbers."""
    if not values:
        return np.zeros(len(cells), bool)
    wanted = pl.Series([str(value).lower() for value in values], dtype=pl.String)
    words = lowered(cells)
    figures, wanted_figures = (each.cast(pl.Float64, strict=False) for each in (words, wanted))
    held = words.is_in(wanted.to_list()) | figures.is_in(wanted_figures.to_list())
    return held.fill_null(False).to_numpy()


def _between_s(header: Header, sent: str, received: str, options: LogOptions) -> Floats:
    """The time from one stamp to the other. A task with no second stamp never finished."""
    stamps_s = []
    for column, faulty_share in (sent, None), (received, 0):
        clock = clock_of(header, column, layout=options.time_format)
        clock = replace(clock, unit=clock.unit or _unit(header, column, options.delay_unit))
        stamps_s.append(clock.seconds(header.table, faulty_share=faulty_share))
    delay_s = (stamps_s[1] - stamps_s[0]).round(6)  # Unix times are only that precise
    return delay_s + DAY_S * (clock.written & (stamps_s[0] < DAY_S) & (delay_s < -DAY_S / 2))


def _unit(header: Header, column: str, given: str | None) -> str:
    own = header.found[column]
    if own and given and own != given:
        raise InputError(
            f"{header.path}: column '{column}' is in {own}, but --delay-unit says {given}."
        )
    if not (unit := own or given):
        raise InputError(
            f"{header.path}: column '{column}' has no unit. Give --delay-unit s, ms or us."
        )
    return unit


def _durations_s(header: Header, column: str, unit: str | None) -> Floats:
    cells = header.table[column]
    if not cells.dtype.is_numeric() or cells.is_infinite().any():
        words = lowered(cells).str.contains(r"^\pL[\pL _]*$") & ~is_blank(cells)
        cause = "{!r} is no delay. If it marks a lost task, pass it as --lost-value."
        refuse_cells(header.path, cells, words, cause.format)
    scale = 1 if cells.dtype == pl.Duration else SECONDS_PER[_unit(header, column, unit)]
    return numbers(header.table, column, header.path, blank_ok=True, high=1e15 * scale, scale=scale)


def _refuse_placeholders(header: Header, column: str, delay_s: Floats, *, are_real: bool) -> None:
    """Loggers write -1, 0 or 9999 for a task that was lost."""
    suspects = {"negative": delay_s < 0}
    levels, counts = np.unique(delay_s[delay_s > 0], return_counts=True)
    if not are_real:
        suspects["zero"] = delay_s == 0
        if len(levels) > 10 and counts[-1] >= 5 and levels[-1] > 3 * levels[-2]:
            suspects["the same, and far above all others,"] = delay_s == levels[-1]
    for what, rows in suspects.items():
        real = "" if what == "negative" else " If it is a real delay, pass --lost-value none."
        cause = (
            f"the delay is {what} in {rows.sum():,} of {len(rows):,} rows. If that marks a "
            f"lost task, pass --lost-value {{}}.{real}"
        )
        if rows.any():
            cells = lowered(header.table[column]).str.strip_suffix(".0")
            refuse_cells(header.path, cells, rows, cause.format)


def _results(header: Header, column: str, delay_s: Floats, options: LogOptions) -> Bools:
    path, cells = header.path, header.table[column]
    if options.success_values:
        if not (succeeded := _holds(cells, options.success_values)).any():
            raise InputError(f"{path}: no row of '{column}' holds the --success-value given.")
        return succeeded
    if (failed := failures(cells)).count():
        return ~failed.fill_null(True).to_numpy()
    words = texts(header.table, column, path).str.to_lowercase()
    cause = (
        "'{}' is not a result. Say which values mean success with --success-value, or name "
        "another column with --result-column."
    )
    refuse_cells(path, words, ~words.is_in(_SUCCEEDED + _FAILED), cause.format)
    succeeded = words.is_in(_SUCCEEDED).to_numpy()
    if not (cells.dtype.is_numeric() and _CODES.intersection(column_words(column))):
        return succeeded
    # A status of 0 is success to a shell and failure to most others. The delays may settle it.
    timed = delay_s > 0
    for meaning in succeeded, ~succeeded:
        if timed.any() and not timed.all() and np.array_equal(meaning, timed):
            return meaning
    raise InputError(
        f"{path}: '{column}' holds 0 or 1, and either may mean success. "
        "Pass --success-value 0 or --success-value 1."
    )
