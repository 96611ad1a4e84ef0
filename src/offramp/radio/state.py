"""A run's radios, as arrays. Named models only fill these."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records, record_type
from offramp.radio.propagation import Sight
from offramp.radio.rates import Curve

#: How long a channel stays the same, unless the scenario says.
STEADY_S, FADING_S = 0.1, 0.01


class Source(IntEnum):
    """Where a link's gains come from."""

    NONE = 0  # its rate is its bandwidth
    PROFILE = 1
    TABLE = 2
    FUNCTION = 3


#: One direction of a radio link. `topology.Way` numbers the four.
WAY = record_type(
    source=np.int8,
    link=np.int8,  # its row in the arrays that both directions share
    uplink=bool,
    framed=bool,  # by 802.11p
    interference=bool,
    blockable=bool,  # by buildings
    otherwise=np.int8,  # the Sight of a path that has none in the open
    first_site=int,
    key=int,  # of its fading
    function_at=int,
    bandwidth_mbps=float,
    noise=float,  # as a share of the transmit power, with the antennas' gain
    **dict.fromkeys(Curve._fields, float),
    # How long a gain lasts, and a fade. Infinite if the rate is the same everywhere.
    steady_s=float,
    coherence_s=float,
    report_age_s=float,
    handover_s=float,
    began_s=float,  # this, `pace` and `Radios.numbers` are the traffic's `Excerpt`
    pace=float,
    # The field's cells in a metre, for each of its uses.
    sight_per_m=float,
    shadowing_per_m=(float, len(Sight)),
    blockage_deviation_db=float,
)
SITE = record_type(
    x_m=float,
    y_m=float,
    sight_key=np.uint32,
    shadowing_key=np.uint32,
    blockage_key=np.uint32,
    # Its entries of `Radios.neighbours`.
    first_near=np.uint32,
    end_near=np.uint32,
    # The vehicle that last sent to a cell.
    sender=int,
    sender_x_m=float,
    sender_y_m=float,
    sender_power=float,  # over the nominal one
    # In this window: the airtime each way, and the integral of the uplink's interference.
    downlink_s=float,
    uplink_s=float,
    interfered_s=float,
    # The means of the last.
    busy_share=float,
    interference=float,
)
#: An axis of a table of gains. Its values are in `Radios.ticks`; a name's are rows of the table.
AXIS = record_type(first=int, count=int, stride=int)
RASTER = record_type(x_m=float, y_m=float, per_m=float, columns=int, rows=int)


class Radios(NamedTuple):
    ways: Records
    sites: Records  # the units, then the cells
    neighbours: Ints  # for each site, itself and then the cells round it
    raster: Records  # one row, which lays out `nearest`
    nearest: Ints  # a cell that is near each square
    field: Floats
    profiles: Records  # (links, distances)
    horizons_m: Floats  # (sites, directions), or no rows
    axes: Records  # (links, formats.gains.AXES)
    ticks: Floats
    gains_db: Floats  # (links, the larger table)
    fades: Floats  # (links, quantiles)
    ladders: Records  # (ways, rungs)
    efficiency: Floats  # of 802.11p, by the number of senders
    numbers: Ints
