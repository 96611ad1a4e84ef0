"""Continuous actions, the battery that they draw on, and the backlog that they leave."""

from typing import Any

from offramp.arrays import Floats, Record
from offramp.arrays.kernels import compile_as, inline
from offramp.engine.extensions import extension
from offramp.engine.state import World
from offramp.models.actions import (
    BACKLOG_SHARE,
    BAND_SHARE,
    CPU_GIPS,
    POWER_W,
    QUANTITIES,
    SERVER_SHARE,
    UNSET,
    Action,
)
from offramp.models.topology import NONE, Amount, Select


@inline
def _or_unset(value: float | None) -> float:
    if value is None:
        return UNSET
    return float(value)


def as_tuple(
    option: int,
    power_w: Any = None,
    cpu_gips: Any = None,
    server_share: Any = None,
    band_share: Any = None,
    backlog_share: Any = None,
    fraction: Any = None,
) -> tuple[Any, ...]:
    """An `Action` in compiled code, where every path must return the same type."""
    return (
        option + 0,
        _or_unset(power_w),
        _or_unset(cpu_gips),
        _or_unset(server_share),
        _or_unset(band_share),
        _or_unset(backlog_share),
        _or_unset(fraction),
    )


compile_as(Action, as_tuple)


@inline
def keep_action(world: World, values: Floats) -> None:
    """Give the task that is being decided its `QUANTITIES`, any of which may be UNSET."""
    clock = world.clock[0]
    clock.acted = True
    for index in range(len(QUANTITIES)):
        clock.action[index] = values[index]


@inline
def is_in_range(world: World) -> bool:
    rules, clock = world.rules[0], world.clock[0]
    for index in range(len(QUANTITIES) if clock.acted else 0):
        value = clock.action[index]
        if value != UNSET and not rules.lowest[index] <= value <= rules.highest[index]:
            return False
    return True


@extension()
def recall_action(world: World, row: int) -> None:
    """Keep the one that a batched policy chose ahead for a request."""
    if len(world.actions):
        keep_action(world, world.actions[row])


@extension()
def take_action(world: World, job: Record) -> None:
    rules, clock = world.rules[0], world.clock[0]
    for index in range(len(QUANTITIES)):
        given = clock.acted and clock.action[index] != UNSET
        job.action[index] = clock.action[index] / rules.nominal[index] if given else 1.0
    if len(world.backlogs):
        _leave_backlog(world, job.outcome, job.action[BACKLOG_SHARE])


@extension()
def add_backlog(world: World, task: Record) -> None:
    """Add to a task, or to its outcome, what its vehicle has left waiting."""
    if len(world.backlogs):
        backlog = world.backlogs[task.vehicle]
        task.upload_kb += backlog.upload_kb
        task.download_kb += backlog.download_kb
        task.work_gi += backlog.work_gi


@inline
def _leave_backlog(world: World, outcome: Record, share: float) -> None:
    add_backlog(world, outcome)
    backlog = world.backlogs[outcome.vehicle]
    backlog.upload_kb = outcome.backlog_kb = outcome.upload_kb * (1 - share)
    backlog.download_kb = outcome.download_kb * (1 - share)
    backlog.work_gi = outcome.work_gi * (1 - share)
    outcome.upload_kb *= share
    outcome.download_kb *= share
    outcome.work_gi *= share


@extension()
def apply_action(world: World, job: Record, step: Record, resource: Record) -> None:
    """Set the share that a job asks of a step's resource, and how hard the vehicle works at it."""
    job.share = job.effort = 1.0
    if step.select == Select.ZONE:  # which serves both directions, at a nominal watt
        job.effort = world.network.resources[step.row].vehicle_w
        job.effort *= job.action[POWER_W] if step.amount == Amount.INPUT else 1.0
    elif step.select == Select.OWN:
        job.work /= job.action[CPU_GIPS]
        job.effort = job.action[CPU_GIPS] ** 3  # dynamic power is κf³
    elif step.amount == Amount.WORK:
        job.share = job.action[SERVER_SHARE]
    elif step.amount == Amount.INPUT and resource.way != NONE:
        job.share, job.effort = job.action[BAND_SHARE], job.action[POWER_W]


@extension(lambda world, job: job.outcome.vehicle)
def carrier(world: World, job: Record) -> int:
    """The vehicle whose radio a job is using."""
    return job.from_helper if job.by_helper else job.outcome.vehicle


@extension(1.0)
def share_of(world: World, job: Record) -> float:
    return job.share


@extension(lambda world, job, resource: resource.vehicle_w)
def drawn_w(world: World, job: Record, resource: Record) -> float:
    return 0.0 if job.by_helper else resource.vehicle_w * job.effort


@extension(True)
def spend(world: World, vehicle: int, energy_j: float) -> bool:
    """Take energy from a vehicle's battery. False, with nothing taken, if it holds too little."""
    if not len(world.batteries):
        return True
    battery, now_s = world.batteries[vehicle], world.clock[0].now_s
    battery.charge_j, battery.time_s = _charge_j(world, battery), now_s
    if energy_j > battery.charge_j + 1e-12:
        return False
    battery.charge_j = max(battery.charge_j - energy_j, 0.0)
    return True


@extension()
def show_battery(world: World, task: Record) -> None:
    if len(world.batteries):
        task.battery_j = _charge_j(world, world.batteries[task.vehicle])


@inline
def _charge_j(world: World, battery: Record) -> float:
    rules, elapsed_s = world.rules[0], world.clock[0].now_s - battery.time_s
    return min(battery.charge_j + rules.harvest_w * elapsed_s, rules.battery_j)
