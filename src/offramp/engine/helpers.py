"""Other vehicles as servers: who is within reach, and the air between them."""

import math
from typing import NamedTuple

from offramp.arrays import Record, Signed
from offramp.arrays.kernels import inline
from offramp.engine.extensions import extension
from offramp.engine.state import World
from offramp.mobility.coverage import nearest_unit, offset_m, stay_s
from offramp.mobility.motion import locate
from offramp.models.actions import POWER_W
from offramp.models.observation import NO_UNIT
from offramp.models.topology import NONE, Amount, Gateway
from offramp.radio.sidelink import airtime_s_per_kb, zone_of


class Contact(NamedTuple):
    """A helper's place and velocity, relative to a vehicle's."""

    near: bool
    dx_m: float
    dy_m: float
    vx_mps: float
    vy_mps: float


@inline
def contact(world: World, vehicle: int, helper: int, time_s: float) -> Contact:
    own, its = locate(world.motion, vehicle, time_s), locate(world.motion, helper, time_s)
    dx_m, dy_m = offset_m(world.coverage, own, its.x_m, its.y_m)
    near = its.present and dx_m * dx_m + dy_m * dy_m <= world.sidelink.zones[0].range_m ** 2
    return Contact(near, dx_m, dy_m, its.vx_mps - own.vx_mps, its.vy_mps - own.vy_mps)


@extension(False)
def is_helped(world: World, offer: Record) -> bool:
    return offer.gateway == Gateway.HELPER


@extension()
def find_helper(world: World, request: Record, arrival: Record, nth: int, option: Record) -> None:
    """Give an option its helper, if that is still within reach."""
    helper = Signed(arrival.helpers[nth])
    option.available = (
        helper != NONE and contact(world, request.vehicle, helper, request.time_s).near
    )
    option.helper = helper if option.available else NONE


@inline
def show_contact(world: World, task: Record, option: Record) -> None:
    met = contact(world, task.vehicle, option.helper, task.time_s)
    option.distance_m = math.sqrt(met.dx_m**2 + met.dy_m**2)
    range_m = world.sidelink.zones[0].range_m
    option.coverage_left_s = stay_s(met.dx_m, met.dy_m, met.vx_mps, met.vy_mps, range_m)


@inline
def peer_of(job: Record, amount: int) -> int:
    """The helper at the other end of a transfer."""
    return job.to_helper if amount == Amount.INPUT else job.from_helper


@inline
def zone_row(world: World, row: int, vehicle: int, time_s: float) -> int:
    place = locate(world.motion, vehicle, time_s)
    zone = zone_of(world.sidelink.zones[0], place.x_m, place.y_m)
    return world.network.resources[row].first_server + zone


@inline
def airtime_to(world: World, vehicle: int, helper: int, time_s: float, power: float) -> float:
    """Of a kilobyte, in seconds."""
    met = contact(world, vehicle, helper, time_s)
    return airtime_s_per_kb(world.sidelink, Signed(vehicle), helper, met.dx_m, met.dy_m, power)


@extension(False)
def is_on_sidelink(world: World, job: Record) -> bool:
    return job.on_sidelink


@extension(0.0)
def job_airtime(world: World, job: Record) -> float:
    power = job.action[POWER_W] if job.amount == Amount.INPUT else 1.0
    return airtime_to(world, job.outcome.vehicle, peer_of(job, job.amount), job.since_s, power)


@extension(True)
def is_near(world: World, job: Record, amount: int) -> bool:
    return contact(world, job.outcome.vehicle, peer_of(job, amount), job.due_s).near


@inline
def helpers_unit(world: World, job: Record) -> int:
    place = locate(world.motion, job.from_helper, job.due_s)
    return nearest_unit(world.coverage, place.x_m, place.y_m, NO_UNIT) if place.present else NO_UNIT
