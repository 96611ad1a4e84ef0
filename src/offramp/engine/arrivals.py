"""What is known of each request before its time comes, worked out for a whole block at once.

In the loop each of these steps would wait for the one before. Here the processor overlaps them.
"""

import numpy as np

from offramp.arrays import Index, Ints, Records, plain, unfilled
from offramp.arrays.intrinsics import prefetch
from offramp.arrays.kernels import call, lean_kernel
from offramp.arrays.streams import Stream, draw, key_of
from offramp.engine.state import World
from offramp.mobility.coverage import service_at
from offramp.mobility.motion import likely_leg, locate
from offramp.mobility.neighbours import find_nearest
from offramp.models.topology import Gateway

#: So few rows that they are still in the cache for the later passes.
_STRETCH = 64


class Arrivals:
    """Prepares each block, and gives each task its id.

    For a central orchestrator, ids count up from 0. That would tell a vehicle the fleet's live
    count, so for vehicles an id is the vehicle's own count times the fleet's size, plus its number.
    """

    def __init__(self, world: World, seed: int) -> None:
        counters = 1 if plain(world.rules)["live"][0] else len(world.motion.movers)
        self._counts = np.zeros(counters, int)
        self._choices = np.count_nonzero(plain(world.network.offers)["gateway"] == Gateway.HELPER)
        self._key, self._room = key_of(seed, Stream.POLICY), unfilled(0, world.arrivals.dtype)

    def expect(self, world: World, requests: Records, block: int) -> World:
        """The world with a new block of requests."""
        if len(requests) > len(self._room):
            self._room = unfilled(len(requests) * 9 // 8, self._room.dtype)
        world = world._replace(requests=requests, arrivals=self._room[: len(requests)])
        call(_prepare, world, self._key, block, self._counts)
        if self._choices:
            helpers, range_m = world.sidelink.helpers, world.sidelink.zones[0].range_m
            found = world.arrivals["helpers"][:, : self._choices]
            find_nearest(
                world.motion, helpers, requests, range_m, world.coverage.grid[0].wrap_m, found
            )
        return world


@lean_kernel
def _prepare(world: World, key: np.uint64, block: int, counts: Ints) -> None:
    requests, arrivals, motion = world.requests, world.arrivals, world.motion
    for first in range(0, len(requests), _STRETCH):
        rows = range(first, min(first + _STRETCH, len(requests)))
        for row in rows:
            request, arrival = requests[row], arrivals[row]
            prefetch(motion.movers, request.vehicle)
            counter = Index(request.vehicle if len(counts) > 1 else 0)
            arrival.id = counts[counter] * len(counts) + counter
            counts[counter] += 1
            arrival.draw, arrival.option, arrival.cell = draw(key, block, row), 0, 0
        for row in rows if len(motion.legs) > _STRETCH else range(0):
            mover = motion.movers[requests[row].vehicle]
            nth = likely_leg(mover, requests[row].time_s + mover.head_start_s)
            prefetch(motion.legs, nth)
            prefetch(motion.legs, nth + 1)
        for row in rows:
            request, arrival = requests[row], arrivals[row]
            place = locate(motion, request.vehicle, request.time_s)
            arrival.x_m, arrival.y_m, arrival.vx_mps, arrival.vy_mps, _ = place
        for row in rows:
            request, arrival = requests[row], arrivals[row]
            service = service_at(world.coverage, arrival.x_m, arrival.y_m)
            arrival.unit, arrival.distance_m, slack_m = service
            slack_s = slack_m * motion.movers[request.vehicle].slowness_s_per_m
            arrival.same_unit_until_s = request.time_s + slack_s
