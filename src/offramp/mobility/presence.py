"""Where vehicles spend their time."""

import numpy as np

from offramp.arrays import Floats
from offramp.mobility.motion import Motion

#: Enough places along the roads to give a share of time to a tenth of a point.
POINTS = 500_000


def along_legs(
    motion: Motion, until_s: float, every: int = 1, points: int = POINTS
) -> tuple[Floats, Floats, Floats]:
    """Evenly spaced points on `every` so many legs, and the time that each stands for."""
    legs = motion.legs
    driven = every * np.flatnonzero(legs.present[::every] & (legs.time_s[::every] < until_s))
    lasts_s = np.minimum(legs.time_s[driven + 1], until_s) - legs.time_s[driven]
    parts = int(np.clip(points // max(len(driven), 1), 1, 200))
    elapsed_s = lasts_s[:, None] * (np.arange(parts) + 0.5) / parts
    x_m = legs.x_m[driven, None] + legs.vx_mps[driven, None] * elapsed_s
    y_m = legs.y_m[driven, None] + legs.vy_mps[driven, None] * elapsed_s
    return x_m.ravel(), y_m.ravel(), np.repeat(lasts_s / parts, parts)
