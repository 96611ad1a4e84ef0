"""What a vehicle receives: its site and its SINR, as they are and as it has measured them."""

import math
from typing import NamedTuple

from offramp.arrays import Index, Record, Records, Signed
from offramp.arrays.kernels import inline
from offramp.engine.extensions import extension
from offramp.engine.lines import own_backlog
from offramp.engine.state import WINDOW_S, World
from offramp.mobility.coverage import squared_distance
from offramp.mobility.motion import locate
from offramp.models.estimator import shannon_rate_kb_per_s
from offramp.models.observation import OUT_OF_REACH
from offramp.models.topology import KB_PER_MBIT, NONE
from offramp.radio.cells import cell_near
from offramp.radio.contention import goodput_mbps
from offramp.radio.gains import Spot, fade, gain_db, interval, ratio
from offramp.radio.rates import LEAST_MBPS, rate_mbps
from offramp.radio.state import Radios, Source


class Reception(NamedTuple):
    """Gains are ratios, before fading."""

    site: int
    gain: float
    others: float  # the gains to the other cells nearby, each times how busy its downlink is


@inline
def spot_at(world: World, way: Record, vehicle: int, time_s: float) -> Spot:
    """Where the channel takes a vehicle to be: where it was as the steady interval began."""
    began_s = (
        interval(max(time_s, 0.0), way.steady_s) * way.steady_s if way.steady_s < math.inf else 0.0
    )
    place = locate(world.motion, vehicle, began_s)
    return Spot(Signed(vehicle), began_s, place.x_m, place.y_m)


@inline
def receive(world: World, radios: Radios, link: Record, spot: Spot, reported: bool) -> Reception:
    """At a unit, or at the strongest of the cells nearby that are up.

    What is `reported` has the cells as busy as they were on average in the last window.
    """
    way, resources = radios.ways[link.way], world.network.resources
    site = cell_near(radios, spot.x_m, spot.y_m) if link.cells else max(Signed(link.site), 0)
    near, others = radios.sites[way.first_site + site], 0.0
    best_db, best_busy, interfered = (
        -math.inf,
        0.0,
        way.interference and (reported or not way.uplink),
    )
    for entry in range(near.first_near, near.end_near):
        rival = Signed(radios.neighbours[entry])
        medium = resources[link.first_server + rival] if link.cells else link
        if medium.up or not link.cells:
            senders = 0 if reported else medium.jobs
            its_db = gain_db(radios, world.coverage, way, rival, spot, senders)
            busy = (
                radios.sites[way.first_site + rival].busy_share if reported else min(senders, 1.0)
            )
            if its_db > best_db:
                site, best_db, best_busy, its_db, busy = rival, its_db, busy, best_db, best_busy
            if interfered and busy:
                others += ratio(its_db) * busy
    return Reception(site, ratio(best_db), others)


@inline
def uplink_interference(
    world: World, radios: Radios, link: Record, site: int, time_s: float
) -> float:
    """The gains to a site from the last sender of each neighbour that is busy."""
    way, gains = radios.ways[link.way], 0.0
    own = radios.sites[way.first_site + site]
    for entry in range(own.first_near + 1, own.end_near if way.interference else 0):
        rival = Signed(radios.neighbours[entry])
        if world.network.resources[link.first_server + rival].jobs:
            mast = radios.sites[way.first_site + rival]
            sender = Spot(mast.sender, time_s, mast.sender_x_m, mast.sender_y_m)
            gains += mast.sender_power * ratio(
                gain_db(radios, world.coverage, way, site, sender, 0)
            )
    return gains


@inline
def phy_mbps(world: World, radios: Radios, link: Record, spot: Spot, sinr: float) -> float:
    way = radios.ways[link.way]
    if way.source != Source.NONE:
        return min(rate_mbps(way, radios.ladders[Index(link.way)], sinr), way.bandwidth_mbps)
    if not link.ranged:
        return way.bandwidth_mbps
    distance_m = math.sqrt(squared_distance(world.coverage, link.site, spot.x_m, spot.y_m))
    shannon_mbps = shannon_rate_kb_per_s(world.network.constants[0], distance_m) / KB_PER_MBIT
    return min(shannon_mbps, way.bandwidth_mbps) if shannon_mbps >= LEAST_MBPS else 0.0


@extension()
def show_signals(world: World, arrival: Record, task: Record, options: Records) -> None:
    """Fill in what the vehicle has measured, for options that have their units already."""
    radios = world.radios
    constants, resources = world.network.constants[0], world.network.resources
    measured, reading = NONE, (0.0, 0.0, 0.0, 0.0, 0)
    for index in range(len(options) + 1):  # the last turn is the cell's
        row = constants.cell_up
        if index < len(options):
            option = options[index]
            row = constants.wlan_up + option.unit * constants.unit_stride
            row = NONE if option.distance_m == OUT_OF_REACH else row
        if row == NONE or resources[row].way == NONE or resources[row].replay != NONE:
            measured, reading = NONE, (0.0, 0.0, 0.0, 0.0, 0)
        elif row != measured:  # neighbouring options mostly go through the same one
            measured, reading = row, _measure(world, radios, row, task)
        if index < len(options):
            option = options[index]
            option.wlan_sinr_db, option.wlan_up_mbps, option.wlan_down_mbps = reading[:3]
            option.wlan_backlog_s = reading[3]
    task.cell_sinr_db, task.cell_up_mbps, task.cell_down_mbps, task.cell_backlog_s = reading[:4]
    arrival.cell = reading[4]


@extension()
def close_cell_windows(world: World) -> None:
    radios = world.radios
    for row in range(radios.ways[len(radios.ways) - 1].first_site, len(radios.sites)):
        mast = radios.sites[row]
        mast.busy_share = min(mast.downlink_s / WINDOW_S, 1.0)
        mast.interference = mast.interfered_s / mast.uplink_s if mast.uplink_s else 0.0
        mast.downlink_s = mast.uplink_s = mast.interfered_s = 0.0


@inline
def _measure(
    world: World, radios: Radios, uplink: int, task: Record
) -> tuple[float, float, float, float, int]:
    """The downlink's SINR in dB, the rates up and down, the vehicle's backlog, and the site."""
    resources = world.network.resources
    way = radios.ways[resources[uplink].way]
    time_s = max(task.time_s - way.report_age_s, 0.0)
    spot, heard = spot_at(world, way, task.vehicle, time_s), Reception(0, 0.0, 0.0)
    sinr = up_mbps = down_mbps = 0.0
    for row in range(uplink, uplink + 2):
        link = resources[row]
        way = radios.ways[link.way]
        if way.uplink or way.source == Source.FUNCTION:  # the others are the same both ways
            heard = receive(world, radios, link, spot, True)
        others = (
            radios.sites[way.first_site + heard.site].interference if way.uplink else heard.others
        )
        sinr = heard.gain / (way.noise + others)
        if way.report_age_s < way.coherence_s:  # an older fade says nothing, so it is averaged
            sinr *= fade(radios, way, heard.site, task.vehicle, time_s)
        mbps = phy_mbps(world, radios, link, spot, sinr)
        up_mbps, down_mbps = down_mbps, goodput_mbps(mbps) if way.framed else mbps
    backlog_kb = own_backlog(world, resources[uplink], task.vehicle)
    backlog_s = backlog_kb / (KB_PER_MBIT * max(up_mbps, LEAST_MBPS))
    sinr_db = 0.0 if way.source == Source.NONE else 10 * math.log10(max(sinr, 1e-30))
    return sinr_db, up_mbps, down_mbps, backlog_s, heard.site
