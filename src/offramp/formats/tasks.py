"""Tables of a user's own tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from offramp.formats.options import KB_PER, SECONDS_PER
from offramp.formats.tables.cells import numbers
from offramp.formats.tables.columns import Header, column_key
from offramp.formats.tables.reader import read_table
from offramp.formats.tables.times import clock_of
from offramp.messages.errors import InputError

_VEHICLES = ["vehicle", "vehicle_id", "veh_id", "veh", "sender", "device_id", "node_id"]
_APPLICATIONS = ["application", "app"]
_TIMES = ["time", "timestamp", "t", "arrival", "arrival_time", "created", "start_time"]
_GI_PER = {"gi": 1.0, "mi": 1e-3, "instructions": 1e-9}
_GI_PER |= {"gcycles": 1.0, "mcycles": 1e-3, "cycles": 1e-9}
#: Our name, then what else it may be called, its units and its range.
_QUANTITIES = {
    "upload_kb": (["upload", "input", "input_size", "size", "data_size"], KB_PER, 0.0, 1e7),
    "download_kb": (["download", "output", "output_size", "result"], KB_PER, 0.0, 1e7),
    "work_gi": (["work", "length", "task_length", "cpu"], _GI_PER, 0.0, 1e6),
    "deadline_s": (["deadline", "max_delay"], SECONDS_PER, 1e-6, 1e7),
}
_UNITS = {"time": SECONDS_PER, "vehicle": {}, "application": {}}
_UNITS |= {aliases[0]: units for aliases, units, *_ in _QUANTITIES.values()}


@dataclass(frozen=True)
class TaskTable:
    rows: pl.DataFrame
    """time_s, vehicle, application, upload_kb, download_kb, work_gi and deadline_s, in the file's
    order. All but time_s are null where the file is silent."""
    unused: list[str]


def read_tasks(
    path: Path, columns: Sequence[str] = (), time_format: str | None = None
) -> TaskTable:
    """`columns` names those that the table calls otherwise, as in `upload_bytes=Size`."""
    named = dict(map(_naming, columns))
    texts = [named[role][0] for role in ("vehicle", "application") if role in named]
    header = Header(read_table(path, text=[*_VEHICLES, *_APPLICATIONS, *texts]), path)
    table = header.table

    def find(aliases: list[str]) -> str | None:
        choice, unit = named.get(aliases[0], (None, None))
        if (name := header.find(*aliases, units=_UNITS[aliases[0]], choice=choice)) and unit:
            header.found[name] = unit
        return name

    if not (timed := find(_TIMES)):
        raise InputError(
            f"{path} has no column time_s, for when a task is created. {header.listed()} "
            "Name it with --task-column time=COLUMN."
        )
    rows = [pl.Series("time_s", clock_of(header, timed, layout=time_format).seconds(table))]
    for aliases in _VEHICLES, _APPLICATIONS:
        cells = table[name] if (name := find(aliases)) else rows[0].clear(table.height)
        rows.append(cells.cast(pl.String).alias(aliases[0]))
    found = {key: find(aliases) for key, (aliases, *_) in _QUANTITIES.items()}
    for key, (aliases, units, low, high) in _QUANTITIES.items():
        near = (c for c in header.unused() if column_key(c).startswith(aliases[0]))
        values = np.full(table.height, np.nan)
        if name := found[key] or next(near, None):
            unit = "s" if table[name].dtype == pl.Duration else header.found.get(name)
            if unit not in units:
                raise InputError(
                    f"{path}: the unit of column '{name}' is not clear. Pass --task-column "
                    f"'{key}={name}', with the unit one of: {', '.join(units)}."
                )
            values = numbers(
                table, name, path, blank_ok=True, low=low, high=high, scale=units[unit]
            )
        rows.append(pl.Series(key, values, nan_to_null=True))
    return TaskTable(pl.DataFrame(rows), header.unused())


def _naming(text: str) -> tuple[str, tuple[str, str | None]]:
    """From `upload_bytes=Size`, the role, and its column and unit."""
    ours, _, column = (part.strip() for part in text.partition("="))
    role, _, unit = ours.lower().partition("_")
    if not column or role not in _UNITS or (unit and unit not in _UNITS[role]):
        raise InputError(
            f"'{text}' names no column of tasks. Write ROLE=COLUMN, where the role is one of "
            f"{', '.join(_UNITS)}, and may end in its unit, as in upload_bytes=Size."
        )
    return role, (column, unit or None)
