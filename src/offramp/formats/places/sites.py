"""Tables of roadside units."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.omissions import Omissions
from offramp.formats.options import METRES_PER, SiteOptions, Unit
from offramp.formats.places import geography
from offramp.formats.places.positions import find_positions, no_positions
from offramp.formats.tables.cells import numbers, refuse_cells
from offramp.formats.tables.columns import Header
from offramp.formats.tables.reader import read_table
from offramp.formats.trace import Projection
from offramp.messages.errors import InputError

MAX_SITES = 100_000
_IDS = ["id", "rsu_id", "site_id", "station_id", "bs_id", "cell_id", "node_id", "rsu", "site"]
_RANGES = ["range", "radius", "coverage", "coverage_radius"]
#: A site this far from the middle of them all, and this many times the usual, is a stray.
_STRAY_KM, _STRAY_TIMES = 50, 20
#: What else each count may be called, and its limit.
_COUNTS = {
    "servers": (["num_servers", "n_servers", "server_count", "hosts", "vms"], 1000),
    "cores": (["num_cores", "n_cores", "cpu_cores"], 100_000),
}
_GIPS_PER = {"gips": 1.0, "mips": 0.001}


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
    header = Header(table, path)
    if not (named := find_positions(header, options, prefer_degrees=prefer_degrees)):
        raise no_positions(header, options)
    unit = options.unit or named.unit
    scale, reach = METRES_PER.get(unit or "m", 1.0), geography.MAX_COORDINATE_M
    x, y = (
        numbers(axis.to_frame(), axis.name, path, low=-reach, high=reach, scale=scale)
        for axis in named.cells(table)
    )
    if unit is None and geography.resemble_degrees(x, y):
        raise InputError(
            f"{path}: x {x[0]:g}, y {y[0]:g} may be longitude and latitude, and the file does not "
            f"say. Name the columns lon and lat or x_m and y_m, or pass {unit_option} degrees or m."
        )
    if unit == "degrees":
        if len(off := np.flatnonzero(~geography.on_earth(x, y))):
            raise InputError(f"{path}: {geography.off_earth(x[off[0]], y[off[0]])}")
        projection = projection or geography.local_projection(x, y)
        x_m, y_m = np.round(geography.project(path, projection, x, y), 3)
        places = {"x_m": x_m, "y_m": y_m, "longitude": x, "latitude": y}
    else:
        x_m, y_m = geography.onto_network(projection, x, y)
        places, projection = {"x_m": x_m, "y_m": y_m}, None
    rows = pl.DataFrame(places | _equipment(header, unit), nan_to_null=True)
    rows = _named(header, rows.cast({key: pl.Int64 for key in _COUNTS if key in rows}), options)
    return SiteTable(rows, projection, _notes(header, rows))


def _equipment(header: Header, unit: Unit | None) -> dict[str, Floats]:
    """The optional columns that the table has, in our units."""
    table, path, columns = header.table, header.path, {}
    take = partial(numbers, table, path=path, blank_ok=True)
    if name := header.find(*_RANGES, units=METRES_PER):
        scale = METRES_PER.get(header.found[name] or unit or "m", 1.0)  # if bare, in that of x
        columns["range_m"] = take(name, low=0.01, high=1e7, scale=scale)
    for key, (aliases, most) in _COUNTS.items():
        if name := header.find(key, *aliases):
            columns[key] = take(name, low=1, high=most)
            refuse_cells(
                path, table[name], columns[key] % 1 > 0, "{} is not a whole number.".format
            )
    for stem, (speed_unit, scale) in product(("core", "capacity"), _GIPS_PER.items()):
        if name := header.find(f"{stem}_{speed_unit}"):
            columns[f"{stem}_gips"] = take(name, low=1e-3, high=1e7, scale=scale)
    if columns.keys() >= {"core_gips", "capacity_gips"}:
        raise InputError(f"{path} gives both a core's speed and a site's capacity. Keep one.")
    return columns


def _named(header: Header, rows: pl.DataFrame, options: SiteOptions) -> pl.DataFrame:
    """The rows with an id each and none repeated. A site with no id takes its row's number."""
    name = header.peek("name")
    unique_name = [name] if name and header.table[name].is_unique().all() else []
    column = header.find(*_IDS, *unique_name, choice=options.id_column)
    rows = (
        rows.with_columns(id=pl.lit(header.table[column] if column else None).cast(pl.String))
        .with_row_index("row", 1)
        .unique(["id", *rows.columns], keep="first", maintain_order=True)
        .select(pl.col("id").fill_null(pl.format("rsu-{}", "row")), *rows.columns)
    )
    name, uses = rows["id"].value_counts(sort=True).row(0)
    if uses > 1:
        raise InputError(
            f"{header.path}: {uses} different sites are called '{name}'. Give each its own id."
        )
    return rows


def _notes(header: Header, rows: pl.DataFrame) -> list[str]:
    path, omissions = header.path, Omissions(header.path.name)
    omissions.add(header.table.height - rows.height, "row", "repeating a site")
    ours = ("x_m", "y_m", "longitude", "latitude")  # `import sites` writes both pairs
    unused = [name for name in header.unused() if name not in ours]
    omissions.add(len(unused), "column", "with no use here", ", ".join(unused))
    notes = omissions.notes()
    places = rows.select("x_m", "y_m").to_numpy()
    away_km = np.hypot(*(places - np.median(places, axis=0)).T) / 1000
    strays = np.flatnonzero(away_km > max(_STRAY_KM, _STRAY_TIMES * float(np.median(away_km))))
    if named := ", ".join(f"'{rows['id'][int(n)]}' ({away_km[n]:,.0f} km)" for n in strays[:5]):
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
