"""What a user can tell the readers where a file does not say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from offramp.messages.errors import InputError, suggest

Unit: TypeAlias = Literal["m", "cm", "mm", "km", "ft", "degrees"]
TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns", "min", "h", "days"]
Movers: TypeAlias = Literal["vehicles", "pedestrians"]

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
SECONDS_PER = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "days": 86400}
KB_PER = {"kb": 1.0, "mb": 1e3, "bytes": 1e-3, "bits": 1 / 8e3, "kbit": 1 / 8, "mbit": 125.0}
KB_PER |= {"kib": 1.024, "mib": 1048.576}
#: The fields of `TraceOptions` that keep part of a trace, and those that only a table needs.
SELECTING = ("begin", "end", "area", "every_s")
FOR_TABLES = ["id_column", "time_column", "x_column", "y_column", "time_unit", "frame_rate_hz"]
FOR_TABLES += ["latitude_first", "pedestrian_types", "container_types"]
DELAY_UNITS = ("s", "ms", "us", "ns")


@dataclass(frozen=True, kw_only=True)
class PositionOptions:
    """Each field is also a command-line option. Columns go by name, or by number from 1."""

    id_column: str | None = None
    x_column: str | None = None
    y_column: str | None = None
    unit: Unit | None = None
    """Of x and y. With degrees, x is the longitude."""
    latitude_first: bool | None = None
    """For a column of points: POINT(latitude longitude), or if False, the reverse."""

    def __post_init__(self) -> None:
        _check_choice("unit", self.unit, Unit)


class SiteOptions(PositionOptions):
    """What a table of sites does not say for itself."""


@dataclass(frozen=True, kw_only=True)
class TraceOptions(PositionOptions):
    """What a trace does not say for itself, and the part of it to keep."""

    time_column: str | None = None
    time_unit: TimeUnit | None = None
    time_format: str | None = None
    """For dates that are not ISO 8601, in the codes of `datetime.strptime`."""
    frame_rate_hz: float | None = None
    """For a table that counts frames in place of time."""
    period_s: float | None = None
    """The usual time between every mover's samples, in place of each one's own."""
    movers: Movers | None = None
    """What the rows are, where the file does not label them. Left out, vehicles."""
    net: Path | None = None
    """The SUMO network whose projection joins degrees to metres."""
    pedestrian_types: Sequence[str] = ()
    """Patterns for the types of a table's persons, or for their ids if it has no types."""
    container_types: Sequence[str] = ()
    begin: float | str | None = None
    """Keep the samples from this time on: seconds on the trace's clock, or a written time."""
    end: float | str | None = None
    area: tuple[float, float, float, float] | None = None
    """Keep the samples within x0, y0, x1, y1, in the file's own coordinates."""
    every_s: float | None = None
    """Keep one sample of each mover in each such time."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("time unit", self.time_unit, TimeUnit)
        _check_choice("kind of mover", self.movers, Movers)
        if self.frame_rate_hz is not None and not 1e-4 <= self.frame_rate_hz <= 1e5:
            raise InputError(
                f"The frame rate is {self.frame_rate_hz:g}. Give one from 0.0001 to 100,000."
            )
        for period_s in self.period_s, self.every_s:
            if period_s is not None and not 1e-6 <= period_s <= 1e5:
                raise InputError(f"The period is {period_s:g}. Give one from 1e-6 to 100,000 s.")
        if self.area and not (len(self.area) == 4 and all(map(math.isfinite, self.area))):
            raise InputError(f"The area is {self.area}. Give four numbers: X0,Y0,X1,Y1.")
        _as_tuples(self, "pedestrian_types", "container_types")
        if self.frame_rate_hz and self.time_unit:
            raise InputError("Give --frame-rate-hz or --time-unit, not both.")

    def given(self, *fields: str) -> list[str]:
        """Those of these fields that are set, as command-line options."""
        names = (name for name in fields if getattr(self, name) not in (None, ()))
        return [f"--{name.replace('_', '-')}" for name in names]

    def refuse(self, path: Path, form: str, *fields: str) -> None:
        if given := self.given(*fields):
            raise InputError(f"{path} is {form}, to which {given[0]} does not apply. Leave it out.")


@dataclass(frozen=True)
class LogOptions:
    """What a log's own column names do not say."""

    features: Sequence[str] | None = None
    route: str | None = None
    result: str | None = None
    delay: str | None = None
    delay_unit: str | None = None
    """`s`, `ms`, `us` or `ns`: of the delay, or of the two time stamps that give it."""
    time: str | None = None
    group: str | None = None
    """Rows with the same value here belong to one run."""
    deadline_s: float | None = None
    """One deadline for every row, in place of any that the log gives."""
    sent: str | None = None
    """With `received`, two time stamps whose difference is the delay."""
    received: str | None = None
    lost_values: Sequence[str | float] = ()
    """What stands in place of the delay of a task that never finished."""
    success_values: Sequence[str | float] = ()
    """The results that mean success. All others are failures."""
    time_format: str | None = None

    def __post_init__(self) -> None:
        if self.deadline_s is not None and not 0 < self.deadline_s < math.inf:
            raise InputError(f"The deadline is {self.deadline_s} s. Give a positive number.")
        if self.delay_unit not in (None, *DELAY_UNITS):
            units = ", ".join(DELAY_UNITS)
            raise InputError(f"The delay's unit is '{self.delay_unit}'. Choose from: {units}.")
        if bool(self.sent) != bool(self.received) or (self.sent and self.delay):
            raise InputError("Give --sent-column with --received-column, or else --delay-column.")
        _as_tuples(self, "lost_values", "success_values")


def _as_tuples(options: object, *fields: str) -> None:
    """One value may stand for a list of them."""
    for name in fields:
        values = getattr(options, name)
        one = isinstance(values, str | int | float)
        object.__setattr__(options, name, (values,) if one else tuple(values))


def _check_choice(what: str, value: str | None, choices: object) -> None:
    if value is not None and value not in get_args(choices):
        raise InputError(f"'{value}' is not a {what}. {suggest(value, get_args(choices))}")
