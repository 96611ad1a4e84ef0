"""Logs of a link, measured from a vehicle: round trips, one-way delays or transfers."""

import fnmatch
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.logs import names as known
from offramp.formats.logs.outcomes import failures, outcomes
from offramp.formats.options import (
    DELAY_UNITS,
    KB_PER,
    METRES_PER,
    SECONDS_PER,
    LogOptions,
    PositionOptions,
)
from offramp.formats.places.geography import local_projection, off_earth, on_earth, project
from offramp.formats.places.positions import find_positions
from offramp.formats.tables.cells import as_numbers, lowered, numbers, refuse_cells
from offramp.formats.tables.columns import Header, column_key
from offramp.formats.tables.reader import read_table
from offramp.formats.tables.times import clock_of, past_midnight
from offramp.formats.trace import Projection
from offramp.messages.errors import InputError
from offramp.models.topology import KB_PER_MBIT

Kind: TypeAlias = Literal["round trips", "one-way delays", "transfers"]

#: A pause this long, and of many periods, ends a drive.
BREAK_S, BREAK_PERIODS = 120.0, 20
LEAST_PERIOD_S = 1e-4

_TRANSFER = ("transfer", "transfer_time", "transfer_duration", "upload_time", "duration", "elapsed")
_DELAY = (*known.DELAY, "round_trip_time", "ping", "ping_time", "one_way_delay", "owd")
_RATE = ("rate", "throughput", "goodput", "data_rate", "bitrate", "bandwidth")
_KB_PER_S = {"mbps": KB_PER_MBIT, "kbps": KB_PER_MBIT / 1e3, "bps": KB_PER_MBIT / 1e6}
_SIZE = ("size", "payload", "payload_size", "packet_size", "file_size", "message_size", "upload")
_TIME = (*known.TIME, "unix", "unix_time", "epoch", "ts", "sent", "sent_at", "send_time", "utc")
_DIRECTION = ("direction", "link", "dir")
_UP, _DOWN = ["up", "ul", "uplink", "upload"], ["down", "dl", "downlink", "download"]
_SENDER = ("vehicle", "vehicle_id", "car", "device", "device_id")
_AREA = ("area", "road", "route", "region")
_OPERATOR = ("operator", "carrier", "mno", "provider", "network", "ssid")
_TECHNOLOGY = ("technology", "tech", "rat", "network_type")
#: What the rows of one drive have in common, and what they may have.
_SERIES, _PASSING = ("run", "sender", "operator", "down"), ("radio", "area")
#: Names of a signal, and the noise in dBm that is taken off it: that of a subcarrier for RSRP.
_SIGNALS = {("sinr", "snr", "rssnr", "ss_sinr"): 0, ("rsrp", "ss_rsrp"): -125, ("rssi",): -95}
_LOST = ["timeout", "time out", "timed out", "request timed out", "lost", "loss", "dropped"]
_LOST += ["failed", "fail", "error", "unreachable", "no reply", "*", "inf", "infinity"]


@dataclass(frozen=True, kw_only=True)
class DriveOptions:
    """What a drive log's own column names do not say. Each field is a command-line option too."""

    delay: str | None = None
    """The column of each round trip's or transfer's time."""
    delay_unit: str | None = None
    sent: str | None = None
    """With `received`, two time stamps whose difference is the delay."""
    received: str | None = None
    result: str | None = None
    success_values: Sequence[str | float] = ()
    lost_values: Sequence[str | float] = ()
    """What stands in place of a lost request's delay, besides a blank or a word like timeout."""
    time: str | None = None
    time_unit: str | None = None
    time_format: str | None = None
    period_s: float | None = None
    """The time between requests, for a log without times."""
    group: str | None = None
    """The column that names each drive."""
    size: str | None = None
    size_unit: str | None = None
    size_kb: float | None = None
    """The size of every request, for a log without sizes."""
    only: Mapping[str, str] = field(default_factory=dict)
    """Keep the rows whose cell in each of these columns matches its pattern, such as `*n78*`."""

    def __post_init__(self) -> None:
        for name, value in ("--period-s", self.period_s), ("--size-kb", self.size_kb):
            if value is not None and not 1e-4 <= value <= 1e7:
                raise InputError(f"{name} is {value:g}. Give one from 0.0001 to 10,000,000.")
        for unit, units in (self.size_unit, KB_PER), (self.time_unit, SECONDS_PER):
            if unit is not None and unit not in units:
                raise InputError(f"'{unit}' is not a unit here. Choose from: {', '.join(units)}.")

    @property
    def outcomes(self) -> LogOptions:
        lost = LogOptions(lost_values=self.lost_values).lost_values
        return LogOptions(
            delay=self.delay,
            delay_unit=self.delay_unit,
            sent=self.sent,
            received=self.received,
            success_values=self.success_values,
            lost_values=(*lost, *_LOST),
            time_format=self.time_format,
        )


@dataclass(frozen=True)
class Drives:
    kind: Kind
    rows: pl.DataFrame
    """A request each, in order of `drive` and then of `time_s`, which counts from its start.

    A `drive` is an unbroken series on one `network`, in one `area` and one direction (`down`).
    A `run` is all that was measured together, and `file` numbers the logs. `delay_s` is infinite
    for a lost request. `size_kb`, `sinr_db`, `x_m`, `y_m` and, beside a transfer, `round_trip_s`
    are null where the log does not have them.
    """
    columns: dict[str, str]
    """Those of the first log that were used, by their roles."""
    projection: Projection | None
    notes: list[str]

    @property
    def has_places(self) -> bool:
        return self.rows["x_m"].count() > 0


def read_drives(
    paths: Sequence[Path], options: DriveOptions, projection: Projection | None = None
) -> Drives:
    """Degrees become the metres of `projection`, or else metres from the logs' middle."""
    logs = [_Log(path, options) for path in paths]
    for log in logs:
        if log.kind != logs[0].kind:
            raise InputError(
                f"{paths[0]} holds {logs[0].kind} and {log.path} holds {log.kind}."
                " Give logs of one kind."
            )
    rows = pl.concat(log.rows.with_columns(file=number) for number, log in enumerate(logs))
    if not rows.height:
        wanted = " and ".join(f"{column}={pattern}" for column, pattern in options.only.items())
        raise InputError(f"No row of {paths[0]} has {wanted}. Correct --only.")
    if 0 < rows["size_kb"].count() < rows.height:
        raise InputError("Only some of the logs have sizes. Give the others' with --size-kb.")
    in_degrees = {log.in_degrees for log in logs if "position" in log.columns}
    if len(in_degrees) > 1:
        raise InputError("Some logs' positions are in degrees and some in metres. Use one of them.")
    if any(in_degrees) and rows["x_m"].count():
        rows, projection = _projected(paths[0], rows, projection)
    else:
        projection = None
    notes = list(dict.fromkeys(note for log in logs for note in log.notes))
    rows = _in_drives(_without_passing_labels(rows), [*_SERIES, *_PASSING])
    rows = rows.with_columns(network=pl.format("{} {}", "operator", "radio").str.strip_chars())
    if (usual_s := rows.select(period_s().median()).item()) < LEAST_PERIOD_S:
        raise InputError(
            f"{paths[0]}: its requests are {usual_s:.2g} s apart, which is too close for a drive."
            " Say what its times count with --time-unit."
        )
    if logs[0].kind != "transfers" and (filled := _with_omitted_requests(rows)) is not None:
        notes.append(
            f"The logger sent nothing while it waited for a reply. Added the "
            f"{filled.height - rows.height:,} requests that it skipped, each waiting as long."
        )
        rows = filled
    return Drives(logs[0].kind, rows, logs[0].columns, projection, notes)


def period_s() -> pl.Expr:
    """The usual time between the requests of each row's drive."""
    step_s = pl.col("time_s").diff()
    return step_s.filter(step_s > 0).median().over("drive").fill_null(1.0)


class _Log:
    """One file's `rows`, before they are sorted into drives."""

    def __init__(self, path: Path, options: DriveOptions) -> None:
        labels = [*known.RUN, *_SENDER, *_AREA, *_OPERATOR, *_TECHNOLOGY, "band", *options.only]
        table = read_table(path, text=[*labels, options.group or "run"])
        self.path, self.options, self.header = path, options, Header(table, path)
        self.columns: dict[str, str] = {}
        self.notes: list[str] = []
        self.in_degrees = False

        size_kb, down = self._sizes_kb(), self._directions()
        self.kind, delay_s = self._delays_s(size_kb)
        run = self._label("drive", known.RUN, options.group)
        operator = self._label("operator", _OPERATOR).fill_null("")
        radio = [self._label("technology", _TECHNOLOGY), self._label("band", ["band"])]
        rows = pl.DataFrame({"delay_s": np.nan_to_num(delay_s, nan=math.inf)}).with_columns(
            run=run,
            sender=self._label("vehicle", _SENDER),
            operator=operator,
            radio=pl.concat_str(radio, separator=" ", ignore_nulls=True),
            area=self._label("area", _AREA).fill_null(""),
            down=down & (self.kind != "round trips"),
            size_kb=pl.Series(size_kb),
            sinr_db=pl.Series(self._signal_db()),
            round_trip_s=pl.Series(self._round_trips_s()),
            **self._positions(),
        )
        series = rows.select(pl.struct(_SERIES).rank("dense")).to_series().to_numpy()
        rows = rows.with_columns(time_s=self._times_s(series), source=pl.lit(str(path)))
        self.rows = rows.filter(self._wanted()).fill_nan(None)

    def _find(
        self, role: str, names: Sequence[str], units: Sequence[str] = (), choice: str | None = None
    ) -> str | None:
        free = Header(self.header.table.drop(() if choice else self.header.found), self.path)
        if name := free.find(*names, units=units, choice=choice):
            self.columns[role], self.header.found[name] = name, free.found[name]
        return name

    def _blank(self) -> Floats:
        return np.full(self.header.table.height, math.nan)

    def _label(self, role: str, names: Sequence[str], choice: str | None = None) -> pl.Expr:
        """In lower case. A blank, as when there is no service, repeats the row before."""
        if not (name := self._find(role, names, choice=choice)):
            return pl.lit(None, pl.String)
        return pl.lit(lowered(self.header.table[name]).forward_fill().backward_fill())

    def _sizes_kb(self) -> Floats:
        options = self.options
        name = self._find("size", (*_SIZE, *KB_PER), list(KB_PER), options.size)
        if not name:
            return np.full(self.header.table.height, options.size_kb or math.nan)
        if options.size_kb:
            raise InputError(f"{self.path} has sizes in '{name}'. Leave --size-kb out.")
        unit = self.header.found[name] or options.size_unit or column_key(name)
        if unit not in KB_PER:
            raise InputError(
                f"{self.path}: column '{name}' has no unit. Give --size-unit bytes, kb or mb."
            )
        return numbers(self.header.table, name, self.path, low=0, high=1e7, scale=KB_PER[unit])

    def _directions(self) -> pl.Series:
        """Whether each row is a download. A column `link` may hold something else."""
        table = self.header.table
        for name in filter(None, map(self.header.peek, _DIRECTION)):
            words = lowered(table[name])
            if words.is_in(_UP + _DOWN).any():
                unclear = ~words.is_in(_UP + _DOWN).fill_null(False)
                refuse_cells(self.path, table[name], unclear, "{!r} is neither up nor down.".format)
                self._find("direction", [name])
                return words.is_in(_DOWN)
        return pl.repeat(False, table.height, eager=True)

    def _delays_s(self, size_kb: Floats) -> tuple[Kind, Floats]:
        """A transfer's time or rate comes before a round trip that was logged beside it."""
        options, sized = self.options.outcomes, not np.isnan(size_kb[0])
        name = None
        if options.sent:
            self._find("sent", (), DELAY_UNITS, options.sent)
            self._find("received", (), DELAY_UNITS, options.received)
        elif not (name := self._find("delay", _TRANSFER * sized, DELAY_UNITS, options.delay)):
            if sized and (name := self._find("rate", _RATE, list(_KB_PER_S))):
                return "transfers", self._from_rates_s(name, size_kb)
            if not (name := self._find("delay", (*_DELAY, *_TRANSFER), DELAY_UNITS)):
                raise InputError(
                    f"{self.path} has no column of delays, such as rtt_ms or transfer_s. Name one"
                    " with --delay-column, or give --sent-column and --received-column. A rate"
                    f" such as rate_mbps serves with a size, or --size-kb. {self.header.listed()}"
                )
        self._find("result", known.RESULT, choice=self.options.result)
        flags = [c for c in self.header.unused() if failures(self.header.table[c]).count()]
        for number, flag in enumerate(flags, 1):
            self._find(f"failure {number}" if number > 1 else "failure", [flag])
        delay_s = outcomes(self.header, self.columns, options)[1]

        key = column_key(name or "")
        one_way = "direction" in self.columns or re.search("oneway|owd", key)
        if re.search("rtt|ping|roundtrip", key):
            return "round trips", delay_s
        if sized and (one_way or re.search("transfer|load|duration|elapsed", key)):
            return "transfers", delay_s
        return "one-way delays" if one_way else "round trips", delay_s

    def _from_rates_s(self, name: str, size_kb: Floats) -> Floats:
        if not (unit := self.header.found[name]):
            raise InputError(f"{self.path}: column '{name}' has no unit. Call it {name}_mbps.")
        table = self.header.table
        table = table.with_columns(pl.when(~lowered(table[name]).is_in(_LOST)).then(pl.col(name)))
        kb_per_s = numbers(table, name, self.path, blank_ok=True, low=0, scale=_KB_PER_S[unit])
        return size_kb / np.where(kb_per_s > 0, kb_per_s, math.nan)

    def _round_trips_s(self) -> Floats:
        if self.kind == "transfers" and (name := self._find("round trip", _DELAY, DELAY_UNITS)):
            scale = SECONDS_PER.get(self.header.found[name] or "", math.nan)
            values = as_numbers(self.header.table[name], self.path) * scale
            return np.where(np.isfinite(values) & (values > 0), values, math.nan)
        return self._blank()

    def _signal_db(self) -> Floats:
        for names, noise_dbm in _SIGNALS.items():
            if name := self._find("signal", names, ("db", "dbm")):
                sinr_db = numbers(self.header.table, name, self.path, blank_ok=True) - noise_dbm
                if noise_dbm:
                    self.notes.append(f"The SINR is taken as {name} over {noise_dbm} dBm of noise.")
                # Modems write a huge number for a reading that they lack.
                return np.where(abs(sinr_db) < 100, sinr_db, math.nan)
        return self._blank()

    def _positions(self) -> dict[str, pl.Series]:
        x, y = self._blank(), self._blank()
        if found := find_positions(self.header, PositionOptions(), prefer_degrees=True):
            self.columns["position"], self.in_degrees = str(found), found.unit == "degrees"
            scale = METRES_PER.get(found.unit or "m", 1.0)
            x, y = (
                numbers(cells.to_frame(), cells.name, self.path, blank_ok=True, scale=scale)
                for cells in found.cells(self.header.table)
            )
            no_fix = np.isnan(x + y) | (self.in_degrees & (x == 0) & (y == 0))
            if self.in_degrees and (off := ~(no_fix | on_earth(x, y))).any():
                cause = off_earth(x[off][0], y[off][0]).partition(" If these")[0]
                raise InputError(f"{self.path}, data row {off.argmax() + 1}: {cause}")
            x[no_fix] = y[no_fix] = math.nan
        return {"x_m": pl.Series(x), "y_m": pl.Series(y)}

    def _times_s(self, series: Floats) -> Floats:
        options = self.options
        name = self._find("time", _TIME, list(SECONDS_PER), options.time) or self.columns.get(
            "sent"
        )
        if name and options.period_s:
            raise InputError(f"{self.path} has times in '{name}'. Leave --period-s out.")
        if not name:
            if not options.period_s:
                self.notes.append(
                    f"{self.path} has no times, so its requests are taken as 1 s apart."
                    " If they are not, give --period-s or --time-column."
                )
            place = pl.DataFrame({"of": series}).select(pl.int_range(pl.len()).over("of"))
            return place.to_series().to_numpy() * (options.period_s or 1.0)
        unit = options.time_unit or (options.delay_unit if name == options.sent else None)
        clock = clock_of(self.header, name, unit, options.time_format)
        time_s = clock.seconds(self.header.table)
        return past_midnight(self.path, time_s, series.astype(int)) if clock.written else time_s

    def _wanted(self) -> pl.Series:
        table = self.header.table
        wanted = pl.repeat(True, table.height, eager=True)
        for column, pattern in self.options.only.items():
            cells = lowered(table[self.header.require(column)]).fill_null("")
            wanted &= cells.is_in(fnmatch.filter(cells.unique(), str(pattern).lower()))
        return wanted


def _projected(
    path: Path, rows: pl.DataFrame, projection: Projection | None
) -> tuple[pl.DataFrame, Projection]:
    x, y = (rows[axis].to_numpy(writable=True) for axis in ("x_m", "y_m"))
    fixed = ~np.isnan(x)
    projection = projection or local_projection(x[fixed], y[fixed])
    x[fixed], y[fixed] = project(path, projection, x[fixed], y[fixed])
    return rows.with_columns(x_m=pl.Series(x), y_m=pl.Series(y)).fill_nan(None), projection


def _without_passing_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """A band or an area that changes now and then on a drive is part of it, not a drive apart."""
    if labels := [name for name in _PASSING if rows[name].n_unique() > 1]:
        drives = _in_drives(rows, _SERIES)
        for name in labels:
            changes = drives.select((pl.col(name) != pl.col(name).shift()).over("drive").mean())
            # At every other row, it is two modems side by side.
            if 0 < (changes.item() or 0) < 0.2:
                rows = rows.with_columns(pl.lit("").alias(name))
    return rows


def _in_drives(rows: pl.DataFrame, labels: Sequence[str]) -> pl.DataFrame:
    """Part the rows where their labels change, their clock starts again, or they pause."""
    series, time_s = ["file", *labels], pl.col("time_s")
    back = time_s.diff() < 0
    restart = time_s.diff() < -(time_s.shift() - time_s.min()) / 2
    # Rows that often step back are merely out of order.
    lap = (restart & (back.mean() < 0.05) & (time_s.diff() < -5)).fill_null(False).cum_sum()
    rows = rows.with_columns(lap=lap.over(series)).sort(
        *series, "lap", "time_s", maintain_order=True
    )
    rows = rows.with_columns(drive=pl.struct(*series, "lap").rle_id())
    pause_s = pl.max_horizontal(BREAK_S, BREAK_PERIODS * period_s())
    starts = (pl.col("drive").diff() != 0) | (time_s.diff() > pause_s)
    rows = rows.with_columns(drive=starts.fill_null(False).cum_sum())

    # Where nothing names the runs, a break in a file's times parts them.
    together = "file", "lap", "sender"
    resumes = (time_s.sort().diff() > pause_s.max()).fill_null(False).cum_sum()
    spell = resumes.gather(time_s.rank("ordinal") - 1).over(together)
    rows = rows.with_columns(spell=spell)
    number = pl.struct("sender", "lap", "spell").rank("dense").over("file")
    unnamed = pl.format("{}, drive {}", "source", number)
    # A clock of whole seconds stamps many requests alike. They are spread over their second.
    tick_s = time_s.diff().filter(time_s.diff() > 0).min().over("drive").fill_null(1.0)
    rows = rows.with_columns(tick_s=tick_s)
    within = (pl.int_range(pl.len()) / pl.len()).over("drive", "time_s") * pl.col("tick_s")
    return rows.with_columns(
        pl.col("sinr_db", "x_m", "y_m").forward_fill().over("drive"),
        run=pl.col("run").fill_null(unnamed),
        time_s=time_s - time_s.min().over("drive") + within,
    ).drop("tick_s", "lap", "spell", "sender", "source")


def _with_omitted_requests(rows: pl.DataFrame) -> pl.DataFrame | None:
    """Correct for coordinated omission, or None if the logger did not wait for its replies.

    One that waits logs a long stall as a single row. Tasks would have met it all the while.
    """
    gap_s, delay_s = -pl.col("time_s").diff(-1).over("drive"), pl.col("delay_s")
    rows = rows.with_columns(gap_s=gap_s, period_s=period_s())
    period, gap_s = pl.col("period_s"), pl.col("gap_s")
    slow = delay_s.is_finite() & (delay_s > 3 * period)
    if not (rows.select((gap_s > 0.9 * delay_s).filter(slow).mean()).item() or 0) > 0.9:
        return None
    requests = (pl.min_horizontal(gap_s.fill_null(0), delay_s) / period).floor().clip(1)
    waited_s = pl.col("nth") * period
    return (
        rows.with_columns(nth=pl.int_ranges(requests.cast(pl.Int64)))
        .explode("nth")
        .with_columns(pl.col("time_s") + waited_s, delay_s - waited_s)
        .drop("nth", "gap_s", "period_s")
    )
