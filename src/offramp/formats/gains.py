"""Tables of channel gains."""

from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.options import SECONDS_PER
from offramp.formats.tables.cells import numbers, refuse_cells
from offramp.formats.tables.columns import Header
from offramp.formats.tables.reader import read_table
from offramp.messages.errors import InputError

MAX_GAINS = 50_000_000
_METRES_PER = {"m": 1.0, "km": 1e3}
#: What a gain may depend on, what else that may be called, and its units. Names have none.
AXES: dict[str, tuple[list[str], dict[str, float]]] = {
    "site": (["site", "site_id", "rsu", "unit", "cell"], {}),
    "vehicle": (["vehicle", "vehicle_id", "device", "device_id"], {}),
    "time_s": (["time", "t"], SECONDS_PER),
    "x_m": (["x"], _METRES_PER),
    "y_m": (["y"], _METRES_PER),
    "distance_m": (["distance"], _METRES_PER),
}


class Gains(NamedTuple):
    axes: dict[str, list[str] | Floats]  # those that the table has, with their values in order
    gains_db: Floats  # with a dimension for each


def read_gains(path: Path) -> Gains:
    """The table must have one row for each combination of its keys."""
    names = [alias for aliases, units in AXES.values() if not units for alias in aliases]
    header = Header(table := read_table(path, text=names), path)
    gains_db, axes, places = _gains_db(header), dict[str, list[str] | Floats](), []
    for axis, (aliases, units) in AXES.items():
        if not (column := header.find(*aliases, units=units)):
            continue
        if units:
            scale = units.get(header.found[column] or "", 1.0)
            keys = numbers(table, column, path, scale=scale, low=0 if "dist" in axis else -np.inf)
        else:
            refuse_cells(path, table[column], table[column].is_null())
            keys = table[column].to_numpy().astype(str)
        values, place = np.unique(keys, return_inverse=True)
        axes[axis] = values if units else values.tolist()
        places.append(place)
    if unused := header.unused():
        raise InputError(
            f"{path}: a gain cannot depend on the column '{unused[0]}'. Remove it, or name it one"
            f" of: {', '.join(AXES)}."
        )
    shape = tuple(map(len, axes.values()))
    if prod(shape) > MAX_GAINS:
        raise InputError(
            f"{path}: its keys make {prod(shape):,} combinations, and the limit is {MAX_GAINS:,}."
            " Put its positions and times on a grid."
        )
    cells = np.ravel_multi_index(places, shape) if axes else np.zeros(len(table), int)
    if len(faulty := np.flatnonzero((rows := np.bincount(cells, minlength=prod(shape))) != 1)):
        at = zip(axes.items(), np.unravel_index(faulty[0], shape or 1), strict=False)
        keys_text = ", ".join(f"{axis} {values[index]}" for (axis, values), index in at)
        raise InputError(
            f"{path} has {rows[faulty[0]]} rows for {keys_text or 'everyone'}. Give one row for"
            f" each combination of its columns among: {', '.join(AXES)}."
        )
    return Gains(axes, gains_db[np.argsort(cells)].reshape(shape))


def _gains_db(header: Header) -> Floats:
    table, path = header.table, header.path
    if column := header.find("gain_db", "channel_gain_db"):
        return numbers(table, column, path, low=-1000, high=100)
    if column := header.find("loss_db", "path_loss_db"):
        return -numbers(table, column, path, low=0, high=1000)
    if column := header.find("gain", "channel_gain"):
        ratios = numbers(table, column, path)
        cause = "{:g} is no ratio of powers. If the gains are in dB, name the column gain_db."
        refuse_cells(path, pl.Series(column, ratios), (ratios < 0) | (ratios > 10), cause.format)
        return 10 * np.log10(ratios.clip(1e-100))
    raise InputError(f"{path} has no column gain_db, loss_db or gain. {header.listed()}")
