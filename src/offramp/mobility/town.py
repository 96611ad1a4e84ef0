"""Vehicles that wander a grid of streets, and stop at some of its junctions."""

import math

import numpy as np

from offramp.formats.trace import Trace, sampled_tracks
from offramp.messages.errors import InputError
from offramp.scenario.traffic import Town

SAMPLE_S, MOST_SAMPLES = 1.0, 20_000_000
#: Each driver's speed is within this share of the town's.
SPEED_SPREAD = 0.2
_HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
#: The odds of going straight on, left, back and right. It turns back only in a dead end.
_ODDS = np.array([2, 1, 1e-9, 1])


def drive_town(town: Town, vehicles: int, duration_s: float, rng: np.random.Generator) -> Trace:
    """The Manhattan mobility model (Bai, Sadagopan and Helmy, INFOCOM 2003), with stops."""
    samples = math.ceil(duration_s / SAMPLE_S) + 1
    if samples * vehicles > MOST_SAMPLES:
        raise InputError(
            f"The town would need {samples * vehicles:,} positions, and the limit is"
            f" {MOST_SAMPLES:,}. Lower duration_s or vehicles."
        )
    blocks, spread = np.array(town.blocks), rng.uniform(-SPEED_SPREAD, SPEED_SPREAD, vehicles)
    blocks_per_s = town.speed_kmh / 3.6 * (1 + spread) / town.block_m

    def turned(junctions: np.ndarray, headings: np.ndarray) -> np.ndarray:
        ways = (headings[:, None] + np.arange(4)) % 4
        onward = junctions[:, None] + _HEADINGS[ways]
        odds = (_ODDS * ((onward >= 0) & (onward <= blocks)).all(axis=2)).cumsum(axis=1)
        turns = (odds < rng.random((len(odds), 1)) * odds[:, -1:]).sum(axis=1)
        return (headings + turns) % 4

    junction = rng.integers(0, blocks + 1, (vehicles, 2))
    heading = turned(junction, rng.integers(4, size=vehicles))
    along = rng.random(vehicles)  # of its block. It is below 0 while the vehicle waits.
    places_m = np.empty((2, vehicles, samples))
    for sample in range(samples):
        offset = _HEADINGS[heading] * along.clip(0)[:, None]
        places_m[:, :, sample] = town.block_m * (junction + offset).T
        along += blocks_per_s * SAMPLE_S
        while len(due := np.flatnonzero(along >= 1)):
            junction[due] += _HEADINGS[heading[due]]
            heading[due] = turned(junction[due], heading[due])
            wait_s = town.longest_stop_s * rng.uniform(-1, 1, len(due)).clip(0)
            along[due] -= 1 + wait_s * blocks_per_s[due]

    time_s = np.arange(samples) * SAMPLE_S
    driving = sampled_tracks("vehicle", time_s, *places_m)
    nobody = sampled_tracks("pedestrian", time_s, *places_m[:, :0])
    return Trace(driving, nobody, 0.0, float(time_s[-1]), SAMPLE_S)
