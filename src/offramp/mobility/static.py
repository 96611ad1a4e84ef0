"""Devices that stand still."""

import numpy as np

from offramp.arrays import Floats, records
from offramp.mobility.motion import LEG, MOVER, Motion
from offramp.scenario.traffic import StaticDevices

#: Longer than any run, and finite, since it is multiplied by distances of 0.
_NEVER_S = 1e12


def stand(rule: StaticDevices, devices: int, rng: np.random.Generator) -> Motion:
    return standing_at(*_positions_m(rule, devices, rng).T)


def standing_at(x_m: Floats, y_m: Floats, first_leg: int = 0) -> Motion:
    """Each has one leg, which repeats for ever. They are numbered from `first_leg`."""
    legs = records(len(x_m), LEG, x_m=x_m, y_m=y_m, present=True)
    own = first_leg + np.arange(len(legs))
    movers = records(len(legs), MOVER, first_leg=own, last_leg=own, leg=own)
    movers.slowness_s_per_m = _NEVER_S
    return Motion(legs, movers, _NEVER_S)


def _positions_m(rule: StaticDevices, devices: int, rng: np.random.Generator) -> Floats:
    """(devices, 2). Adding devices leaves the earlier ones where they were."""
    draws = rng.random((devices, 2))
    if rule.area_m:
        return draws * rule.area_m
    if rule.radius_m:
        away_m, angle = rule.radius_m * np.sqrt(draws[:, :1]), 2 * np.pi * draws[:, 1:]
        return away_m * np.hstack([np.cos(angle), np.sin(angle)])
    return np.array(rule.positions_m, float)
