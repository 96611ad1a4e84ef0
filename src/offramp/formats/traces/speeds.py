"""How fast a trace's movers go, and what that gives away of a file that was misread."""

from pathlib import Path

import numpy as np

from offramp.formats.options import Unit
from offramp.formats.places.geography import fit_degrees, resemble_degrees
from offramp.formats.trace import Tracks
from offramp.messages.errors import InputError

#: Typical speeds in a file whose units were understood lie between these.
_SLOWEST_MPS = 0.05
_FASTEST_MPS = {"vehicles": 150.0, "pedestrians": 15.0}


def check_scale(path: Path, movers: str, tracks: Tracks, unit: Unit | None) -> None:
    """Stop where the speeds show that positions or times are not in the units assumed."""
    x, y, speeds = tracks.x_m, tracks.y_m, tracks.speeds_mps()
    moving = speeds[speeds > 0]
    creeping = len(moving) > 0 and np.quantile(moving, 0.9) < _SLOWEST_MPS
    suspect = creeping if len(moving) else resemble_degrees(x, y)
    if unit is None and suspect and (fit_degrees(x, y) or fit_degrees(y, x)):
        raise InputError(
            f"{path}: x {x[0]:g}, y {y[0]:g} may be longitude and latitude, and the file does "
            "not say. Pass --unit degrees or --unit m."
        )
    if len(moving) < max(5, len(speeds) / 4):
        return  # a few teleports among parked vehicles say nothing of the units
    if creeping or np.median(moving) > _FASTEST_MPS[movers]:
        raise InputError(
            f"{path}: read in {unit or 'm'}, its {movers} typically move at "
            f"{np.median(moving):,.4g} m/s. Say what the positions are in with --unit, and what "
            "the times are in with --time-unit or --frame-rate-hz."
        )
