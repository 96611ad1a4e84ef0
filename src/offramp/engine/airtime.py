"""A transfer over the air, cut into stretches. Between them it looks at its channel again."""

import math

from offramp.arrays import Record
from offramp.arrays.kernels import inline
from offramp.engine.actions import carrier
from offramp.engine.lines import change_left
from offramp.engine.reception import phy_mbps, receive, spot_at, uplink_interference
from offramp.engine.state import World
from offramp.mobility.coverage import nearest_unit
from offramp.models.observation import NO_UNIT
from offramp.models.topology import KB_PER_MBIT
from offramp.radio.contention import framed_kb, goodput_mbps
from offramp.radio.gains import Spot, fade, interval
from offramp.radio.state import STEADY_S, Radios

#: The weight of each stretch's rate in a link's usual one.
_RECENCY = 0.05
#: Under time slots a stretch asks for this share of one, so that it ends with its slot, whoever
#: shares that. Far less would round to no time. It is then credited with all that it has had.
_SLIVER = 1e-6


@inline
def cut_stretch(world: World, job: Record) -> float:
    """Give a transfer its next stretch: the medium, its kB, and their airtime as `work`.

    Returns 0, or how long the transfer must wait because nothing gets through.
    """
    radios, link, now_s = world.radios, world.network.resources[job.joined], world.clock[0].now_s
    way = radios.ways[link.way]
    spot = spot_at(world, way, carrier(world, job), now_s)
    site, gain, others = receive(world, radios, link, spot, False)
    row = link.first_server + site if link.cells else job.joined
    job.resource = row + link.to_medium
    silent_s = _handover_left_s(world, radios, link, spot, site)
    if silent_s:
        return silent_s
    if way.uplink:
        others = uplink_interference(world, radios, link, site, spot.time_s)
    pause_s = _send(world, radios, job, spot, site, job.effort * gain / (way.noise + others))

    used, mast = world.network.resources[row], radios.sites[way.first_site + site]
    kb_per_s = 0.0 if pause_s else job.stretch * link.slowdown / job.work
    used.usual_kb_per_s += _RECENCY * (kb_per_s - used.usual_kb_per_s)
    if way.uplink:
        mast.sender, mast.sender_x_m, mast.sender_y_m = spot.vehicle, spot.x_m, spot.y_m
        mast.sender_power = job.effort
        mast.uplink_s += job.work + pause_s
        mast.interfered_s += (job.work + pause_s) * others
    else:
        mast.downlink_s += job.work
    if world.rules[0].slot_s and way.steady_s < math.inf and not pause_s:
        sliver_s = _SLIVER * world.rules[0].slot_s
        job.work, job.stretch = sliver_s, job.stretch * sliver_s / job.work
    return pause_s


@inline
def _send(world: World, radios: Radios, job: Record, spot: Spot, site: int, sinr: float) -> float:
    """Go through the coming fades as if alone, until the transfer ends or the channel changes."""
    link, medium = world.network.resources[job.joined], world.network.resources[job.resource]
    way, time_s, left_kb = radios.ways[link.way], world.clock[0].now_s, job.left
    # Among others it takes longer, so it must take less if it is to look again as soon.
    most_s = max(way.steady_s, STEADY_S) / (1 + medium.jobs / medium.slots)
    most_s = math.inf if world.rules[0].slot_s else most_s
    until_s, job.work = min(spot.time_s + way.steady_s, time_s + most_s), 0.0
    while left_kb > 0 and time_s < until_s:
        end_s = (interval(time_s, way.coherence_s) + 1) * way.coherence_s
        end_s = until_s if end_s > until_s - 1e-9 else end_s
        mbps = phy_mbps(
            world, radios, link, spot, sinr * fade(radios, way, site, spot.vehicle, time_s)
        )
        if not mbps and job.work:
            break
        if not mbps:
            return end_s - time_s
        if way.framed and not job.service_s + job.work:  # it starts by rounding to frames
            left_kb = framed_kb(left_kb, mbps, not medium.jobs)
            change_left(world, job, left_kb - job.left)
        kb_per_s = KB_PER_MBIT * (goodput_mbps(mbps) if way.framed else mbps) / link.slowdown
        job.work += min(left_kb / kb_per_s, end_s - time_s)
        left_kb, time_s = max(left_kb - kb_per_s * (end_s - time_s), 0.0), end_s
    job.stretch = job.left - left_kb
    return 0.0


@inline
def _handover_left_s(world: World, radios: Radios, link: Record, spot: Spot, site: int) -> float:
    """A radio is silent while its site is not the one that it had `handover_s` ago."""
    way = radios.ways[link.way]
    earlier_s = max(world.clock[0].now_s - way.handover_s, 0.0)
    if not way.handover_s or interval(earlier_s, way.steady_s) == interval(
        spot.time_s, way.steady_s
    ):
        return 0.0
    earlier = spot_at(world, way, spot.vehicle, earlier_s)
    if link.cells:
        changed = site != receive(world, radios, link, earlier, True).site
    else:
        unit = nearest_unit(world.coverage, spot.x_m, spot.y_m, NO_UNIT)
        changed = unit not in (
            NO_UNIT,
            nearest_unit(world.coverage, earlier.x_m, earlier.y_m, NO_UNIT),
        )
    return earlier.time_s + way.steady_s - earlier_s if changed else 0.0
