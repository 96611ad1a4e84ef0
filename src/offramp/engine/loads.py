"""What a vehicle can know of the resource behind one step, in a form that adds up over subtasks."""

from typing import NamedTuple

from offramp.arrays import Index, Record, Records, Signed
from offramp.arrays.kernels import inline
from offramp.engine.extensions import extension
from offramp.engine.helpers import airtime_to, is_helped, show_contact, zone_row
from offramp.engine.resources import quote
from offramp.engine.state import World
from offramp.engine.telemetry import Telemetry
from offramp.models import estimator
from offramp.models.observation import OUT_OF_REACH
from offramp.models.topology import Discipline, Select


class Load(NamedTuple):
    row: int
    wait_s: float  # the delay cap if it would refuse
    s_per_unit: float  # for a kB or a billion instructions, among the others who use it
    idle_s_per_unit: float
    propagation_s: float
    vehicle_w: float
    share: float  # of its capacity, lately sent to it
    slots: float  # that are free, and at least one


@inline
def node_of(world: World, step: Record, unit: int, helper: int) -> int:
    """The row that stands for the place where a step of work is done."""
    if step.select == Select.HELPER:
        return world.network.resources[step.row].first_server + helper
    return step.row + unit * step.stride


@inline
def link_load(
    world: World, telemetry: Telemetry, task: Record, option: Record, step: Record
) -> Load:
    """The option is the one whose unit or helper the step uses. It must be available."""
    constants, row = world.network.constants[0], step.row + option.unit * step.stride
    link = world.network.resources[row]
    if step.select == Select.ZONE:  # a vehicle senses the air round it
        row = zone_row(world, row, task.vehicle, task.time_s)
        zone, crowding, share = world.network.resources[row], 1.0, 0.0
        idle_s = airtime_to(world, task.vehicle, option.helper, task.time_s, 1.0) * zone.slowdown
        wait_s = quote(zone, task.time_s, 0.0)[0]
    else:
        lane, airtime = telemetry.lane(row), estimator.least_s_per_kb(constants, option.distance_m)
        idle_s, delay_s = estimator.transfer_times_s(
            constants, link, lane, task, option, 1.0, airtime
        )
        crowding, share = lane.crowding, lane.share
        wait_s = max(delay_s - idle_s * crowding - link.propagation_s, 0.0)
    wait_s, idle_s = min(wait_s, constants.delay_cap_s), min(idle_s, constants.delay_cap_s)
    return Load(
        Signed(row),
        wait_s,
        idle_s * crowding,
        idle_s,
        link.propagation_s,
        link.vehicle_w,
        share,
        1.0,
    )


@inline
def processor_load(
    world: World, telemetry: Telemetry, task: Record, option: Record, step: Record
) -> Load:
    """The option is told its utilisation."""
    resources, row = world.network.resources, node_of(world, step, option.unit, option.helper)
    pool, slots = resources[row], 1.0
    s_per_gi = 1 / pool.speed
    if step.select == Select.NEXT_SERVER:
        state, hold_pct = (
            telemetry.servers(row),
            world.holds_pct[Index(task.application), step.hold],
        )
        time_s = estimator.pool_time_s(pool, state, hold_pct, task, option)
        slots = max(pool.servers * (pool.slots - state.tasks_per_server), 1.0)
        if pool.discipline == Discipline.SHARED:
            s_per_gi *= max((state.tasks_per_server + 1) / pool.slots, 1.0)
    else:  # a vehicle knows its own processor as it is now, and asks a helper about its
        own = resources[pool.first_server + task.vehicle] if step.select == Select.OWN else pool
        time_s = estimator.onboard_time_s(own, max(own.free_at_s - task.time_s, 0.0), task, option)
    wait_s = min(max(time_s - task.work_gi * s_per_gi, 0.0), world.network.constants[0].delay_cap_s)
    return Load(
        Signed(row), wait_s, s_per_gi, 1 / pool.speed, 0.0, pool.vehicle_w, option.work_share, slots
    )


@extension()
def show_helpers(world: World, telemetry: Telemetry, task: Record, options: Records) -> None:
    """Replace what v2v options show of their unit with what is known of their helper."""
    constants = world.network.constants[0]
    for index in range(len(options)):
        offer, option = world.network.offers[index], options[index]
        if is_helped(world, offer) and option.available:
            show_contact(world, task, option)
            if world.rules[0].estimates:
                _estimate(world, telemetry, task, offer, option)
        elif is_helped(world, offer):
            option.distance_m, option.coverage_left_s, option.energy_j = OUT_OF_REACH, 0.0, 0.0
            option.upload_s = option.compute_s = option.download_s = constants.delay_cap_s
            option.delay_s = option.idle_delay_s = constants.delay_cap_s
            option.utilisation_pct = 100.0


@inline
def _estimate(
    world: World, telemetry: Telemetry, task: Record, offer: Record, option: Record
) -> None:
    steps, constants = world.network.steps, world.network.constants[0]
    air = link_load(world, telemetry, task, option, steps[offer.first_step])
    processor = processor_load(world, telemetry, task, option, steps[offer.first_step + 1])
    receive_w = world.network.resources[steps[offer.first_step + 2].row].vehicle_w
    up_s, down_s = task.upload_kb * air.s_per_unit, task.download_kb * air.s_per_unit
    work_s = task.work_gi * processor.s_per_unit
    option.idle_delay_s = up_s + work_s + down_s + 2 * air.propagation_s
    option.energy_j = up_s * air.vehicle_w + down_s * receive_w
    option.upload_s = as_shown_s(constants, air.wait_s + up_s + air.propagation_s)
    option.compute_s = as_shown_s(constants, processor.wait_s + work_s)
    option.download_s = as_shown_s(constants, air.wait_s + down_s + air.propagation_s)
    add_up(constants, option)


@inline
def as_shown_s(constants: Record, delay_s: float) -> float:
    delay_s = estimator.in_slots_s(constants, delay_s) if constants.slot_s else delay_s
    return min(delay_s, constants.delay_cap_s)


@inline
def add_up(constants: Record, option: Record) -> None:
    total_s = option.upload_s + option.compute_s + option.download_s
    option.delay_s = min(total_s, constants.delay_cap_s)
