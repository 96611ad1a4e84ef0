"""Traces kept as tables: SUMO's CSV and Parquet, GPS logs and trackers' output."""

import re
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offramp.arrays import Floats
from offramp.formats.omissions import FAULTY_SHARE
from offramp.formats.options import SECONDS_PER, TraceOptions
from offramp.formats.places.positions import (
    Positions,
    find_positions,
    no_positions,
    positions_by_car,
)
from offramp.formats.tables.cells import AMBIGUOUS, as_numbers, fault, refuse_cells
from offramp.formats.tables.columns import Header, column_key
from offramp.formats.tables.reader import table_batches
from offramp.formats.tables.times import Clock, clock_of
from offramp.formats.traces.persons import Kind, Sorter
from offramp.formats.traces.samples import Samples
from offramp.messages.errors import InputError

_IDS = ["vehicle_id", "veh_id", "track_id", "taxi_id", "car_id", "bus_id", "cab_id", "node_id"]
_IDS += ["agent_id", "object_id", "device_id", "driver_id", "user_id", "person_id", "pers_id"]
_IDS += ["pedestrian_id", "ped_id", "id", "vid", "vehicle", "veh", "taxi", "car", "node", "name"]
_IDS += ["trip_id", "trajectory_id"]
_TIMES = ["timestep_time", "time", "timestamp", "t", "date_time", "sim_time", "simulation_time"]
_TIMES += ["global_time", "gps_time", "unix_time", "unix", "epoch", "ts", "seconds", "timestep"]
_TIMES += ["date"]
_FRAMES = ("frame", "frame_id", "frame_number", "frame_no", "step")
_PREFIXES = [f"{a}{b}_" for a in ("", "timestep_") for b in ("vehicle", "person", "container")]
_ID_LIKE = re.compile(r"(?i:(^|[ _-])(id|no|nr|number|plate)$)|[a-z]I[dD]$")
_STATED_RATE = re.compile(r"^#.*?frame ?rate\W*(\d+(?:\.\d+)?)", re.IGNORECASE | re.MULTILINE)
_NO_COLUMN = "none"


class _Group(NamedTuple):
    """The columns about one mover, or one set of movers. A table may have several side by side."""

    id_column: str | None
    name: str  # of the one mover, if there is no such column
    positions: Positions
    sorter: Sorter | Kind  # a kind, if these columns hold only one


def read_trajectories(samples: Samples, head: str = "") -> None:
    """`head` is the start of the file, whose comments may state the frame rate."""
    path, options = samples.path, samples.options
    batches = table_batches(path, text=[*_IDS, options.id_column or "id"])
    header = Header(next(batches), path)
    if not header.is_named:
        options = _by_position(header, options, _stated_rate_hz(head))
    groups, clock = _groups(header, samples, options), find_clock(header, options, head)
    if len(groups) == 1 and not groups[0].id_column and options.id_column != _NO_COLUMN:
        _refuse_hidden_ids(header, groups[0].positions, clock)
    sorter = groups[0].sorter if isinstance(groups[0].sorter, Sorter) else None
    samples.timeline.counts_days |= bool(clock.frame_rate_hz or (sorter and sorter.by_sumo))
    samples.notes.append(_understood(header, samples, groups, clock))
    first_row = 1
    for batch in chain([header.table], batches):
        time_s = clock.seconds(batch, first_row, faulty_share=FAULTY_SHARE)
        for group in groups:
            _add(samples, batch, group, time_s, clock.column, first_row)
        first_row += batch.height
    if sorter and sorter.unsure:
        samples.settle(*sorter.verdict())


def find_clock(header: Header, options: TraceOptions, head: str = "") -> Clock:
    """A table's times, or its frames at the rate that `options` or a comment in `head` gives."""
    path, rate_hz, frames = header.path, options.frame_rate_hz, header.peek(*_FRAMES)
    if rate_hz and not options.time_column and frames:
        timed = header.find(frames)
    else:
        timed = header.find(*_TIMES, *_FRAMES, units=SECONDS_PER, choice=options.time_column)
    if not timed:
        raise InputError(
            f"{path} has no column of times. {header.listed()} Name it with --time-column."
        )
    counts_frames = column_key(timed) in map(column_key, _FRAMES)
    if rate_hz and not (counts_frames or options.time_column):
        raise InputError(
            f"{path} has times in '{timed}' and no frames. Leave out --frame-rate-hz, or pass "
            f"--time-column {timed} if that column counts frames."
        )
    if not rate_hz and (options.time_unit or not counts_frames):
        return clock_of(header, timed, options.time_unit, options.time_format)
    if not (rate_hz := rate_hz or _stated_rate_hz(head)):
        raise InputError(
            f"{path} counts time in '{timed}', and does not say how many make a second. "
            "Pass --frame-rate-hz."
        )
    return Clock(path, timed, frame_rate_hz=rate_hz)


def _stated_rate_hz(head: str) -> float | None:
    return float(stated[1]) if (stated := _STATED_RATE.search(head)) else None


def _understood(header: Header, samples: Samples, groups: list[_Group], clock: Clock) -> str:
    ids, _, positions, _ = groups[0]
    who = f"ids from {ids}" if ids else "no ids, so one mover"
    if not ids and groups[1:]:
        who = f"a mover for each of {len(groups)} sets of columns"
    who += " in each file" * bool(samples.name and not ids)
    where = f"{positions} in {samples.options.unit or positions.unit or 'm'}"
    note = f"{samples.omissions.source}: {who}, times from {clock.column}, positions from {where}."
    return f"{note} Not kept: {', '.join(others)}." if (others := header.unused()) else note


def _by_position(header: Header, options: TraceOptions, stated_hz: float | None) -> TraceOptions:
    """Options for a table with no header, where its cells tell the columns apart."""
    table = header.table
    choices = options.id_column, options.time_column, options.x_column, options.y_column
    if all(choices[1:]):
        return options
    if not options.x_column and find_positions(header, options):
        dated = [c.name for c in table if re.search(r":|^\d{9}", str(c[0]))]
        time = header.find(*dated, choice=options.time_column)
        if time and (options.id_column or len(rest := header.unused()) <= 1):
            ids = options.id_column or next(iter(rest), None)
            return replace(options, time_column=time, id_column=ids)
    elif (rate_hz := options.frame_rate_hz or stated_hz) and not any(choices) and table.width >= 4:
        first, second, x, y = (as_numbers(table[:, n], header.path) for n in range(4))
        as_is, swapped = _roughness(first, second, x, y), _roughness(second, first, x, y)
        if min(as_is, swapped) < max(as_is, swapped) / 2:
            who, when = ("1", "2") if as_is < swapped else ("2", "1")
            columns = {"id_column": who, "time_column": when, "x_column": "3", "y_column": "4"}
            return replace(options, frame_rate_hz=rate_hz, **columns)  # type: ignore[arg-type]
        raise InputError(
            f"{header.path} has no header, and either of its first two columns may be the id. Pass "
            "--id-column 1 --time-column 2, or the reverse, with --x-column 3 --y-column 4."
        )
    raise InputError(
        f"{header.path} has no header. Number its columns, as in --id-column 1 --time-column 2 "
        "--x-column 3 --y-column 4. For id and frame, then x and y, --frame-rate-hz is enough."
    )


def _roughness(ids: Floats, frames: Floats, x: Floats, y: Floats) -> float:
    """How far and how unevenly movers step, read this way. Real ones move smoothly."""
    if np.isnan(frames).mean() > 0.5:
        return np.inf
    if np.isnan(ids).mean() > 0.5:  # words are no frames
        return 0.0
    strides = _strides(ids, frames, x, y)
    lengths, turns = (abs(each[np.isfinite(each)]) for each in (strides, np.diff(strides)))
    if not len(lengths):
        return np.inf
    return float(lengths.mean() / 10 + (turns.mean() if len(turns) else 0))


def _strides(ids: Floats, times: Floats, x: Floats, y: Floats) -> NDArray[np.complex128]:
    """From each sample to the next, and NaN between movers."""
    order = np.lexsort((times, ids))
    return np.where(np.diff(ids[order]) == 0, np.diff((x + 1j * y)[order]), np.nan)


def _groups(header: Header, samples: Samples, options: TraceOptions) -> list[_Group]:
    prefixes = [p for p in _PREFIXES if header.peek(p + "x", p + "lon", p + "longitude")]
    kinds: dict[str, Kind | None] = {prefixes[0] if prefixes else "": None}
    if len(prefixes) > 1 and not options.x_column:  # as SUMO's xml2csv writes them
        kinds = {"vehicle_": Kind.VEHICLE, "person_": Kind.PERSON}
    groups = []
    for prefix, kind in kinds.items():
        if positions := find_positions(header, options, prefix, prefer_degrees=not options.net):
            _refuse_feet(header, positions, options)
            ids = None
            if options.id_column != _NO_COLUMN:
                ids = header.find(*[prefix + "id"] * bool(prefix), *_IDS, choice=options.id_column)
            sorter = Sorter(header, prefix, ids, options) if kind is None else kind
            groups.append(_Group(ids, samples.name or "0", positions, sorter))
    if not (groups or header.peek(*_IDS)):
        cars = positions_by_car(header, options.unit)
        groups = [_Group(None, car, cars[car], samples.usual_kind) for car in cars]
    if not groups:
        raise no_positions(header, options)
    return groups


def _refuse_feet(header: Header, positions: Positions, options: TraceOptions) -> None:
    """Freeway traffic in feet is not too fast to be metres, so its speeds would not tell."""
    ngsim = column_key(positions.x) in ("localx", "globalx") and header.peek("global_time")
    if ngsim and not options.unit:
        raise InputError(
            f"{header.path} has NGSIM's columns, which are in feet unless someone converted them. "
            "Pass --unit ft or --unit m."
        )


def _refuse_hidden_ids(header: Header, positions: Positions, clock: Clock) -> None:
    """One mover's track runs on unbroken where a column such as a cell's id changes."""
    table = header.table
    time_s = clock.seconds(table, faulty_share=FAULTY_SHARE)
    time_s = time_s[order := np.argsort(time_s, kind="stable")]
    x, y = (as_numbers(cells, header.path)[order] for cells in positions.cells(table))
    steps = np.nan_to_num([np.hypot(np.diff(x), np.diff(y)), np.diff(time_s)])
    for cells in table.select(header.unused()):
        if cells.dtype.is_nested() or not 1 < cells.n_unique() < len(cells):
            continue
        codes = cells[order].cast(pl.String).fill_null("").rank("dense").to_numpy().astype(float)
        changes = np.diff(codes) != 0
        if not (named := _ID_LIKE.search(cells.name)):
            # Under any other name, only movers that take turns give themselves away.
            own = np.nan_to_num(abs(_strides(codes, time_s, x, y)), nan=np.inf)
            broken = np.quantile(own, 0.75, method="lower") < np.median(steps[0]) / 3
        elif not (broken := changes.all()):
            usual = np.quantile(steps[:, ~changes], 0.9, axis=1)
            broken = (np.median(steps[:, changes], axis=1) > 3 * usual).any()
        if broken or ((named or not header.is_named) and (steps[1, changes] == 0).mean() > 0.25):
            raise InputError(
                f"{header.path} has no column called id. If '{cells.name}' tells the movers apart, "
                f"pass --id-column {cells.name}. If there is only one, pass --id-column none."
            )


def _add(
    samples: Samples, batch: pl.DataFrame, group: _Group, time_s: Floats, timed: str, first_row: int
) -> None:
    axes = group.positions.cells(batch)
    x, y = (as_numbers(cells, samples.path) for cells in axes)
    for cells, unread in zip(axes, np.isnan([x, y]), strict=True):
        if cells.dtype == pl.String and unread.any():
            unclear = cells.str.contains(AMBIGUOUS) & pl.Series(unread)
            refuse_cells(samples.path, cells, unclear, fault, first_row)
    column = group.id_column
    ids = batch[column].cast(pl.String) if column else pl.repeat(group.name, len(x), eager=True)
    kinds = group.sorter.kinds(batch, ids) if isinstance(group.sorter, Sorter) else group.sorter
    # A row with no id and no position is a step with nobody in it.
    nobody = ids.is_null().to_numpy() & np.isnan(x) & np.isnan(y)

    def explain(row: int) -> str | None:
        sound = [*np.isfinite([x[row], y[row], time_s[row]]), ids[row] is not None]
        if all(sound):
            return None
        cells = (*axes, batch[timed], ids)[sound.index(False)]
        return f"data row {first_row + row}, column '{cells.name}': {fault(cells[row])}"

    samples.stated_unit = group.positions.unit
    samples.add(ids, np.where(nobody, Kind.IGNORED, kinds), time_s, x, y, explain)
