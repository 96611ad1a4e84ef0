"""Positions as the readers find them, in any order and any files, and their assembly as a trace."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats, Ints
from offramp.formats.omissions import FAULTY_SHARE, Omissions
from offramp.formats.options import METRES_PER, SELECTING, TraceOptions, Unit
from offramp.formats.places import geography
from offramp.formats.trace import Trace
from offramp.formats.traces.file_ids import across_files, within_file
from offramp.formats.traces.persons import SAY_WHO, Kind, refuse_containers, refuse_persons
from offramp.formats.traces.timeline import Timeline
from offramp.formats.traces.tracks import (
    check_scale,
    sorted_tracks,
    usual_period_s,
    with_own_periods,
)
from offramp.messages.errors import InputError

MAX_SAMPLES = 500_000_000
_THIN_EVERY = 2**18
#: Says what is wrong in a row, where the reader knows.
Explain = Callable[[int], str | None]


class Samples:
    """Collects the samples that the user keeps, at 29 bytes each."""

    def __init__(self, source: Path, options: TraceOptions) -> None:
        self.source, self.options = source, options
        self.projection = geography.network_projection(options.net) if options.net else None
        self.timeline, self.omissions = Timeline(source, options), Omissions(source.absolute().name)
        self.notes: list[str] = []
        self.states_time_unit = bool(options.time_unit or options.frame_rate_hz)
        #: The types of ids that were taken for each kind with no column to say so.
        self.unsure: dict[Kind, dict[str, str]] = {Kind.VEHICLE: {}, Kind.PERSON: {}}
        self.usual_kind = Kind.PERSON if options.movers == "pedestrians" else Kind.VEHICLE
        self._units: dict[Unit | None, Path] = {}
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
        self.stated_unit, self.states_time_unit, self.timeline.counts_days = unit, True, True

    def add(
        self,
        ids: pl.Series,
        kinds: Ints | Kind,
        time_s: Floats,
        x: Floats,
        y: Floats,
        explain: Explain = lambda row: None,
    ) -> None:
        """Keep the rows that are sound, and within the span and area that the user asked for."""
        unit, kinds = self.options.unit or self.stated_unit, np.broadcast_to(kinds, len(ids))
        sound = self._sound(ids, kinds != Kind.IGNORED, time_s, x, y, explain)
        if unit in (None, "m"):
            x, y = geography.onto_network(self.projection, x, y)
        kept = sound & self.timeline.add(time_s)
        if self.options.area:
            area = np.reshape(self.options.area, (2, 2)).T
            sides = geography.onto_network(self.projection, *area)
            for axis, ends in zip((x, y), sides, strict=True):
                kept &= (axis >= ends.min()) & (axis <= ends.max())
        ids = within_file(self.name, ids.filter(kept)) if self.name else ids.filter(kept)
        columns = {"id": ids.cast(self._id_type), "kind": kinds[kept].astype(np.uint8)}
        self._hold(pl.DataFrame(columns | {"time_s": time_s[kept], "x": x[kept], "y": y[kept]}))

    def _sound(
        self, ids: pl.Series, wanted: Bools, time_s: Floats, x: Floats, y: Floats, explain: Explain
    ) -> Bools:
        """Which of the wanted rows have a fix. The others are counted."""
        unit = self.options.unit or self.stated_unit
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
        return wanted & ~unfixed & ~faulty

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
        if self.options.every_s and self._held > 1.5 * self._thinned + _THIN_EVERY:
            self._batches = [self._thin()]
            self._held = self._thinned = self._batches[0].height
        if self._held > MAX_SAMPLES:
            raise InputError(
                f"{self.source} has over {MAX_SAMPLES:,} samples, which is the limit. "
                "Keep part of it with --begin and --end, --area or --every-s."
            )

    def _thin(self) -> pl.DataFrame:
        """Each mover's first sample in each period."""
        table, time_s = pl.concat(self._batches), pl.col("time_s")
        if not self.options.every_s:
            return table
        slot = ((time_s + 1e-6) / self.options.every_s).floor()  # rounding must not move a sample
        return table.filter(time_s == time_s.min().over("id", "kind", slot))

    def trace(self) -> Trace:
        table = self.timeline.on_one_clock(self._table(), self.omissions)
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
        start_s, end_s = self.timeline.kept_s
        period_s = self.options.period_s or usual_period_s(leading) or end_s - start_s
        if not self.options.period_s:
            vehicles, pedestrians = (with_own_periods(t, period_s) for t in (vehicles, pedestrians))
        notes, omissions = tuple(dict.fromkeys(self.notes)), tuple(self.omissions.notes())
        return Trace(
            vehicles, pedestrians, start_s, end_s, period_s, self.projection, notes, omissions
        )

    def _table(self) -> pl.DataFrame:
        chosen, seen_s = self.options.given(*SELECTING), self.timeline.seen_s
        if self._faults > FAULTY_SHARE * self._rows:
            raise InputError(
                f"{self._first_fault} Faults in {self._faults:,} of {self._rows:,} rows are too "
                "many to leave out."
            )
        if not self._batches and chosen and np.isfinite(seen_s).all():
            raise InputError(
                f"{self.source} has nobody within {' and '.join(chosen)}. It runs from "
                f"{seen_s[0]:.15g} s to {seen_s[1]:.15g} s. A dated trace needs a date "
                "with each time, and an area is in its own x and y."
            )
        if not self._batches:
            empty = f"{self.source} is an empty trace: it has no vehicle or pedestrian."
            raise InputError(self._first_fault or empty)
        table, self._batches = self._thin(), []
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
