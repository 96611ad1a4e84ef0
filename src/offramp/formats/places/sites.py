"""Tables of roadside units."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.omissions import Omissions
from offramp.formats.options import METRES_PER, Unit, check_choice
from offramp.formats.places.geography import (
    MAX_COORDINATE_M,
    check_degrees,
    local_projection,
    onto_network,
    project,
    resemble_degrees,
)
from offramp.formats.places.positions import find_positions, no_positions
from offramp.formats.tables.cells import cell_error, numbers
from offramp.formats.tables.columns import Header
from offramp.formats.tables.reader import read_table
from offramp.formats.trace import Projection
from offramp.messages.errors import InputError

MAX_SITES = 100_000
_IDS = ["id", "rsu_id", "site_id", "station_id", "bs_id", "cell_id", "node_id", "rsu", "site"]
_RANGES = ["range", "radius", "coverage", "coverage_radius"]
#: A site this far from the middle of them all, and this many times the usual, is a stray.
_STRAY_M, _STRAY_TIMES = 50_000, 20
_GIPS_PER = {"gips": 1.0, "mips": 0.001}


@dataclass(frozen=True, kw_only=True)
class SiteOptions:
    """What a site table does not say for itself. Columns go by name, or by number from 1."""

    id_column: str | None = None
    x_column: str | None = None
    y_column: str | None = None
    unit: Unit | None = None
    latitude_first: bool = False

    def __post_init__(self) -> None:
        check_choice("unit", self.unit, Unit)


@dataclass(frozen=True)
class SiteTable:
    rows: pl.DataFrame
    """id, x_m and y_m, and those the file has of longitude, latitude, range_m, servers, cores,
    core_gips and capacity_gips. A null takes the scenario's value."""
    projection: Projection | None
    """What turned degrees into metres, if the file is in degrees."""
    notes: list[str]


def read_sites(
    path: Path,
    options: SiteOptions,
    projection: Projection | None = None,
    *,
    prefer_degrees: bool = True,
    unit_option: str = "--unit",
) -> SiteTable:
    """Degrees become metres by `projection`, or around their own middle if there is none."""
    table = read_table(path, text=[*_IDS, "name", "column_1", options.id_column or "id"])
    if table.height > MAX_SITES:
        raise InputError(f"{path} has {table.height:,} sites. The limit is {MAX_SITES:,}.")
    degrees = options.unit == "degrees" or (options.unit is None and prefer_degrees)
    header, choices = Header(table, path), (options.x_column, options.y_column)
    named = find_positions(
        header, *choices, prefer_degrees=degrees, latitude_first=options.latitude_first
    )
    if not named:
        raise no_positions(header, " to `import sites`")
    unit = options.unit or named.unit
    reach = MAX_COORDINATE_M / METRES_PER.get(unit or "m", 1.0)
    x, y = (
        numbers(axis.to_frame(), axis.name, path, low=-reach, high=reach)
        for axis in named.cells(table)
    )
    columns: dict[str, Any] = {}
    if unit is None and resemble_degrees(x, y):
        raise InputError(
            f"{path}: x {x[0]:g}, y {y[0]:g} may be longitude and latitude, and the file does not "
            f"say. Name the columns lon and lat or x_m and y_m, or pass {unit_option} degrees or m."
        )
    if unit == "degrees":
        check_degrees(path, x, y)
        projection = projection or local_projection(x, y)
        columns["x_m"], columns["y_m"] = np.round(project(path, projection, x, y), 3)
        columns["longitude"], columns["latitude"] = x, y
    else:
        scale = METRES_PER[unit or "m"]
        columns["x_m"], columns["y_m"] = onto_network(projection, scale * x, scale * y)
        projection = None

    sites = pl.DataFrame(columns | _equipment(header, unit), nan_to_null=True)
    rows = _named(path, sites, table, _id_column(header, options))
    return SiteTable(rows, projection, _notes(header, rows))


def _equipment(header: Header, unit: Unit | None) -> dict[str, Floats | pl.Series]:
    """The optional columns that the table has, in our units."""
    table, path = header.table, header.path
    columns: dict[str, Floats | pl.Series] = {}

    def take(name: str, low: float, high: float, scale: float = 1.0) -> Floats:
        return scale * numbers(table, name, path, blank_ok=True, low=low / scale, high=high / scale)

    if name := header.find(*_RANGES, units=METRES_PER):
        # A bare range is in the unit of x.
        columns["range_m"] = take(
            name, 0.01, 1e7, METRES_PER.get(header.found[name] or unit or "m", 1.0)
        )
    for key, aliases, most in (
        ("servers", ["servers", "num_servers", "n_servers", "server_count", "hosts", "vms"], 1000),
        ("cores", ["cores", "num_cores", "n_cores", "cpu_cores"], 100_000),
    ):
        if name := header.find(*aliases):
            counts = take(name, 1, most)
            if len(split := np.flatnonzero(counts % 1 > 0)):
                cause = f"{counts[split[0]]:g} is not a whole number."
                raise cell_error(path, split[0] + 1, name, cause)
            columns[key] = pl.Series(counts, nan_to_null=True).cast(pl.Int64)
    for stem in "core", "capacity":
        for speed_unit, scale in _GIPS_PER.items():
            if name := header.find(f"{stem}_{speed_unit}"):
                columns[f"{stem}_gips"] = take(name, 1e-3, 1e7, scale)
    if columns.keys() >= {"core_gips", "capacity_gips"}:
        raise InputError(f"{path} gives both a core's speed and a site's capacity. Keep one.")
    return columns


def _id_column(header: Header, options: SiteOptions) -> str | None:
    name = header.peek("name")
    unique_name = [name] if name and header.table[name].is_unique().all() else []
    return header.find(*_IDS, *unique_name, choice=options.id_column)


def _named(
    path: Path, rows: pl.DataFrame, table: pl.DataFrame, id_column: str | None
) -> pl.DataFrame:
    """The rows with an id each and none repeated. A site with no id takes its row's number."""
    ids = table[id_column].cast(pl.String) if id_column else pl.lit(None, pl.String)
    rows = (
        rows.with_columns(id=ids)
        .with_row_index("row", 1)
        .unique(["id", *rows.columns], keep="first", maintain_order=True)
        .select(pl.col("id").fill_null(pl.format("rsu-{}", "row")), *rows.columns)
    )
    name, uses = Counter(rows["id"]).most_common(1)[0]
    if uses > 1:
        raise InputError(
            f"{path}: {uses} different sites are called '{name}'. Give each its own id."
        )
    return rows


def _notes(header: Header, rows: pl.DataFrame) -> list[str]:
    path, omissions = header.path, Omissions(header.path.name)
    omissions.add(header.table.height - rows.height, "row", "repeating a site")
    ours = ("x_m", "y_m", "longitude", "latitude")  # `import sites` writes both pairs
    omissions.add_columns([name for name in header.unused() if name not in ours])
    notes = omissions.notes()
    places = rows.select("x_m", "y_m").to_numpy()
    away_m = np.hypot(*(places - np.median(places, axis=0)).T)
    strays = np.flatnonzero(away_m > max(_STRAY_M, _STRAY_TIMES * float(np.median(away_m))))
    if len(strays):
        named = ", ".join(
            f"'{rows['id'][int(n)]}' ({away_m[n] / 1000:,.0f} km)" for n in strays[:5]
        )
        notes.append(
            f"{path.name}: {len(strays):,} of {rows.height:,} sites lie far from the rest: "
            f"{named}. Check their coordinates."
        )
    if name := header.peek("capacity"):
        notes.append(
            f"{path.name}: '{name}' has no unit. To use it, rename it capacity_gips or "
            "capacity_mips, for the speed of all a site's cores together."
        )
    return notes
