"""From SINR to a rate: Shannon's bound, TR 36.942's share of it, or a ladder of MCSs."""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Record, Records, record_type, records
from offramp.arrays.kernels import inline

#: A modulation and coding scheme (MCS), and the least SINR at which it is used, as a ratio.
RUNG = record_type(sinr=float, mbps=float)
RUNGS, _STRIDE = 32, 4
#: Anything slower is no link.
LEAST_MBPS = 1e-3

#: Mbit/s in 10 MHz, and the SNR in dB at which ns-3.37's table-based error model loses a tenth
#: of frames of 1,536 bytes. Its other model, NIST's, asks for 3 to 4 dB more.
_80211P = {3: 0.9, 4.5: 3.1, 6: 4.0, 9: 6.5, 12: 9.7, 18: 12.8, 24: 17.1, 27: 18.4}
#: TS 38.214, Table 5.1.3.1-1, from MCS 3. By bits in a symbol: the code rate × 1024, and the SNR
#: in dB at which Sionna 1.2.1 loses a tenth of blocks of 2,000 bits.
_NR = {
    2: {251: -1.6, 308: -1.6, 379: 0.2, 449: 1.3, 526: 2.0, 602: 3.5, 679: 3.8},
    4: {340: 3.8, 378: 5.4, 434: 5.5, 490: 7.2, 553: 7.3, 616: 9.1, 658: 9.1},
    6: {438: 9.2, 466: 10.8, 517: 10.9, 567: 12.7, 616: 12.7, 666: 14.5}
    | {719: 14.6, 772: 16.2, 822: 17.0, 873: 18.0, 910: 19.3, 948: 19.8},
}
#: TS 38.101-1: resource blocks by width in MHz, with subcarriers 30 kHz apart.
_NR_BLOCKS = {5: 11, 10: 24, 15: 38, 20: 51, 25: 65, 30: 78, 40: 106, 50: 133, 60: 162, 100: 273}
_NR_ELEMENTS_PER_BLOCK_US = 12 * 28e-3


class Curve(NamedTuple):
    """min(`shannon_mhz` × log₂(1 + SINR), `most_mbps`) from `least_sinr`. 0 MHz means a ladder."""

    shannon_mhz: float
    most_mbps: float = math.inf
    least_sinr: float = 0.0


def curve(rate: str, width_mhz: float, *, uplink: bool) -> Curve:
    if rate == "attenuated-shannon":  # TR 36.942, Annex A
        share, most_bps_per_hz = (0.4, 2.0) if uplink else (0.6, 4.4)
        return Curve(share * width_mhz, most_bps_per_hz * width_mhz, least_sinr=0.1)
    return Curve(width_mhz if rate == "shannon" else 0.0)


def ladder(rate: str, width_mhz: float, *, uplink: bool) -> Records:
    """RUNGS rows by rising SINR. The first is for no link."""
    rungs = [(-math.inf, 0.0)]
    if rate == "802.11p":
        rungs += [(snr_db, mbps * width_mhz / 10) for mbps, snr_db in _80211P.items()]
    elif rate == "nr":  # one layer, less the overhead of TS 38.306, 4.1.2
        blocks = np.interp(width_mhz, list(_NR_BLOCKS), list(_NR_BLOCKS.values()))
        elements_per_us = blocks * _NR_ELEMENTS_PER_BLOCK_US * (0.92 if uplink else 0.86)
        rungs += [
            (snr_db, bits * code_rate / 1024 * elements_per_us)
            for bits, codes in _NR.items()
            for code_rate, snr_db in codes.items()
        ]
    snr_db, mbps = np.array(rungs + [(math.inf, 0.0)] * (RUNGS - len(rungs))).T
    return records(RUNGS, RUNG, sinr=10 ** (snr_db / 10), mbps=np.maximum.accumulate(mbps))


@inline
def rate_mbps(way: Record, rungs: Records, sinr: float) -> float:
    """`way` has the fields of a `Curve`."""
    if way.shannon_mhz:
        mbps = way.shannon_mhz * math.log2(1 + sinr) if sinr >= way.least_sinr else 0.0
    else:
        # Two rounds of comparisons that do not wait for each other are quicker than bisection.
        coarse = 0
        for above in range(_STRIDE, RUNGS, _STRIDE):
            coarse += _STRIDE * (sinr >= rungs[above].sinr)
        rung = coarse
        for above in range(1, _STRIDE):
            rung += sinr >= rungs[coarse + above].sinr
        mbps = rungs[rung].mbps
    return min(mbps, way.most_mbps) if mbps >= LEAST_MBPS else 0.0
