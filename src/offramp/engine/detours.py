"""The steps that only some jobs take, such as a handover, and the unit where a vehicle is now."""

from offramp.arrays import Record
from offramp.arrays.intrinsics import either, rarely
from offramp.arrays.kernels import inline
from offramp.engine.extensions import extension
from offramp.engine.helpers import (
    helpers_unit,
    is_near,
)
from offramp.engine.outcomes import drop
from offramp.engine.resources import next_server
from offramp.engine.state import World
from offramp.mobility.coverage import covers, nearest_unit
from offramp.mobility.motion import locate
from offramp.models.observation import NO_UNIT, Fate
from offramp.models.topology import Gateway, Place, When


@inline
def skip_detours(world: World, job: Record) -> None:
    """Move a job on to the next step that it takes. It may be dropped on the way."""
    steps = world.network.steps
    while job.step >= 0 and steps[job.step].when != When.ALWAYS:
        detour = steps[job.step]
        if _is_branch(world, detour):
            if _branch(world, job, detour):
                break
            continue
        origin = unit_for(job, detour)
        job.site = _destination(world, job, detour)
        if job.site == NO_UNIT:
            drop(world, job, Fate.MOBILITY)
        elif job.site == origin:
            job.step = detour.next
        else:
            break


@extension(False)
def _is_branch(world: World, step: Record) -> bool:
    return step.when > When.VEHICLE_ELSEWHERE


@extension(True)
def _branch(world: World, job: Record, step: Record) -> bool:
    """Whether a job takes its next step. If not, it has moved on or been dropped."""
    if step.when == When.GATEWAY_ELSEWHERE:
        elsewhere, job.site = job.site != job.outcome.unit, job.outcome.unit
        job.step = job.step if elsewhere else step.next
        return elsewhere
    if step.when == When.HELPER_NEAR:
        if is_near(world, job, step.amount):
            return True
        if step.fallback:
            job.step += 1
            return False
    else:
        relaying = step.when == When.HELPER_COVERED
        job.site = helpers_unit(world, job) if relaying else present_unit(world, job)
        if job.site != NO_UNIT:
            return True
    drop(world, job, Fate.MOBILITY)
    return False


@inline
def _destination(world: World, job: Record, detour: Record) -> int:
    """The unit that a detour would lead to. A server that is picked for it is kept."""
    if detour.when == When.VEHICLE_ELSEWHERE:
        return present_unit(world, job)
    resources = world.network.resources
    job.server = next_server(resources, world.network.steps[detour.next].row)
    return resources[job.server].site


@inline
def unit_for(job: Record, step: Record) -> int:
    return either(step.place == Place.GATEWAY, job.outcome.unit, job.site)


@inline
def present_unit(world: World, job: Record) -> int:
    """The nearest covering unit, except that a vehicle stays with one it chose while it can."""
    outcome = job.outcome
    if not rarely(job.due_s >= job.same_unit_until_s):
        return outcome.unit
    place = locate(world.motion, outcome.vehicle, job.due_s)
    chosen = world.network.offers[outcome.option].gateway in (Gateway.NTH_NEAREST, Gateway.NUMBERED)
    if chosen and covers(world.coverage, outcome.unit, place.x_m, place.y_m):
        return outcome.unit
    return nearest_unit(world.coverage, place.x_m, place.y_m, NO_UNIT)
