"""The columns of a table that hold a position."""

import re
from collections import defaultdict
from typing import NamedTuple, cast

import polars as pl

from offramp.arrays import Floats
from offramp.formats.options import METRES_PER, PositionOptions, SiteOptions, Unit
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
_NO_CAR = {"vel", "velocity", "speed", "acc", "accel", "acceleration", "std", "error", "size"}
_NO_CAR |= {"min", "max", "start", "end", "origin", "destination", "pickup", "dropoff"}
_NO_CAR |= {"rsu", "site"}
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
    header: Header, options: PositionOptions, prefix: str = "", *, prefer_degrees: bool = False
) -> Positions | None:
    """Of lengths and degrees, a table may hold both. A stated unit picks between them."""
    if bool(options.x_column) != bool(options.y_column):
        raise InputError("Give --x-column and --y-column together.")
    x, y = (header.find(units=METRES_PER, choice=c) for c in (options.x_column, options.y_column))
    if x and y and column_key(x).startswith("lat") and column_key(y).startswith(("lon", "lng")):
        x, y = y, x
    among = Header(header.table[list({x, y})] if x and y else header.table, header.path)
    found = _by_name(among, prefix) or _points(among, options)
    if x and y and x != y:
        found = [Positions(x, y, found[0].unit) if found else _lengths(header, x, y)]
    if x and not found:
        raise InputError(f"--x-column and --y-column both name '{x}'. Give two columns.")
    if not found:
        return None
    degrees = options.unit == "degrees" if options.unit else prefer_degrees
    positions = found[-1 if degrees else 0]
    if options.latitude_first is not None and positions.x != positions.y:
        raise InputError(
            f"{header.path} has no column of points for --latitude-first or --longitude-first."
        )
    header.found |= dict.fromkeys(positions[:2])
    return positions


def no_positions(header: Header, options: PositionOptions) -> InputError:
    return InputError(
        f"{header.path} has neither x and y nor longitude and latitude. {header.listed()} Put "
        f"those names in its header, or pass --x-column and --y-column{_to_command(options)}."
    )


def _to_command(options: PositionOptions) -> str:
    """Beside a trace, a table of sites has no column options of its own."""
    return " to `import sites`" * isinstance(options, SiteOptions)


def positions_by_car(header: Header, unit: Unit | None) -> dict[str, Positions]:
    """For a table with a set of columns for each car, such as E1, N1, E2, N2."""
    cars: dict[str, dict[str, str]] = defaultdict(dict)
    for name in header.table.columns:
        words = column_words(name)
        suffix = words.pop() if len(words) > 1 and words[-1] in METRES_PER else ""
        # A car's number may be joined to the axis, as in E1. Its name is a word at either end.
        parts = [(words[0], "".join(words[1:])), (words[-1], "".join(words[:-1]))] if words else []
        if numbered := re.fullmatch(r"([a-z]*\d+)([a-z]+)|([a-z]+)(\d+)", "".join(words)):
            parts = [(numbered[1] or numbered[4], numbered[2] or numbered[3])]
        for car, stem in parts:
            if stem and car not in _NO_CAR:
                cars[car][name] = f"{_SPELT_OUT.get(stem, stem)} {suffix}"
    found = {}
    for car, stems in cars.items():
        names = {stem: name for name, stem in stems.items()}
        own = Header(header.table.select(**names), header.path)
        if positions := find_positions(own, PositionOptions(unit=unit)):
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


def _points(header: Header, options: PositionOptions) -> list[Positions]:
    texts = header.table.select(pl.col(pl.String))
    found = [cells for cells in texts if cells.head(100).str.contains(_POINT).any()]
    if len(found) > 1:
        raise InputError(
            f"{header.path} has points in '{found[0].name}' and in '{found[1].name}'. "
            "Pass one of them as both --x-column and --y-column."
        )
    if not found:
        return []
    cells, swapped = found[0].filter(found[0].str.contains(_POINT)), options.latitude_first
    x, y = (as_numbers(cells.str.extract(_POINT, group), header.path) for group in (1, 2))
    unit = options.unit or ("degrees" if swapped is not None or resemble_degrees(x, y) else None)
    if unit == "degrees" and swapped is None and (swapped := _latitude_first(cells, x, y)) is None:
        raise InputError(
            f"{header.path}, column '{cells.name}': either number of {cells[0][:60]} may be the "
            f"longitude. Pass --longitude-first or --latitude-first{_to_command(options)}, or name "
            "the column lon_lat or lat_lon. For metres, pass --unit m."
        )
    return [Positions(cells.name, cells.name, unit, bool(swapped))]


def _latitude_first(points: pl.Series, x: Floats, y: Floats) -> bool | None:
    """Well-known text puts the longitude first, but many GPS logs do not. None if nothing tells."""
    x_beyond, y_beyond = (bool((abs(axis) > 90).mean() > 0.1) for axis in (x, y))
    if x_beyond != y_beyond:
        return y_beyond
    if axes := re.search("(lat|lon|lng).*(lat|lon|lng)", key := column_key(points.name)):
        return axes[1] == "lat"
    return False if re.search("geom|geog|wkt|shape", key) or "SRID" in points[0] else None
