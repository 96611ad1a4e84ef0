"""A channel's randomness. It hangs on seed, place and time, never on what a policy has done."""

from functools import cache

import numpy as np

from offramp.arrays import Floats, Index, Signed
from offramp.arrays.kernels import inline

#: The field is a square of cells that repeats, with this many to a decorrelation distance.
SIDE, CELLS_PER_DISTANCE = 256, 4
#: It is laid at this slope, so that a road along an axis never meets the same cells again.
_COS, _SIN = 0.8507, 0.5257
#: A fade is one of this many equally likely ones.
FADES = 4096
_BITS = 2**32 - 1


def normal_field(rng: np.random.Generator) -> Floats:
    """Flat, with unit variance. Points x decorrelation distances apart correlate by exp(−x)."""
    apart = np.minimum(np.arange(SIDE), SIDE - np.arange(SIDE)) / CELLS_PER_DISTANCE
    power = np.fft.rfft2(np.exp(-np.hypot(apart[:, None], apart))).real.clip(0)
    power[0, 0] = 0
    # Only the phases are drawn, so every seed has just that correlation.
    noise = np.fft.rfft2(rng.standard_normal((SIDE, SIDE)))
    field = np.fft.irfft2(np.sqrt(power) * noise / np.abs(noise))
    return (field / field.std()).astype(np.float32).ravel()


@inline
def normal_at(field: Floats, key: int, dx_m: float, dy_m: float, cells_per_m: float) -> float:
    """The field at a place. Each key lays it elsewhere."""
    across = Signed(np.floor((_COS * dx_m + _SIN * dy_m) * cells_per_m)) + key
    down = Signed(np.floor((_COS * dy_m - _SIN * dx_m) * cells_per_m)) + key // SIDE
    return field[Index((down & (SIDE - 1)) * SIDE + (across & (SIDE - 1)))]


@inline
def mixed(key: int, number: int) -> int:
    """32 bits that look unrelated to both. No product outgrows 64, so Python gives the same."""
    bits = (Signed(key) + Signed(number)) & _BITS
    bits = (bits ^ bits >> 16) * 0x21F0AAAD & _BITS
    bits = (bits ^ bits >> 15) * 0x735A2D97 & _BITS
    return bits ^ bits >> 15


@inline
def uniform(bits: int) -> float:
    return (bits + 0.5) / (_BITS + 1)


@cache
def fades(fading: str, rician_k_db: float) -> Floats:
    """Quantiles of the fading's power, whose mean is 1. Rayleigh is Rician with no direct ray."""
    if fading == "none":
        return np.ones(FADES, np.float32)
    from scipy.special import chndtrix  # slow to import

    k = 10 ** (rician_k_db / 10) if fading == "rician" else 0.0
    power = chndtrix((np.arange(FADES) + 0.5) / FADES, 2, 2 * k)
    return (power / power.mean()).astype(np.float32)
