"""The columns of a table that hold a position."""

import re
from collections import defaultdict
from typing import NamedTuple, cast

import polars as pl

from offramp.formats.options import METRES_PER, Unit
from offramp.formats.places.geography import resemble_degrees
from offramp.formats.tables.cells import as_numbers
from offramp.formats.tables.columns import Header, column_key, column_words
from offramp.messages.errors import InputError

_X = ["x", "pos_x", "x_pos", "position_x", "x_position", "x_coord", "x_est", "x_center"]
_X += ["location_x", "local_x", "global_x", "utm_x"]
_Y = [*(name.replace("x", "y") for name in _X), "northing", "north"]
_X += ["easting", "east"]
_LONGITUDE = ("longitude", "lon", "lng", "long", "gps_lon", "gps_longitude", "x_lon")
_LATITUDE = ("latitude", "lat", "gps_lat", "gps_latitude", "y_lat")
_POINT = r"(?i)^(?:SRID=\d+;)?POINT ?Z?M? ?\( *([^\s,()]+)[ ,]+([^\s,()]+)[^()]*\)$"
#: Words that mark other pairs of x and y than a car's position.
_NO_CAR = {
    "vel",
    "velocity",
    "speed",
    "acc",
    "accel",
    "acceleration",
    "std",
    "error",
    "size",
    "min",
}
_NO_CAR |= {"max", "start", "end", "origin", "destination", "pickup", "dropoff", "rsu", "site"}
_SPELT_OUT = {"e": "east", "n": "north"}


class Positions(NamedTuple):
    """Two columns, or twice the one column that holds points as well-known text."""

    x: str
    y: str
    unit: Unit | None
    latitude_first: bool = False

    def cells(self, table: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        if self.x != self.y:
            return table[self.x], table[self.y]
        points = table[self.x]
        x, y = (points.str.extract(_POINT, group).fill_null(points) for group in (1, 2))
        return (y, x) if self.latitude_first else (x, y)

    def __str__(self) -> str:
        if self.x != self.y:
            return f"{self.x} and {self.y}"
        return f"{self.x} as POINT({'y x' if self.latitude_first else 'x y'})"


def find_positions(
    header: Header,
    x_choice: str | None = None,
    y_choice: str | None = None,
    *,
    prefix: str = "",
    prefer_degrees: bool = False,
    latitude_first: bool = False,
) -> Positions | None:
    """Of lengths and degrees, a table may hold both."""
    if bool(x_choice) != bool(y_choice):
        raise InputError("Give --x-column and --y-column together.")
    table = header.table
    if x_choice and y_choice:
        x, y = (str(header.find(units=METRES_PER, choice=name)) for name in (x_choice, y_choice))
        if column_key(x).startswith("lat") and column_key(y).startswith(("lon", "lng")):
            x, y = y, x
        table = table.select(*{x: None, y: None})
    among = Header(table, header.path)
    found = _by_name(among, prefix) or _points(among, latitude_first)
    if x_choice and x == y and not found:
        raise InputError(f"--x-column and --y-column both name '{x}'. Give two columns.")
    if x_choice and x != y:
        found = [Positions(x, y, found[0].unit) if found else _lengths(header, x, y)]
    if not found:
        return None
    positions = found[-1] if prefer_degrees else found[0]
    if latitude_first and positions.x != positions.y:
        raise InputError(f"--latitude-first is for a column of points, and {header.path} has none.")
    header.found |= dict.fromkeys(positions[:2])
    return positions


def no_positions(header: Header, command: str = "") -> InputError:
    return InputError(
        f"{header.path} has neither x and y nor longitude and latitude. {header.listed()} Put "
        f"those names in its header, or pass --x-column and --y-column{command}."
    )


def positions_by_car(header: Header, *, prefer_degrees: bool) -> dict[str, Positions]:
    """For a table with a set of columns for each car, such as E1, N1, E2, N2."""
    cars: dict[str, dict[str, str]] = defaultdict(dict)
    for name in header.table.columns:
        words = column_words(name)
        unit = words.pop() if len(words) > 1 and words[-1] in METRES_PER else ""
        # A car's number may be joined to the axis, as in E1. Its name is a word at either end.
        if numbered := re.fullmatch(r"([a-z]*\d+)([a-z]+)|([a-z]+)(\d+)", "".join(words)):
            parts = [(numbered[1] or numbered[4], numbered[2] or numbered[3])]
        else:
            parts = (
                [(words[0], "".join(words[1:])), (words[-1], "".join(words[:-1]))] if words else []
            )
        for car, stem in parts:
            if stem and car not in _NO_CAR:
                cars[car][name] = f"{_SPELT_OUT.get(stem, stem)} {unit}"
    found = {}
    for car, stems in cars.items():
        names = {stem: name for name, stem in stems.items()}
        own = Header(header.table.select(**names), header.path)
        if positions := find_positions(own, prefer_degrees=prefer_degrees):
            found[car] = Positions(names[positions.x], names[positions.y], positions.unit)
            header.found |= dict.fromkeys(found[car][:2])
    return found if len(found) > 1 else {}


def _by_name(header: Header, prefix: str) -> list[Positions]:
    found = []
    x, y = (header.find(*(prefix + a for a in axis), units=METRES_PER) for axis in (_X, _Y))
    if x and y:
        found.append(_lengths(header, x, y))
    axes = _LONGITUDE, _LATITUDE
    x, y = (header.find(*(prefix + a for a in axis), units=["degrees"]) for axis in axes)
    if x and y:
        found.append(Positions(x, y, "degrees"))
    return found


def _lengths(header: Header, x: str, y: str) -> Positions:
    if header.found[x] != header.found[y]:
        raise InputError(f"{header.path}: '{x}' and '{y}' must be in the same unit.")
    return Positions(x, y, cast(Unit | None, header.found[x]))


def _points(header: Header, latitude_first: bool) -> list[Positions]:
    found = []
    for cells in header.table.select(pl.col(pl.String)):
        if cells.head(100).str.contains(_POINT).any():
            points = Positions(cells.name, cells.name, None)
            written = cells.filter(cells.str.contains(_POINT)).to_frame()
            x, y = (as_numbers(axis, header.path) for axis in points.cells(written))
            degrees = latitude_first or resemble_degrees(x, y)
            swapped = latitude_first or bool(degrees and abs(y).min() > 90)
            found.append(
                points._replace(unit="degrees" if degrees else None, latitude_first=swapped)
            )
    if len(found) > 1:
        raise InputError(
            f"{header.path} has points in '{found[0].x}' and in '{found[1].x}'. "
            "Pass one of them as both --x-column and --y-column."
        )
    return found
