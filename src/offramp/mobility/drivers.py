"""How a driver follows the vehicle ahead: the Intelligent Driver Model."""

import math
from typing import NamedTuple

from offramp.arrays.kernels import inline

VEHICLE_LENGTH_M = 5.0
#: Drivers stop for pedestrians if they can do so by braking no harder than this.
FIRM_BRAKING_MPS2 = 4.0
_TYRES_LIMIT_MPS2 = 9.0


class Driver(NamedTuple):
    headway_s: float = 1.2
    acceleration_mps2: float = 1.5
    braking_mps2: float = 2.0
    standstill_gap_m: float = 2.0


@inline
def acceleration_mps2(
    driver: Driver, speed_mps: float, desired_mps: float, gap_m: float, leader_mps: float
) -> float:
    """`gap_m` is bumper to bumper, and infinite on an empty road."""
    comfort = 2 * math.sqrt(driver.acceleration_mps2 * driver.braking_mps2)
    margin_m = speed_mps * (driver.headway_s + (speed_mps - leader_mps) / comfort)
    wanted_gap_m = driver.standstill_gap_m + max(margin_m, 0.0)
    urge = 1 - (speed_mps / desired_mps) ** 4 - (wanted_gap_m / max(gap_m, 0.01)) ** 2
    return max(driver.acceleration_mps2 * urge, -_TYRES_LIMIT_MPS2)


@inline
def can_stop(speed_mps: float, gap_m: float) -> bool:
    return speed_mps**2 <= 2 * FIRM_BRAKING_MPS2 * gap_m


@inline
def advance(speed_mps: float, change_mps2: float, step_s: float) -> tuple[float, float]:
    """The distance covered in one step and the speed after it. Nobody reverses."""
    after_mps = speed_mps + change_mps2 * step_s
    if after_mps < 0:
        return -0.5 * speed_mps**2 / change_mps2, 0.0
    return 0.5 * (speed_mps + after_mps) * step_s, after_mps
