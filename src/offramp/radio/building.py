"""A scenario's radios for one seed."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from offramp.arrays import Floats, Index, Records, records
from offramp.arrays.addresses import number_function_at
from offramp.arrays.streams import Stream, generator
from offramp.files.inputs import reading, stamp
from offramp.messages.errors import InputError
from offramp.mobility.traffic import Traffic
from offramp.radio import contention, draws, horizons, propagation, rates
from offramp.radio.cells import map_cells
from offramp.radio.gains import RadioPath
from offramp.radio.propagation import Sight
from offramp.radio.state import FADING_S, SITE, STEADY_S, WAY, Radios, Source
from offramp.radio.tables import gain_tables
from offramp.scenario.channels import USUAL, Budget, GainFunction, GainTable, ThreeGpp
from offramp.scenario.functions import load_function
from offramp.scenario.infrastructure import Radio
from offramp.scenario.schema import Scenario

THERMAL_DBM_PER_MHZ, NOISE_FIGURE_DB = -114, 9
_EXAMPLE = RadioPath(0, 0.0, 100.0, 0.0, 0, 100.0, True, 0.5, 0)


def build_radios(scenario: Scenario, traffic: Traffic, seed: int) -> Radios | None:
    """None for a basic scenario."""
    wlan, cell = scenario.links.wlan, scenario.links.cell
    links: list[Radio] = [wlan, cell or Radio(bandwidth_mbps=1)]
    if scenario.basic:
        return None
    rng, units = generator(seed, Stream.CHANNEL), scenario.sites
    masts = tuple((site.x_m, site.y_m) for site in cell.sites) if cell else ()
    places = np.array([*((site.x_m, site.y_m) for site in units), *(masts or [(math.nan,) * 2])])
    sites = records(len(places), SITE, x_m=places[:, 0], y_m=places[:, 1])
    for key in ("sight_key", "shadowing_key", "blockage_key"):
        sites[key] = rng.integers(2**32, size=len(sites))
    cells = map_cells(masts, float(traffic.coverage.grid[0].wrap_m))
    starts = np.append(np.arange(len(units)), len(units) + cells.starts)
    sites.first_near, sites.end_near = starts[:-1], starts[1:]

    ways = records(4, WAY, link=[0, 0, 1, 1], uplink=[1, 0, 1, 0], key=rng.integers(2**32, size=4))
    ways.began_s, ways.pace, numbers = traffic.excerpt
    ways.first_site = len(units) * ways.link
    ladders = np.stack([fill_way(way, links[way.link], scenario.slot_s) for way in ways])
    profiles = records((2, propagation.ROWS), propagation.PROFILE)
    for number, height_m in enumerate([scenario.rsus.height_m, cell.height_m if cell else 0]):
        if isinstance(channel := links[number].channel, ThreeGpp):
            own = ways[2 * number : 2 * number + 2]
            profiles[number] = fill_model(own, channel, height_m, bool(scenario.buildings))
            _check_reach(scenario, ("wlan", "cell")[number], own, profiles[number], ladders)
    fading = [(one.budget or Budget()) for one in links]
    return Radios(
        ways,
        sites,
        np.append(np.arange(len(units)), cells.neighbours).astype(Index),
        cells.raster,
        cells.nearest,
        draws.normal_field(rng) if (ways.source == Source.PROFILE).any() else np.zeros(0, "f4"),
        profiles,
        _horizons_m(scenario, places),
        *gain_tables(scenario, traffic),
        np.stack([draws.fades(one.fading, one.rician_k_db) for one in fading]),
        ladders.view(np.recarray),
        contention.efficiency(wlan.bandwidth_mbps) if wlan.access == "802.11p" else np.zeros(0),
        numbers,
    )


def fill_way(way: Any, link: Radio, slot_s: float | None) -> Records:
    """Returns its ladder."""
    channel, way.framed = link.budget, link.access == "802.11p"
    way.bandwidth_mbps, way.handover_s = link.bandwidth_mbps, link.handover_s
    way.interference = bool(channel and link.cells and getattr(link, "interference", False))
    way.noise = 1.0
    way.steady_s = way.coherence_s = (slot_s or STEADY_S) if link.varies else math.inf
    if not channel:
        return rates.ladder("", 0, uplink=way.uplink)
    way.coherence_s = (
        channel.coherence_s or slot_s or (STEADY_S if channel.fading == "none" else FADING_S)
    )
    # A model's gains change slowly. A user's may hold a fading of their own.
    way.steady_s = max(way.coherence_s, slot_s or STEADY_S * isinstance(channel, ThreeGpp))
    way.report_age_s = channel.report_age_s
    site_dbm, antennas_db = channel.power_dbm, 0.0
    if isinstance(channel, ThreeGpp):
        way.source, (_, site_dbm, antennas_db) = Source.PROFILE, USUAL[channel.model]
    elif isinstance(channel, GainTable):
        way.source = Source.TABLE
    elif isinstance(channel, GainFunction):
        function = load_function(channel.file, channel.function)
        what = f"{channel.file}: {channel.function}"
        way.source, way.function_at = Source.FUNCTION, number_function_at(function, _EXAMPLE, what)
    power_dbm = channel.power_dbm if way.uplink else _given(channel.site_power_dbm, site_dbm)
    thermal_dbm = THERMAL_DBM_PER_MHZ + 10 * math.log10(channel.width_mhz) + NOISE_FIGURE_DB
    power_dbm += _given(channel.antenna_gain_db, antennas_db)
    way.noise = 10 ** ((_given(channel.noise_dbm, thermal_dbm) - power_dbm) / 10)
    rate = channel.rate or ("802.11p" if way.framed else "shannon")
    curve = rates.curve(rate, channel.width_mhz, uplink=way.uplink)
    way.shannon_mhz, way.most_mbps, way.least_sinr = curve
    return rates.ladder(rate, channel.width_mhz, uplink=way.uplink)


def _given(value: float | None, usual: float) -> float:
    return usual if value is None else value


def fill_model(ways: Records, channel: ThreeGpp, height_m: float, buildings: bool) -> Records:
    """Returns the profile."""
    model, modelled = channel.model, channel.line_of_sight == "modelled"
    frequency_ghz = channel.frequency_ghz or USUAL[model].frequency_ghz
    geometry = propagation.Geometry(frequency_ghz, height_m, channel.vehicle_height_m)
    profile, among_cars = propagation.profile(model, geometry), model.startswith("v2v")
    sight_m, shadowing_m = propagation.CORRELATION[model]
    ways.sight_per_m = draws.CELLS_PER_DISTANCE / sight_m
    ways.shadowing_per_m = draws.CELLS_PER_DISTANCE / np.array(shadowing_m)
    ways.blockage_deviation_db = propagation.blockage_db(geometry, np.zeros(1))[1]
    ways.otherwise = Sight.NLOSV if among_cars and modelled else Sight.NLOS
    ways.blockable = buildings and modelled
    # TR 38.901's probability stands for buildings, so real ones take its place.
    if not modelled or (buildings and not among_cars):
        profile.los_below = -math.inf if channel.line_of_sight == "never" else math.inf
    profile.shadowing_db *= channel.shadowing
    return profile


def _check_reach(
    scenario: Scenario, name: str, ways: Records, profile: Records, ladders: Records
) -> None:
    for way in ways:
        snr = 10 ** (-float(profile.loss_db[0, 0]) / 10) / way.noise
        rungs = ladders[2 * way.link + (not way.uplink)].view(np.recarray)
        if not rates.rate_mbps(way, rungs, snr):
            raise InputError(
                f"{scenario.name}: links.{name}.channel carries nothing"
                f" even at the foot of a site, where the SNR is {10 * math.log10(snr):.0f} dB."
                " Check that its powers and its noise are in dBm."
            )


def _horizons_m(scenario: Scenario, places: Floats) -> Floats:
    if not scenario.buildings:
        return np.zeros((0, horizons.DIRECTIONS), np.float32)
    if not (file := reading(scenario.buildings.file)).is_file():
        raise InputError(f"{scenario.name}: there is no file {file}. Correct buildings.file.")
    if len(places) > horizons.MAX_SITES:
        raise InputError(f"{scenario.name}: buildings allow up to {horizons.MAX_SITES:,} sites.")
    return _seen_from(places.tobytes(), file, stamp(file))


@lru_cache(maxsize=1)
def _seen_from(places: bytes, file: Path, _stamp: Sequence[int]) -> Floats:
    from offramp.formats.places.buildings import read_buildings

    sites = np.nan_to_num(np.frombuffer(places).reshape(-1, 2))
    return horizons.horizons_m(sites, *read_buildings(file))
