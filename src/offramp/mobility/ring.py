"""Vehicles on a ring of segments, each with its own speed."""

import numpy as np

from offramp.arrays import records
from offramp.mobility.motion import LEG, MOVER, Motion
from offramp.scenario.traffic import RingRoad


def drive_ring(road: RingRoad, vehicles: int, rng: np.random.Generator) -> Motion:
    """All vehicles drive the same lap, each from its own point along it."""
    speed_mps = np.array(road.speeds_kmh) / 3.6
    boundary_m = np.arange(len(speed_mps) + 1) * road.segment_m
    boundary_s = np.append(0.0, np.cumsum(road.segment_m / speed_mps))
    legs = records(
        len(speed_mps),
        LEG,
        time_s=boundary_s[:-1],
        x_m=boundary_m[:-1],
        vx_mps=speed_mps,
        known_vx_mps=speed_mps,
        present=True,
    )
    start_m = rng.uniform(0, road.length_m, vehicles)
    movers = records(
        vehicles,
        MOVER,
        last_leg=len(legs) - 1,
        leg=start_m // road.segment_m,
        slowness_s_per_m=1 / speed_mps.max(),
        head_start_s=np.interp(start_m, boundary_m, boundary_s),
    )
    return Motion(legs, movers, float(boundary_s[-1]))
