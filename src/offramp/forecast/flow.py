"""A crowd as a fluid in one dimension: the LWR and Payne equations, solved on a grid.

Densities are people per m², speeds are m/s, and people walk towards the higher cells. Nobody
passes either end of the grid. `width_m` is each cell's, and a boundary is as wide as the narrower
of its two cells. The solvers return new arrays.
"""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline, kernel

CELL_M = 0.5
COURANT = 0.9
_EMPTY_PER_M2 = 1e-9
_MOST_UPWIND_STEPS = 20_000


class SpeedLaw(NamedTuple):
    """Lee's speed at a density. The defaults follow Weidmann's measurements of walking."""

    free_mps: float = 1.34
    jam_per_m2: float = 5.4
    g: float = 3.14
    theta: float = 2.28


@inline
def equilibrium(law: SpeedLaw, density: float) -> tuple[float, float]:
    """The speed that a crowd of this density settles at, and how fast that falls with density."""
    fullness = min(max(density / law.jam_per_m2, 0.0), 1.0)
    power = law.g * fullness ** (law.theta - 1)
    damping = 1 + power * fullness
    speed_mps = law.free_mps * (1 - fullness) / damping
    return speed_mps, (law.free_mps + speed_mps * law.theta * power) / (damping * law.jam_per_m2)


@kernel
def solve_lwr(law: SpeedLaw, width_m: Floats, density: Floats, duration_s: float) -> Floats:
    """Godunov's scheme: each boundary passes the lesser of demand behind and supply ahead."""
    critical, fastest_wave_mps = _peak_and_fastest_wave(law)
    capacity = critical * equilibrium(law, critical)[0]
    steps = math.ceil(duration_s * fastest_wave_mps / (COURANT * CELL_M))
    density = density.copy()
    flow, flux = np.empty_like(density), np.zeros(len(density) + 1)
    for _ in range(steps):
        for cell in range(len(density)):
            flow[cell] = density[cell] * equilibrium(law, density[cell])[0]
        for cell in range(1, len(density)):
            demand = flow[cell - 1] if density[cell - 1] < critical else capacity
            supply = flow[cell] if density[cell] > critical else capacity
            flux[cell] = min(demand, supply) * min(width_m[cell - 1], width_m[cell])
        for cell in range(len(density)):
            leaving = (flux[cell + 1] - flux[cell]) * duration_s / steps
            density[cell] -= leaving / (CELL_M * width_m[cell])
    return density


@inline
def _peak_and_fastest_wave(law: SpeedLaw) -> tuple[float, float]:
    """The density of the greatest flow, which has one peak, and the greatest |d flow/d density|."""
    low, high = 0.0, law.jam_per_m2
    for _ in range(30):
        middle = (low + high) / 2
        speed_mps, fall = equilibrium(law, middle)
        low, high = (middle, high) if speed_mps > middle * fall else (low, middle)
    fastest_mps = 0.0
    for point in range(33):
        density = law.jam_per_m2 * point / 32
        speed_mps, fall = equilibrium(law, density)
        fastest_mps = max(fastest_mps, abs(speed_mps - density * fall))
    return low, fastest_mps


@kernel
def solve_payne(
    law: SpeedLaw,
    relaxation_s: float,
    width_m: Floats,
    density: Floats,
    speed_mps: Floats,
    duration_s: float,
) -> tuple[Floats, Floats]:
    """Carry people and their momentum conservatively, then relax speeds exactly."""
    density, speed_mps = density.copy(), np.clip(speed_mps, 0.0, law.free_mps)
    while duration_s > 0:
        step_s = transport(law, relaxation_s, width_m, density, speed_mps, duration_s)
        remaining = math.exp(-step_s / relaxation_s)
        for cell in range(len(density)):
            settled_mps = equilibrium(law, density[cell])[0]
            relaxed_mps = settled_mps + (speed_mps[cell] - settled_mps) * remaining
            speed_mps[cell] = min(max(relaxed_mps, 0.0), law.free_mps)
        duration_s -= step_s
    return density, speed_mps


@kernel
def transport(
    law: SpeedLaw,
    relaxation_s: float,
    width_m: Floats,
    density: Floats,
    speed_mps: Floats,
    at_most_s: float,
) -> float:
    """One HLL step of Payne's equations without relaxation, in place. Returns its length."""
    cells = len(density)
    flow = density * speed_mps
    pressure, sound_mps = np.empty(cells), np.empty(cells)
    for cell in range(cells):
        settled_mps, fall = equilibrium(law, density[cell])
        pressure[cell] = (law.free_mps - settled_mps) / (2 * relaxation_s)
        sound_mps[cell] = math.sqrt(fall / (2 * relaxation_s))
    thrust = flow * speed_mps + pressure
    step_s = min(at_most_s, COURANT * CELL_M / (speed_mps + sound_mps).max())

    people_flux, flow_flux = np.zeros(cells + 1), np.empty(cells + 1)
    flow_flux[0], flow_flux[cells] = thrust[0], thrust[-1]
    opening_m = np.concatenate((width_m[:1], np.minimum(width_m[:-1], width_m[1:]), width_m[-1:]))
    for right in range(1, cells):
        left = right - 1
        back = min(speed_mps[left] - sound_mps[left], speed_mps[right] - sound_mps[right], 0.0)
        forth = max(speed_mps[left] + sound_mps[left], speed_mps[right] + sound_mps[right])
        flow_flux[right] = _hll(back, forth, flow, thrust, right)
        # No more may pass than stand behind the boundary, or than fit in front of it.
        most = min(density[left], law.jam_per_m2 - density[right]) * CELL_M / step_s
        people_flux[right] = max(min(_hll(back, forth, density, flow, right), most), 0.0)
    people_flux *= opening_m
    flow_flux *= opening_m
    for cell in range(cells):
        per_area = step_s / (CELL_M * width_m[cell])
        from_walls = pressure[cell] * (opening_m[cell + 1] - opening_m[cell])
        density[cell] -= (people_flux[cell + 1] - people_flux[cell]) * per_area
        flow[cell] -= (flow_flux[cell + 1] - flow_flux[cell] - from_walls) * per_area
        occupied = density[cell] > _EMPTY_PER_M2
        speed_mps[cell] = flow[cell] / density[cell] if occupied else law.free_mps
    return step_s


@inline
def _hll(back_mps: float, forth_mps: float, amount: Floats, flux: Floats, right: int) -> float:
    jump = amount[right] - amount[right - 1]
    mixed = forth_mps * flux[right - 1] - back_mps * flux[right] + back_mps * forth_mps * jump
    return mixed / (forth_mps - back_mps)


@kernel
def solve_payne_upwind(
    law: SpeedLaw,
    relaxation_s: float,
    density: Floats,
    speed_mps: Floats,
    duration_s: float,
    courant: float = COURANT,
) -> tuple[Floats, Floats]:
    """The scheme of Wu et al. (eqs. 5, 6a and 6b) as printed, to measure it.

    The end cells are held as they are. It divides by density and its step ignores sound and
    relaxation, so it often fails: the densities are then all NaN.
    """
    k, u = density.copy(), speed_mps.copy()
    for _ in range(_MOST_UPWIND_STEPS):
        step_s = min(duration_s, courant * CELL_M / np.abs(u).max())
        old_k, old_u = k.copy(), u.copy()
        for i in range(1, len(k) - 1):
            settled_mps, fall = equilibrium(law, old_k[i])
            carried = old_u[i] * (old_u[i] - old_u[i - 1]) / CELL_M
            expected_mps = 0.5 * fall * (old_k[i + 1] - old_k[i]) / (old_k[i] * CELL_M)
            k[i] -= (old_k[i] * old_u[i] - old_k[i - 1] * old_u[i - 1]) * step_s / CELL_M
            u[i] -= step_s * (carried + (old_u[i] - settled_mps + expected_mps) / relaxation_s)
        if not (np.isfinite(u).all() and k.min() >= 0 and k.max() <= law.jam_per_m2):
            break
        duration_s -= step_s
        if duration_s <= 0:
            return k, u
    return np.full_like(k, np.nan), u
