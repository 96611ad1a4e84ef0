"""The order in which a server takes the jobs that wait for it."""

import math
from typing import NamedTuple

from offramp.arrays import Record, Signed
from offramp.arrays.addresses import call_for_number, number_function_at
from offramp.engine.extensions import extension
from offramp.engine.state import World
from offramp.messages.errors import InputError
from offramp.models.topology import Order
from offramp.scenario.functions import UserFunction, load_function


class Waiting(NamedTuple):
    """What a user's ranking function is given: a task that has just come to a busy server."""

    vehicle: int
    application: int
    time_s: float  # when it was created
    now_s: float
    upload_kb: float
    download_kb: float
    work_gi: float
    deadline_s: float


def ranking_at(own: UserFunction) -> int:
    example, what = Waiting(0, 0, 1.0, 1.1, 10.0, 10.0, 1.0, 1.0), f"{own.file}: {own.function}"
    return number_function_at(load_function(own.file, own.function), example, what)


@extension(lambda world, job, resource: world.clock[0].now_s)
def rank_of(world: World, job: Record, resource: Record) -> float:
    """The least goes first."""
    task, now_s = job.outcome, world.clock[0].now_s
    if resource.order == Order.ARRIVAL:
        return now_s
    if resource.order == Order.DEADLINE:
        return task.time_s + task.deadline_s
    waiting = Waiting(
        Signed(task.vehicle),
        Signed(task.application),
        task.time_s,
        now_s,
        task.upload_kb,
        task.download_kb,
        task.work_gi,
        task.deadline_s,
    )
    rank = call_for_number(resource.ranking_at, (waiting,))
    if math.isnan(rank):
        raise InputError("A discipline's function returned NaN. Return a number.")
    return rank
