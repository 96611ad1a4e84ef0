"""A scenario's helpers for one seed, and the radio between two vehicles."""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Index, Ints, Record, Records, record_type, records
from offramp.arrays.kernels import inline
from offramp.arrays.streams import Stream, generator
from offramp.mobility.motion import LEG, MOVER, Motion
from offramp.mobility.static import standing_at
from offramp.mobility.traffic import Traffic
from offramp.models.topology import KB_PER_MBIT
from offramp.radio import draws, propagation, rates
from offramp.radio.building import fill_model, fill_way
from offramp.radio.contention import goodput_mbps
from offramp.radio.gains import path_loss_db
from offramp.radio.state import WAY
from offramp.scenario.infrastructure import Radio
from offramp.scenario.schema import Scenario

#: A zone is a square whose side is this many ranges, or more if there would be too many.
RANGES_PER_ZONE, MAX_ZONES = 2, 100_000
#: Airtime is tabled by path loss, from 0 in steps of this size.
STEP_DB, STEPS = 0.25, 800
ZONES = record_type(x_m=float, y_m=float, side_m=float, columns=int, rows=int, range_m=float)


class Sidelink(NamedTuple):
    helpers: Ints  # their numbers. Parked ones come after all the driving vehicles.
    zones: Records  # one row
    s_per_kb: Floats  # by path loss, or just one
    way: Records  # one row. This and the rest are for a channel.
    profile: Records
    field: Floats


class _Keys(NamedTuple):
    sight_key: int
    shadowing_key: int
    blockage_key: int


NO_SIDELINK = Sidelink(
    np.zeros(0, int),
    records(1, ZONES),
    np.zeros(1),
    records(1, WAY),
    records(0, propagation.PROFILE),
    np.zeros(0, np.float32),
)


@inline
def zone_of(zones: Record, x_m: float, y_m: float) -> int:
    column = min(max(int((x_m - zones.x_m) / zones.side_m), 0), zones.columns - 1)
    return column + zones.columns * min(
        max(int((y_m - zones.y_m) / zones.side_m), 0), zones.rows - 1
    )


@inline
def airtime_s_per_kb(
    link: Sidelink, one: int, other: int, dx_m: float, dy_m: float, power: float
) -> float:
    """Between two vehicles so far apart, at a multiple of the nominal power. It may be infinite."""
    if not len(link.profile):
        return link.s_per_kb[0]
    key = draws.mixed(draws.mixed(link.way[0].key, min(one, other)), max(one, other))
    keys = _Keys(key, draws.mixed(key, 1), draws.mixed(key, 2))
    distance_m = math.sqrt(dx_m * dx_m + dy_m * dy_m)
    loss_db = path_loss_db(
        link.field, link.profile, link.way[0], keys, dx_m, dy_m, distance_m, False
    )
    row = int((loss_db - 10 * math.log10(power)) / STEP_DB + 0.5)
    return link.s_per_kb[Index(min(max(row, 0), STEPS - 1))]


def build_sidelink(scenario: Scenario, traffic: Traffic, seed: int) -> tuple[Sidelink, Motion]:
    """With the movement of the fleet and the parked vehicles together."""
    if "v2v" not in scenario.options:
        return NO_SIDELINK, traffic.vehicles
    keys, fleet = scenario.helpers, len(traffic.vehicles.movers)
    wrap_m = float(traffic.coverage.grid[0].wrap_m)
    choosing, parking, rng = (generator(seed, Stream.HELPERS, use) for use in range(3))
    motion = _with_parked(traffic.vehicles, keys.parked, keys.parked_at_m, wrap_m, parking)
    helping = np.append(100 * choosing.random(fleet) < keys.share_pct, [True] * keys.parked_count)
    zones = _lay_zones(traffic.vehicles.legs, wrap_m, keys.range_m)
    sidelink = NO_SIDELINK._replace(helpers=np.flatnonzero(helping), zones=zones)

    link = scenario.links.sidelink
    framed = scenario.links.wlan.access == "802.11p" and not scenario.links.v2v
    framed |= bool(link.channel and link.channel.rate == "802.11p")
    carried = np.vectorize(goodput_mbps if framed else float, otypes=[float])
    if not (channel := link.channel):
        return sidelink._replace(
            s_per_kb=1 / (KB_PER_MBIT * carried([link.bandwidth_mbps]))
        ), motion

    way = records(1, WAY, uplink=True, key=rng.integers(2**32))
    radio = Radio(
        bandwidth_mbps=link.bandwidth_mbps, channel=channel, access="802.11p" if framed else None
    )
    ladder = fill_way(way[0], radio, None)
    profile = fill_model(way, channel, channel.vehicle_height_m, buildings=False)
    snr = 10 ** (-STEP_DB * np.arange(STEPS) / 10) / way[0].noise
    mbps = carried([min(rates.rate_mbps(way[0], ladder, x), link.bandwidth_mbps) for x in snr])
    # A transfer spans many fades, so it goes at their mean rate.
    fades_db = 10 * np.log10(draws.fades(channel.fading, channel.rician_k_db)[32::64])
    faded = (np.arange(STEPS)[:, None] - np.rint(fades_db / STEP_DB).astype(int)).clip(0, STEPS - 1)
    with np.errstate(divide="ignore"):
        s_per_kb = 1 / (KB_PER_MBIT * mbps[faded].mean(axis=1))
    field = draws.normal_field(rng)
    return sidelink._replace(s_per_kb=s_per_kb, way=way, profile=profile, field=field), motion


def _with_parked(
    fleet: Motion, count: int, listed_m: list[list[float]], wrap_m: float, rng: np.random.Generator
) -> Motion:
    if not (count or listed_m):
        return fleet
    if wrap_m:
        drawn_m = np.column_stack([rng.uniform(0, wrap_m, count), np.zeros(count)])
    else:
        seen = fleet.legs[rng.choice(np.flatnonzero(fleet.legs.present), count)]
        drawn_m = np.column_stack([seen.x_m, seen.y_m])
    x_m, y_m = np.concatenate([drawn_m, np.reshape(listed_m, (-1, 2))]).T
    legs, movers, _ = standing_at(x_m % wrap_m if wrap_m else x_m, y_m, len(fleet.legs))
    return fleet._replace(
        legs=np.concatenate([fleet.legs, legs], dtype=LEG).view(np.recarray),
        movers=np.concatenate([fleet.movers, movers], dtype=MOVER).view(np.recarray),
    )


def _lay_zones(legs: Records, wrap_m: float, range_m: float) -> Records:
    west_m, south_m = 0.0 if wrap_m else legs.x_m.min(), legs.y_m.min()
    width_m, height_m = wrap_m or legs.x_m.max() - west_m, legs.y_m.max() - south_m
    side_m = max(RANGES_PER_ZONE * range_m, math.sqrt(width_m * height_m / MAX_ZONES))
    side_m = max(side_m, width_m / MAX_ZONES, height_m / MAX_ZONES)
    columns, rows = (max(math.ceil(length_m / side_m), 1) for length_m in (width_m, height_m))
    return records(
        1,
        ZONES,
        x_m=west_m,
        y_m=south_m,
        side_m=side_m,
        columns=columns,
        rows=rows,
        range_m=range_m,
    )
