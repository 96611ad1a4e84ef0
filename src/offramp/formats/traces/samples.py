"""Positions as the readers find them, in any order and any files, and their assembly as a trace."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats, Ints
from offramp.formats.omissions import Omissions
from offramp.formats.options import METRES_PER, SELECTING, TraceOptions, Unit
from offramp.formats.places import geography
from offramp.formats.tables.times import DAY_S, HOUR_S, past_midnight
from offramp.formats.trace import Trace
from offramp.formats.traces.file_ids import across_files, within_file
from offramp.formats.traces.persons import SAY_WHO, Kind, refuse_containers, refuse_persons
from offramp.formats.traces.selection import Selection
from offramp.formats.traces.tracks import (
    check_scale,
    sorted_tracks,
    usual_period_s,
    with_own_periods,
)
from offramp.messages.errors import InputError

MAX_SAMPLES = 500_000_000
MAX_SPAN_S = 1e7
#: More faulty rows than this share are no accident.
FAULTY_SHARE = 0.1
_THIN_EVERY = 2**18


class Samples:
    """Collects the samples that the user keeps, at 29 bytes each."""

    def __init__(self, source: Path, options: TraceOptions) -> None:
        self.source, self.options = source, options
        self.projection = geography.network_projection(options.net) if options.net else None
        self.selection = Selection(options, self.projection)
        self.omissions = Omissions(source.absolute().name)
        self.notes: list[str] = []
        self.states_time_unit = bool(options.time_unit or options.frame_rate_hz)
        self.counts_days = False  # whether the clock runs on past midnight
        #: The types of ids that were taken for each kind with no column to say so.
        self.unsure: dict[Kind, dict[str, str]] = {Kind.VEHICLE: {}, Kind.PERSON: {}}
        self.usual_kind = Kind.PERSON if options.movers == "pedestrians" else Kind.VEHICLE
        self._units: dict[Unit | None, Path] = {}
        self._seen_s, self._steps_s = (np.array([np.inf, -np.inf]) for _ in range(2))
        self._batches: list[pl.DataFrame] = []
        self._rows = self._faults = self._held = self._thinned = 0
        self._first_fault = ""
        self._id_type = pl.Categorical(pl.Categories.random())
        self.open(source, None)

    def open(self, path: Path, name: str | None) -> None:
        """Begin a file. One of several has a `name`, for the movers that it does not name."""
        self.path, self.name = path, name
        self.stated_unit: Unit | None = None

    def declare(self, unit: Unit | None) -> None:
        """For a format that fixes its clock as seconds that run on, and perhaps its unit."""
        self.stated_unit, self.states_time_unit, self.counts_days = unit, True, True

    def add_steps(self, time_s: Floats) -> None:
        """Count these instants as part of the trace, even if nobody is there."""
        time_s = time_s[np.isfinite(time_s)]
        for ends_s, times_s in (
            (self._seen_s, time_s),
            (self._steps_s, time_s[self.selection.during(time_s)]),
        ):
            ends_s[:] = times_s.min(initial=ends_s[0]), times_s.max(initial=ends_s[1])

    def add(
        self,
        ids: pl.Series,
        kinds: Ints | Kind,
        time_s: Floats,
        x: Floats,
        y: Floats,
        explain: Callable[[int], str | None] = lambda row: None,
    ) -> None:
        """Faulty rows are left out. `explain` says what is wrong in one, if the reader knows."""
        self.add_steps(time_s)
        unit = self.options.unit or self.stated_unit
        wanted = np.broadcast_to(kinds != Kind.IGNORED, len(ids)).copy()
        if wanted.any():
            self._units.setdefault(unit, self.path)
        if unit == "degrees":
            unfixed, fits = (x == 0) & (y == 0), geography.on_earth(x, y)
        else:
            reach = geography.MAX_COORDINATE_M / METRES_PER[unit or "m"]
            unfixed, fits = np.zeros(len(x), bool), (abs(x) <= reach) & (abs(y) <= reach)
        # A receiver may be without a fix for any share of the time.
        unfixed |= np.isnan(x) & np.isnan(y)
        faulty = wanted & ~unfixed & ~(fits & np.isfinite(time_s) & ids.is_not_null().to_numpy())
        for rows, cause in (wanted & unfixed, "with no fix"), (faulty, "with a faulty fix"):
            if rows.any():
                at = int(rows.argmax())
                place = f"'{ids[at]}' at time {time_s[at]:.15g}"
                what = explain(at) or f"{place}: {_misplaced(x[at], y[at], unit)}"
                where = f"{self.path.name}, " * bool(self.name)
                self.omissions.add(rows.sum(), "row", cause, where + place)
                if rows is faulty or not wanted[~unfixed].any():
                    self._first_fault = self._first_fault or f"{self.path}, {what}"
        self._rows, self._faults = self._rows + wanted.sum(), self._faults + faulty.sum()

        if unit in (None, "m"):
            x, y = geography.onto_network(self.projection, x, y)
        kept = wanted & ~unfixed & ~faulty & self.selection.holds(time_s, x, y)
        ids = ids.filter(kept)
        ids = within_file(self.name, ids) if self.name else ids
        kind = np.broadcast_to(kinds, len(kept))[kept].astype(np.uint8)
        columns = {"id": ids.cast(self._id_type), "kind": kind}
        self._hold(pl.DataFrame(columns | {"time_s": time_s[kept], "x": x[kept], "y": y[kept]}))

    def settle(self, kind: Kind, types: dict[str, str]) -> None:
        """Say what the open file's unsure movers are taken for, and the types of those to check."""
        unsure = pl.col("kind").replace(int(Kind.UNSURE), int(kind))
        self._batches = [batch.with_columns(unsure) for batch in self._batches]
        led = {f"{self.name}/{name}": types[name] for name in types if self.name}
        self.unsure[kind] |= types | led

    def _hold(self, batch: pl.DataFrame) -> None:
        if batch.height:
            self._batches.append(batch)
            self._held += batch.height
        if self.selection.every_s and self._held > 1.5 * self._thinned + _THIN_EVERY:
            self._batches = [self.selection.thinned(pl.concat(self._batches))]
            self._held = self._thinned = self._batches[0].height
        if self._held > MAX_SAMPLES:
            raise InputError(
                f"{self.source} has over {MAX_SAMPLES:,} samples, which is the limit. "
                "Keep part of it with --begin and --end, --area or --every-s."
            )

    def trace(self) -> Trace:
        table = self._on_one_clock(self._table())
        if self.name:
            table, clash = across_files(table)
            if clash:
                self.notes.append("The files give movers one id, so ids begin with files' names.")
        table, unit = self._in_metres(table)
        on_foot = pl.col("kind") == int(Kind.PERSON)
        driving, walking = table.filter(~on_foot), table.filter(on_foot)
        del table
        if driving.height and walking.height:
            self._refuse_two_maps(driving, walking)
            spot = [pl.col("time_s"), pl.col("x").round(4), pl.col("y").round(4)]
            walking = walking.join(driving, on=spot, how="anti")  # passengers
        # SUMO lets a person and a vehicle have one id.
        advice = f"One may be a person. {SAY_WHO}" if self.unsure[Kind.VEHICLE] else None
        vehicles, pedestrians = (
            sorted_tracks(self.source, rows, self.omissions, advice) for rows in (driving, walking)
        )
        del driving, walking
        name, leading = ("vehicles", vehicles) if vehicles.ids else ("pedestrians", pedestrians)
        if not (self.states_time_unit and (self.options.unit or unit not in (None, "degrees"))):
            check_scale(self.source, name, leading, unit)
        if self.unsure[Kind.VEHICLE] and vehicles.ids:
            refuse_persons(self.source, vehicles, self.unsure[Kind.VEHICLE])
        if self.unsure[Kind.PERSON]:
            refuse_containers(self.source, pedestrians, self.unsure[Kind.PERSON])
        start_s, end_s = map(float, self._steps_s)
        period_s = self.options.period_s or usual_period_s(leading) or end_s - start_s
        if not self.options.period_s:
            vehicles, pedestrians = (with_own_periods(t, period_s) for t in (vehicles, pedestrians))
        notes, omissions = tuple(dict.fromkeys(self.notes)), tuple(self.omissions.notes())
        return Trace(
            vehicles, pedestrians, start_s, end_s, period_s, self.projection, notes, omissions
        )

    def _table(self) -> pl.DataFrame:
        chosen = self.options.given(*SELECTING)
        if self._faults > FAULTY_SHARE * self._rows:
            raise InputError(
                f"{self._first_fault} Faults in {self._faults:,} of {self._rows:,} rows are too "
                "many to leave out."
            )
        if not self._batches and chosen and np.isfinite(self._seen_s).all():
            raise InputError(
                f"{self.source} has nobody within {' and '.join(chosen)}. It runs from "
                f"{self._seen_s[0]:.15g} s to {self._seen_s[1]:.15g} s. A dated trace needs a date "
                "with each time, and an area is in its own x and y."
            )
        if not self._batches:
            empty = f"{self.source} is an empty trace: it has no vehicle or pedestrian."
            raise InputError(self._first_fault or empty)
        table, self._batches = pl.concat(self._batches), []
        return self.selection.thinned(table)

    def _on_one_clock(self, table: pl.DataFrame) -> pl.DataFrame:
        time_s, (first_s, last_s) = table["time_s"].to_numpy(), self._seen_s
        all_day = 0 <= first_s < HOUR_S and DAY_S - HOUR_S < last_s <= DAY_S
        if all_day and self.selection.is_open_ended and not self.counts_days:
            raise InputError(f"{self.source} may pass midnight, so give --begin with --end.")
        if self.counts_days and self.selection.passes_midnight:
            raise InputError(
                f"{self.source} counts on past midnight, so --end must follow --begin."
            )
        owner = table["id"].to_physical().to_numpy()
        followed_s = time_s if self.counts_days else past_midnight(self.source, time_s, owner)
        if followed_s is not time_s and followed_s.max() > time_s.max():
            table = table.with_columns(time_s=followed_s)
            self._steps_s[:] = followed_s.min(), followed_s.max()
        start_s, end_s = self._steps_s
        if end_s - start_s > MAX_SPAN_S:  # as when a receiver starts in 1970
            stray = abs(time_s - np.median(time_s)) > MAX_SPAN_S
            if stray.mean() > FAULTY_SHARE or np.ptp(time_s[~stray]) > MAX_SPAN_S:
                raise InputError(
                    f"{self.source} runs from {start_s:.15g} s to {end_s:.15g} s, and the limit is "
                    f"{MAX_SPAN_S:,.0f} s. Look for a stray time, pass --time-unit, or keep part "
                    "of it with --begin and --end."
                )
            self.omissions.add(stray.sum(), "row", "dated months from the rest")
            table = table.filter(~stray)
            self._steps_s[:] = time_s[~stray].min(), time_s[~stray].max()
        if self._steps_s[0] == self._steps_s[1]:
            raise InputError(f"{self.source} holds one instant only. A trace needs two or more.")
        return table

    def _in_metres(self, table: pl.DataFrame) -> tuple[pl.DataFrame, Unit | None]:
        if len({unit or "m" for unit in self._units}) > 1:
            units = " and ".join(f"{path} in {unit or 'm'}" for unit, path in self._units.items())
            raise InputError(f"The positions of one trace must share a unit, and here are {units}.")
        unit = next(iter(self._units))
        if unit == "degrees":
            # A projection fails a quarter of the way round the Earth.
            east = (pl.col("x") - pl.col("x").quantile(0.5) + 180) % 360 - 180
            near = table.filter(east.abs() < 60)
            if near.height > (1 - FAULTY_SHARE) * table.height:
                self.omissions.add(table.height - near.height, "row", "on another continent")
                table = near
            x, y = table["x"].to_numpy(), table["y"].to_numpy()
            self.projection = self.projection or geography.local_projection(x, y)
            x, y = geography.project(self.source, self.projection, x, y)
            return table.with_columns(x=x, y=y), unit
        if unit not in (None, "m"):
            table = table.with_columns(pl.col("x", "y") * METRES_PER[unit])
        return table, unit

    def _refuse_two_maps(self, vehicles: pl.DataFrame, persons: pl.DataFrame) -> None:
        apart = vehicles.select("x", "y").median() - persons.select("x", "y").median()
        if (apart_km := np.hypot(*apart.row(0)) / 1000) > 200:
            raise InputError(
                f"{self.source}: its persons are {apart_km:,.0f} km from its vehicles. SUMO's "
                "--fcd-output.utm moves only the vehicles. Pass --net with its network."
            )


def _misplaced(x: float, y: float, unit: Unit | None) -> str:
    if not np.isfinite(x + y) or not (x or y):
        return f"x {x:g}, y {y:g} is no position."
    if unit == "degrees":
        return geography.off_earth(x, y)
    return f"x {x:g} and y {y:g} must lie within {geography.MAX_COORDINATE_M:g} m of the origin."
