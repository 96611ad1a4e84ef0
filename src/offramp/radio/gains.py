"""The gain between a vehicle and a site."""

import math
from typing import NamedTuple

from offramp.arrays import Floats, Index, Record, Records, Signed
from offramp.arrays.addresses import call_for_number
from offramp.arrays.kernels import inline
from offramp.messages.errors import InputError
from offramp.mobility.coverage import Coverage, offset_m
from offramp.radio.draws import FADES, mixed, normal_at, uniform
from offramp.radio.horizons import direction
from offramp.radio.propagation import ROWS, ROWS_PER_ROOT_M, Sight
from offramp.radio.state import Radios, Source

#: A time this close below the end of an interval counts as the next one's.
_ROUNDING_S = 1e-9
_NEPERS_PER_DB = math.log(10) / 10


class Spot(NamedTuple):
    """A vehicle at one time."""

    vehicle: int
    time_s: float
    x_m: float
    y_m: float


class RadioPath(NamedTuple):
    """What a user's channel function is given."""

    vehicle: int
    time_s: float
    x_m: float
    y_m: float
    site: int  # the unit's or cell's place in the scenario
    distance_m: float  # along the ground; NaN for a cellular link without sites
    uplink: bool
    draw: float  # uniform in (0, 1), and new for each path and coherence interval
    senders: int  # the others that are using the site this way; 0 in what a policy is shown


@inline
def gain_db(
    radios: Radios, coverage: Coverage, way: Record, site: int, spot: Spot, senders: int
) -> float:
    """Before fading. Without a channel it only ranks sites, by their nearness."""
    dx_m, dy_m = offset_m(coverage, radios.sites[way.first_site + site], spot.x_m, spot.y_m)
    distance_m = math.sqrt(dx_m * dx_m + dy_m * dy_m)
    if way.source == Source.PROFILE:
        row, profile = Index(way.first_site + site), radios.profiles[Index(way.link)]
        blocked = way.blockable and distance_m > radios.horizons_m[row, direction(dx_m, dy_m)]
        keys = radios.sites[row]
        return -path_loss_db(radios.field, profile, way, keys, dx_m, dy_m, distance_m, blocked)
    if way.source == Source.NONE:
        return -math.log1p(distance_m) if distance_m >= 0 else 0.0
    vehicle, site, senders = Signed(spot.vehicle), Signed(site), Signed(senders)
    vehicle = radios.numbers[vehicle] if vehicle < len(radios.numbers) else vehicle
    known = Spot(vehicle, way.began_s + way.pace * spot.time_s, spot.x_m, spot.y_m)
    if way.source == Source.TABLE:
        return _tabled_db(radios, way, site, known, distance_m)
    draw = uniform(mixed(_bits(way, site, vehicle, spot.time_s), 0))
    path = RadioPath(
        vehicle, known.time_s, spot.x_m, spot.y_m, site, distance_m, way.uplink, draw, senders
    )
    own_db = call_for_number(way.function_at, (path,))
    if not own_db < math.inf:
        raise InputError("A channel's function returned NaN or infinity. Return a gain in dB.")
    return own_db


@inline
def ratio(decibels: float) -> float:
    return math.exp(_NEPERS_PER_DB * decibels)


@inline
def fade(radios: Radios, way: Record, site: int, vehicle: int, time_s: float) -> float:
    """What fading multiplies the power by."""
    return radios.fades[Index(way.link), Index(_bits(way, site, vehicle, time_s) & (FADES - 1))]


@inline
def interval(time_s: float, period_s: float) -> int:
    """The number of the one that a time falls in."""
    return int((time_s + _ROUNDING_S) / period_s)


@inline
def _bits(way: Record, site: int, vehicle: int, time_s: float) -> int:
    return mixed(mixed(mixed(way.key, vehicle), site), interval(time_s, way.coherence_s))


@inline
def path_loss_db(
    field: Floats,
    profile: Records,
    way: Record,
    site: Record,
    dx_m: float,
    dy_m: float,
    distance_m: float,
    blocked: bool,
) -> float:
    """`site` has the keys of the path's draws. It is `blocked` by a building."""
    place = min(math.sqrt(distance_m) * ROWS_PER_ROOT_M, ROWS - 2)
    near, far, between = profile[int(place)], profile[int(place) + 1], place - int(place)
    # Products stand in for branches, which the processor could not predict.
    hidden = normal_at(field, site.sight_key, dx_m, dy_m, way.sight_per_m) >= near.los_below
    sight = Index(way.otherwise * hidden)
    if blocked:
        sight = Index(Sight.NLOS.value)

    loss_db = near.loss_db[sight] + between * (far.loss_db[sight] - near.loss_db[sight])
    shadow = normal_at(field, site.shadowing_key, dx_m, dy_m, way.shadowing_per_m[sight])
    if way.otherwise == Sight.NLOSV.value:
        blockage = normal_at(field, site.blockage_key, dx_m, dy_m, way.sight_per_m)
        blockage_db = max(near.blockage_db + blockage * way.blockage_deviation_db, 0.0)
        loss_db += blockage_db * (sight == Sight.NLOSV.value)
    return loss_db + shadow * near.shadowing_db[sight]


@inline
def _tabled_db(radios: Radios, way: Record, site: int, spot: Spot, distance_m: float) -> float:
    """From the last time and the nearest position, and linear in the logarithm of distance."""
    axes, ticks, gains_db = radios.axes[Index(way.link)], radios.ticks, radios.gains_db[way.link]
    keys = float(site), float(spot.vehicle), *spot[1:], math.log(max(distance_m, 1.0))
    cell = low = 0
    for number in range(len(keys)):
        axis, low, high = axes[number], 0, axes[number].count
        if number < 2:  # a name
            cell += axis.stride * int(ticks[axis.first + int(keys[number])]) if high > 1 else 0
            continue
        while high - low > 1:
            middle = (low + high) // 2
            reached = ticks[axis.first + middle] <= keys[number] + _ROUNDING_S
            low, high = (middle, high) if reached else (low, middle)
        cell += axis.stride * low
    distances = axes[len(keys) - 1]
    if low + 1 >= distances.count:
        return gains_db[cell]
    nearer, further = ticks[distances.first + low], ticks[distances.first + low + 1]
    between = max(keys[-1] - nearer, 0.0) / (further - nearer)
    return gains_db[cell] + between * (gains_db[cell + 1] - gains_db[cell])
