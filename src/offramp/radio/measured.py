"""A measured link replays its drives, by a circular block bootstrap.

Each vehicle keeps one of the recording's networks. For a block of time it follows one drive from a
request drawn at random, and then it draws again. By place, the draw is among the requests logged
near where it is. The logged request that a vehicle meets is a function of the seed, the vehicle,
its place and the time, so every policy meets the same link.
"""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Index, Ints, Record, Records, Signed, record_type, records
from offramp.arrays.kernels import inline
from offramp.mobility.motion import Motion, locate

#: As `formats.recordings.SIZES`.
SIZES = 7
#: How long a vehicle follows one drive. By place it must draw again before it has gone far.
BLOCK_S, PLACED_BLOCK_S = 60.0, 10.0
#: How many requests stand for each spot of the map.
NEARBY = 32
UNMAPPED = -1
# Multiples of these fall evenly in [0, 1), so that even a small fleet meets all of a recording.
_GOLDEN, _ROOT_2, _ROOT_3, _PLASTIC = 0.6180339887498949, 2**0.5, 3**0.5, 0.7548776662466927

#: One direction of one measured link.
REPLAY = record_type(
    first_tape=Index,
    networks=Index,  # none if this direction was not logged
    block_s=float,
    **dict.fromkeys(("network_draw", "phase_draw", "request_draw"), float),  # the seed's
    bulk=bool,  # its times grow in proportion beyond the largest size
    round_trip=bool,  # even an empty request takes its time
    covered_kb=float,  # any more than this goes at the link's bandwidth
    s_per_kb=float,
    usual_s=float,  # the median time of the scenario's mean task, less what that bandwidth gives
    report_age_s=float,
    # Its map, which has no columns unless it goes by place.
    x0_m=float,
    y0_m=float,
    cells_per_m=float,
    columns=int,
    lines=int,
    first_cell=int,
)
#: The requests of one network in one direction.
TAPE = record_type(
    fleet_share=float,  # on this network or an earlier one
    first=Index,
    requests=Index,
    typical=Index,  # a made-up request with the median times
    first_spot=Index,
    sizes_kb=(np.float32, SIZES),
)
LOGGED = record_type(
    times_s=(np.float32, SIZES),
    sinr_db=np.float32,
    unanswered_s=np.float32,
    answered=Index,  # the row of the newest request that its sender had a reply to
    # Its drive's.
    first=Index,
    requests=Index,
    requests_per_s=np.float32,
)


class Measured(NamedTuple):
    replays: Records
    tapes: Records
    logged: Records
    cells: Ints  # each one's nearest spot, or UNMAPPED
    nearby: Ints  # (spots of each tape, NEARBY): rows of `logged`, or UNMAPPED
    free_at_s: Floats  # (replays, vehicles): when each has sent its bytes. Only this changes.


UNMEASURED = Measured(
    replays=records(0, REPLAY),
    tapes=records(0, TAPE),
    logged=records(0, LOGGED),
    cells=np.zeros(0, np.int32),
    nearby=np.zeros((0, NEARBY), np.int32),
    free_at_s=np.zeros((0, 0)),
)


@inline
def experienced(
    measured: Measured, number: int, motion: Motion, vehicle: int, time_s: float, size_kb: float
) -> tuple[float, float]:
    """What a transfer takes, which is infinite if it is lost, and how long its bytes take."""
    replay = measured.replays[number]
    beyond_s = max(size_kb - replay.covered_kb, 0.0) * replay.s_per_kb
    if not (replay.networks and (size_kb or replay.round_trip)):
        return beyond_s, beyond_s
    on, row = _meet(measured, replay, motion, vehicle, time_s)
    tape, logged = measured.tapes[on], measured.logged[row]
    taken_s = time_at(replay, tape.sizes_kb, logged.times_s, size_kb)
    bytes_s = size_kb * logged.times_s[SIZES - 1] / tape.sizes_kb[SIZES - 1] if replay.bulk else 0.0
    return taken_s + beyond_s, min(bytes_s, taken_s) + beyond_s


@inline
def expected(
    measured: Measured, number: int, motion: Motion, vehicle: int, time_s: float, size_kb: float
) -> tuple[float, float]:
    """What a vehicle can know: a transfer's time, and the SINR.

    That time is as the newest reply took, or as long as the request after it has gone unanswered.
    """
    replay = measured.replays[number]
    beyond_s = max(size_kb - replay.covered_kb, 0.0) * replay.s_per_kb
    if not replay.networks:
        return beyond_s, 0.0
    on, row = _meet(measured, replay, motion, vehicle, time_s - replay.report_age_s)
    tape, logged = measured.tapes[on], measured.logged[row]
    last_s = time_at(replay, tape.sizes_kb, measured.logged[logged.answered].times_s, size_kb)
    known_s = max(last_s, logged.unanswered_s) if size_kb or replay.round_trip else 0.0
    return known_s + beyond_s, logged.sinr_db


@inline
def _meet(
    measured: Measured, replay: Record, motion: Motion, vehicle: int, time_s: float
) -> tuple[int, int]:
    """The rows of the vehicle's tape, and of the logged request that it meets."""
    number, share = Signed(replay.first_tape), _fraction(replay.network_draw + vehicle * _GOLDEN)
    while measured.tapes[number].fleet_share <= share:
        number += 1
    tape = measured.tapes[number]

    blocks = time_s / replay.block_s + _fraction(replay.phase_draw + vehicle * _ROOT_3)
    since_middle_s = (_fraction(blocks) - 0.5) * replay.block_s
    draw = _fraction(replay.request_draw + vehicle * _PLASTIC + np.floor(blocks) * _ROOT_2)
    middle = Signed(tape.first) + int(draw * tape.requests)
    if replay.columns:
        place = locate(motion, vehicle, time_s - since_middle_s)
        spot = _spot(measured, replay, place.x_m, place.y_m)
        if spot != UNMAPPED:
            near = measured.nearby[Signed(tape.first_spot) + spot, int(draw * NEARBY)]
            middle = middle if near == UNMAPPED else near

    drive = measured.logged[middle]
    first, requests = Signed(drive.first), Signed(drive.requests)
    row = middle - first + math.floor(since_middle_s * drive.requests_per_s + 0.5)
    return number, first + (row if 0 <= row < requests else row % requests)


@inline
def time_at(replay: Record, sizes_kb: Floats, times_s: Floats, size_kb: float) -> float:
    """A logged request's time at a size."""
    last = SIZES - 1
    if times_s[0] == math.inf:
        return math.inf
    if size_kb >= sizes_kb[last]:
        return times_s[last] * (size_kb / sizes_kb[last] if replay.bulk else 1.0)
    above = 1
    while sizes_kb[above] <= size_kb:
        above += 1
    share = (size_kb - sizes_kb[above - 1]) / (sizes_kb[above] - sizes_kb[above - 1])
    return times_s[above - 1] + share * (times_s[above] - times_s[above - 1])


@inline
def _spot(measured: Measured, replay: Record, x_m: float, y_m: float) -> int:
    column, line = (
        (x_m - replay.x0_m) * replay.cells_per_m,
        (y_m - replay.y0_m) * replay.cells_per_m,
    )
    if 0 <= column < replay.columns and 0 <= line < replay.lines:
        return measured.cells[replay.first_cell + int(column) * replay.lines + int(line)]
    return UNMAPPED


@inline
def _fraction(value: float) -> float:
    return value - np.floor(value)
