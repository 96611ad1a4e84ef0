"""3GPP's propagation models, each of which fills a profile: a table by distance along the ground.

`v2v-highway` and `v2v-urban` are from TR 37.885, 6.2. `umi`, `uma` and `rma` are from TR 38.901,
7.4. Frequencies are in GHz and heights in metres. Path loss takes the slant distance, while
breakpoints and the chance of a line of sight take the ground distance.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Records, record_type, records


class Sight(IntEnum):
    LOS = 0
    NLOSV = 1  # a vehicle is in the way
    NLOS = 2  # a building is


#: Row i of a profile is at (i / ROWS_PER_ROOT_M)² metres, so rows are closest where loss is steep.
ROWS_PER_ROOT_M, ROWS = 20, 4001
PROFILE = record_type(
    loss_db=(np.float32, len(Sight)),  # without the blocking vehicle's
    shadowing_db=(np.float32, len(Sight)),  # standard deviation
    blockage_db=np.float32,  # mean of the blocking vehicle's loss
    los_below=np.float32,  # a standard normal draw below this has a line of sight
)
#: The cars that block, and the rural model's buildings and streets.
BLOCKER_M, BUILDING_M, STREET_M = 1.6, 5.0, 20.0


class Correlation(NamedTuple):
    """The distances at which correlation falls to 1/e."""

    sight_m: float
    shadowing_m: tuple[float, float, float]  # by Sight


#: TR 37.885 gives none for its line of sight, so that is taken to be the blocked shadowing's.
CORRELATION = {
    "v2v-highway": Correlation(13, (10, 13, 13)),
    "v2v-urban": Correlation(13, (10, 13, 13)),
    "umi": Correlation(50, (10, 13, 13)),
    "uma": Correlation(50, (37, 50, 50)),
    "rma": Correlation(60, (37, 120, 120)),
}


class Geometry(NamedTuple):
    frequency_ghz: float
    site_m: float  # the antennas' heights
    vehicle_m: float

    def slant_m(self, ground_m: Floats) -> Floats:
        return np.maximum(np.hypot(ground_m, self.site_m - self.vehicle_m), 1.0)


def profile(model: str, geometry: Geometry) -> Records:
    from scipy.special import ndtri  # slow to import

    ground_m = (np.arange(ROWS) / ROWS_PER_ROOT_M) ** 2
    los_db, nlos_db = path_loss_db(model, geometry, ground_m)
    return records(
        ROWS,
        PROFILE,
        loss_db=np.column_stack([los_db, los_db, nlos_db]),
        shadowing_db=np.column_stack(
            np.broadcast_arrays(*_shadowing_db(model, geometry, ground_m))
        ),
        blockage_db=blockage_db(geometry, ground_m)[0],
        los_below=ndtri(los_probability(model, ground_m)),
    )


def path_loss_db(model: str, geometry: Geometry, ground_m: Floats) -> tuple[Floats, Floats]:
    """With a line of sight, and behind a building."""
    frequency_ghz, site_m, vehicle_m = geometry
    lg_d, lg_f = np.log10(geometry.slant_m(ground_m)), np.log10(frequency_ghz)
    if model.startswith("v2v"):
        highway = model == "v2v-highway"  # which has no formula of its own for buildings
        los = 32.4 + 20 * lg_d + 20 * lg_f if highway else 38.77 + 16.7 * lg_d + 18.2 * lg_f
        return los, 36.85 + 30 * lg_d + 18.9 * lg_f
    if model == "rma":
        return _rural_loss_db(geometry, ground_m)
    break_m = 4 * (site_m - 1) * (vehicle_m - 1) * frequency_ghz / 0.3
    lg_break = np.log10(break_m**2 + (site_m - vehicle_m) ** 2)
    if model == "umi":
        los = 32.4 + np.where(ground_m <= break_m, 21 * lg_d, 40 * lg_d - 9.5 * lg_break)
        nlos = 22.4 + 35.3 * lg_d + 21.3 * lg_f - 0.3 * (vehicle_m - 1.5)
    else:
        los = 28 + np.where(ground_m <= break_m, 22 * lg_d, 40 * lg_d - 9 * lg_break)
        nlos = 13.54 + 39.08 * lg_d + 20 * lg_f - 0.6 * (vehicle_m - 1.5)
    return los + 20 * lg_f, np.maximum(los + 20 * lg_f, nlos)


def _rural_loss_db(geometry: Geometry, ground_m: Floats) -> tuple[Floats, Floats]:
    (frequency_ghz, site_m, vehicle_m), lg = geometry, np.log10
    slant_m, break_m = geometry.slant_m(ground_m), _rural_break_m(geometry)

    def near_db(apart_m: Floats | float) -> Floats:
        clutter = BUILDING_M**1.72
        free_db = 20 * lg(40 * np.pi * apart_m * frequency_ghz / 3)
        return free_db + clutter * (0.03 * lg(apart_m) - 0.044) + 0.002 * apart_m * lg(BUILDING_M)

    far_db = near_db(break_m) + 40 * lg(slant_m / break_m)
    los = np.where(ground_m <= break_m, near_db(slant_m), far_db)
    nlos = (
        161.04
        - 7.1 * lg(STREET_M)
        + 7.5 * lg(BUILDING_M)
        - (24.37 - 3.7 * (BUILDING_M / site_m) ** 2) * lg(site_m)
        + (43.42 - 3.1 * lg(site_m)) * (lg(slant_m) - 3)
        + 20 * lg(frequency_ghz)
        - (3.2 * lg(11.75 * vehicle_m) ** 2 - 4.97)
    )
    return los, np.maximum(los, nlos)


def _rural_break_m(geometry: Geometry) -> float:
    return 2 * np.pi * geometry.site_m * geometry.vehicle_m * geometry.frequency_ghz / 0.3


def los_probability(model: str, ground_m: Floats) -> Floats:
    """Otherwise a vehicle is in the way under TR 37.885, and a building under TR 38.901."""
    if model == "v2v-highway":
        near = 2.1013e-6 * ground_m**2 - 0.002 * ground_m + 1.0193
        chance = np.where(ground_m <= 475, near, 0.54 - 0.001 * (ground_m - 475))
    elif model == "v2v-urban":
        chance = 1.05 * np.exp(-0.0114 * ground_m)
    elif model == "rma":
        chance = np.exp((10 - ground_m) / 1000)
    else:
        close = 18 / np.maximum(ground_m, 18)
        chance = close + (1 - close) * np.exp(-ground_m / {"umi": 36, "uma": 63}[model])
    return chance.clip(0, 1)


def blockage_db(geometry: Geometry, ground_m: Floats) -> tuple[Floats, float]:
    """The mean and deviation of the normal loss behind a vehicle, which is then clipped at 0."""
    lower_m, higher_m = sorted([geometry.site_m, geometry.vehicle_m])
    if lower_m > BLOCKER_M:
        return np.zeros_like(ground_m), 0.0
    mean_db, deviation_db = (9.0, 4.5) if higher_m < BLOCKER_M else (5.0, 4.0)
    return mean_db + np.maximum(15 * np.log10(geometry.slant_m(ground_m)) - 41, 0), deviation_db


def _shadowing_db(model: str, geometry: Geometry, ground_m: Floats) -> list[Floats | float]:
    """By Sight."""
    level = np.ones_like(ground_m)
    if model == "rma":
        return [np.where(ground_m <= _rural_break_m(geometry), 4.0, 6.0), 8, 8]
    los_db, nlos_db = {"umi": (4, 7.82), "uma": (4, 6)}.get(model, (3, 4))
    return [los_db * level, los_db, nlos_db]
