"""What is known of each request before its time comes, worked out for a whole block at once.

In the loop each of these steps would wait for the one before. Here the processor overlaps them.
"""

import numpy as np

from offramp.arrays import Floats, Ints, Records, records
from offramp.arrays.intrinsics import prefetch
from offramp.arrays.kernels import lean_kernel
from offramp.engine.state import World
from offramp.mobility.coverage import Coverage, nearest_unit, reach_m
from offramp.mobility.motion import Motion, locate
from offramp.mobility.neighbours import find_nearest
from offramp.models.observation import NO_UNIT
from offramp.models.topology import Gateway

#: So few rows that they are still in the cache for the later passes.
_STRETCH = 64


class Arrivals:
    """Prepares each block, and gives each task its id.

    For a central orchestrator, ids count up from 0. That would tell a vehicle the fleet's live
    count, so for vehicles an id is the vehicle's own count times the fleet's size, plus its number.
    """

    def __init__(self, world: World) -> None:
        self._counts = np.zeros(1 if world.rules["live"][0] else len(world.motion.movers), int)

    def expect(self, world: World, requests: Records, draws: Floats) -> World:
        """The world with a new block of requests."""
        world = world._replace(
            requests=requests, arrivals=records(len(requests), world.arrivals.dtype)
        )
        _prepare(requests, world.arrivals, world.motion, world.coverage, draws, self._counts)
        if choices := np.count_nonzero(world.network.offers["gateway"] == Gateway.HELPER):
            helpers, range_m = world.sidelink.helpers, world.sidelink.zones[0].range_m
            found = world.arrivals["helpers"][:, :choices]
            find_nearest(
                world.motion, helpers, requests, range_m, world.coverage.grid[0].wrap_m, found
            )
        return world


@lean_kernel
def _prepare(
    requests: Records,
    arrivals: Records,
    motion: Motion,
    coverage: Coverage,
    draws: Floats,
    counts: Ints,
) -> None:
    movers = motion.movers
    for first in range(0, len(requests), _STRETCH):
        rows = range(first, min(first + _STRETCH, len(requests)))
        for row in rows:
            prefetch(movers, requests[row].vehicle)
        for row in rows:
            request, arrival = requests[row], arrivals[row]
            place = locate(motion, request.vehicle, request.time_s)
            arrival.x_m, arrival.y_m, arrival.vx_mps, arrival.vy_mps, _ = place
            arrival.slowness_s_per_m = movers[request.vehicle].slowness_s_per_m
            counter = request.vehicle if len(counts) > 1 else 0
            arrival.id = counts[counter] * len(counts) + counter
            counts[counter] += 1
        for row in rows:
            arrival = arrivals[row]
            arrival.unit = nearest_unit(coverage, arrival.x_m, arrival.y_m, NO_UNIT)
            arrival.distance_m = reach_m(coverage, arrival.unit, arrival.x_m, arrival.y_m)
            arrival.draw = draws[row]
