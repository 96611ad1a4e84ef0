"""Transfers over measured links, and what a vehicle knows of them.

Each vehicle has such a link to itself, since the drives met the network's other users already. Its
own transfers queue for as long as their bytes take, and overlap for the rest of their time.
"""

import math

from offramp.arrays import Index, Record, Records
from offramp.arrays.kernels import inline
from offramp.engine.actions import carrier
from offramp.engine.extensions import extension, next_slot_s
from offramp.engine.state import DROPPED, World
from offramp.models.observation import OUT_OF_REACH
from offramp.models.topology import KB_PER_MBIT, NONE
from offramp.radio.measured import expected, experienced

#: The rate that is shown for a transfer that takes no time, as the reply of a round trip does.
MOST_MBPS = 1e5
_LEAST_KB = 1e-3


@extension(False)
def is_replayed(world: World, link: Record) -> bool:
    return link.replay != NONE


@inline
def quote_replayed(
    world: World, job: Record, link: Record, size_kb: float
) -> tuple[float, float, float]:
    """A transfer's wait and its time, as from `resources.quote`, and how long its bytes take."""
    measured, vehicle, now_s = world.measured, carrier(world, job), job.since_s
    wait_s = max(measured.free_at_s[Index(link.replay), Index(vehicle)] - now_s, 0.0)
    time_s, busy_s = experienced(measured, link.replay, world.motion, vehicle, now_s, size_kb)
    usable = link.up and wait_s <= link.max_wait_s
    return wait_s if usable else math.inf, time_s * link.slowdown, busy_s * link.slowdown


@inline
def keep_own_place(world: World, job: Record, link: Record, sent_s: float) -> None:
    """Turn a job's hold on a link into one on its vehicle's own, until its bytes are sent."""
    if job.step != DROPPED:
        own = Index(link.replay), Index(carrier(world, job))
        world.measured.free_at_s[own] = min(link.free_at_s, next_slot_s(world, sent_s))
    link.free_at_s = 0.0


@extension()
def show_replayed(world: World, task: Record, options: Records) -> None:
    """As `reception.show_signals`, for measured radios."""
    constants, resources = world.network.constants[0], world.network.resources
    for turn in range(2):  # one call, so that the code is inlined once
        row = constants.wlan_up if turn else constants.cell_up
        if row == NONE or resources[row].replay == NONE:
            continue
        reading = _reading(world, resources[row], task)
        if not turn:
            task.cell_sinr_db, task.cell_up_mbps, task.cell_down_mbps, task.cell_backlog_s = reading
        for index in range(len(options) * turn):
            option = options[index]
            seen = (0.0, 0.0, 0.0, 0.0) if option.distance_m == OUT_OF_REACH else reading
            option.wlan_sinr_db, option.wlan_up_mbps, option.wlan_down_mbps = seen[:3]
            option.wlan_backlog_s = seen[3]


@inline
def _reading(world: World, uplink: Record, task: Record) -> tuple[float, float, float, float]:
    """The SINR, the task's sizes up and down over their expected times, and the backlog."""
    measured = world.measured
    free_at_s = measured.free_at_s[Index(uplink.replay), Index(task.vehicle)]
    backlog_s = max(free_at_s - task.time_s, 0.0) / uplink.slowdown
    sinr_db = up_mbps = down_mbps = 0.0
    for down in range(2):
        size_kb = task.download_kb if down else task.upload_kb
        time_s, its_db = expected(
            measured, uplink.replay + down, world.motion, task.vehicle, task.time_s, size_kb
        )
        up_mbps, down_mbps = down_mbps, MOST_MBPS
        if time_s:
            down_mbps = min(max(size_kb, _LEAST_KB) / KB_PER_MBIT / time_s, MOST_MBPS)
        if not (down or size_kb):  # no rate can tell of an empty request's round trip
            backlog_s += time_s
        if not (down and sinr_db):
            sinr_db = its_db
    return sinr_db, up_mbps, down_mbps, backlog_s
