"""Users' tables of gains, laid out for `gains._tabled_db`."""

from pathlib import Path
from typing import Any

import numpy as np

from offramp.arrays import Floats, Records, records
from offramp.files.inputs import kept_until_changed
from offramp.messages.errors import InputError
from offramp.mobility.traffic import Traffic
from offramp.radio.state import AXIS
from offramp.scenario.channels import GainTable
from offramp.scenario.schema import Scenario

_AXES = ("site", "vehicle", "time_s", "x_m", "y_m", "distance_m")


def gain_tables(scenario: Scenario, traffic: Traffic) -> tuple[Records, Floats, Floats]:
    """The `axes`, `ticks` and `gains_db` of `Radios`."""
    axes, ticks, tables = records((2, len(_AXES)), AXIS, count=1), [np.zeros(0)], [np.zeros(0)] * 2
    for number, link in enumerate([scenario.links.wlan, scenario.links.cell]):
        if not (link and isinstance(link.channel, GainTable)):
            continue
        if not (file := link.channel.file).is_file():
            raise InputError(f"{scenario.name}: there is no table of gains {file}.")
        keys, gains_db = _read(file)
        sites = [
            site.id for site in (getattr(link, "sites", None) or [] if number else scenario.sites)
        ]
        if not sites and keys.keys() & {"site", "distance_m"}:
            raise InputError(f"{file} has gains by site or distance. Add links.cell.sites.")
        for dimension, (axis, values) in enumerate(keys.items()):
            if axis in ("site", "vehicle"):
                names = sites if axis == "site" else _ids(scenario, traffic)
                values = _rows_of(names, values, axis, file)
            elif axis == "distance_m":
                values = np.log(np.maximum(values, 1 + 1e-9 * np.arange(len(values))))
            elif axis != "time_s":  # each position holds from halfway to the one before
                values = (values + np.append(values[0], values[:-1])) / 2
            stride = np.prod(gains_db.shape[dimension + 1 :], dtype=int)
            axes[number, _AXES.index(axis)] = sum(map(len, ticks)), len(keys[axis]), stride
            ticks.append(values)
        tables[number] = gains_db.ravel()
    size = max(map(len, tables))
    return axes, np.concatenate(ticks), np.stack([np.resize(table, size) for table in tables])


@kept_until_changed
def _read(file: Path) -> Any:
    from offramp.formats.gains import read_gains  # tables are slow to import

    return read_gains(file)


def _ids(scenario: Scenario, traffic: Traffic) -> list[str]:
    fleet = range(scenario.vehicles or 0)
    return list(map(str, traffic.trace.vehicles.ids if traffic.trace else fleet))


def _rows_of(names: list[str], listed: list[str], axis: str, file: Path) -> Floats:
    rows = {name: row for row, name in enumerate(listed)}
    for name in names:
        if name not in rows:
            raise InputError(
                f"{file} has no gain for the {axis} '{name}', only for the likes of '{listed[0]}'."
                f" Give one for every {axis}, or drop that column."
            )
    return np.array([rows[name] for name in names], float)
