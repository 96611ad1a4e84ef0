"""The event loop: a state machine that runs until it needs Python, and can resume.

At any one instant, timers come first, then jobs under way, oldest first, then deadlines, then
subtasks that have become ready, then new requests.
"""

import math
from collections.abc import Callable

from numba import typeof, types

from offramp.arrays import Bools, Records
from offramp.arrays.addresses import caller, compile_at
from offramp.arrays.intrinsics import rarely
from offramp.arrays.kernels import branchy_kernel, inline, lean_kernel, specialise
from offramp.engine.actions import is_in_range, recall_action
from offramp.engine.alarms import first_alarm_s
from offramp.engine.callbacks import ask_for_plan, ask_policy, tell_own_outcomes
from offramp.engine.events import first_event_s, pop_first
from offramp.engine.formula import close_windows
from offramp.engine.graph_views import is_planning, is_sound
from offramp.engine.graphs import (
    asks_later,
    carry_on,
    has_graph,
    has_room,
    is_asking,
    next_question_s,
    place_asked,
)
from offramp.engine.lifecycle import abort, go_on, resume, start_task
from offramp.engine.observations import find_units, observe
from offramp.engine.prefetch import prefetch_requests
from offramp.engine.reception import close_cell_windows
from offramp.engine.state import Placing, Status, World
from offramp.engine.telemetry import end_window, take_broadcast, visible_telemetry
from offramp.models.topology import NONE

#: Times closer than this are one instant: it absorbs rounding at the edges of batches.
INSTANT_S = 1e-9


@branchy_kernel
def advance(world: World, answering: bool, choice: int) -> int:
    """Send the task last shown by `choice`, if `answering`, and run on. Returns a Status.

    A compiled policy is asked from here. For any other, the loop stops with DECIDE.
    """
    rules, clock, has_option = world.rules[0], world.clock[0], True
    while True:
        started = NONE
        if answering:
            if has_option and not (_is_available(world.options, choice) and is_in_range(world)):
                clock.refused = choice
                return Status.REFUSED.value
            if is_asking(world):
                place_asked(world, choice)
            elif is_sound(world, world.requests[clock.next_request]):
                _record(world, choice)
                started = start_task(world, choice)
            else:
                return Status.REFUSED.value
            clock.acted = False
            prefetch_requests(world)

        row = clock.next_request
        opens_batch = rules.batched and row >= clock.decided_requests
        until_s = math.inf
        if row < len(world.requests):
            until_s = _batch_opens_s(world, row) if opens_batch else world.requests[row].time_s
        status = _run_until(world, min(until_s, clock.pause_s), started)
        tell_own_outcomes(world)
        if status != Status.DECIDE:
            return status.value
        answering, choice = True, NONE
        if not is_asking(world):
            if rarely(until_s >= clock.pause_s):
                return Status.PAUSED.value
            if opens_batch:
                return Status.DECIDE.value
            request, arrival = world.requests[row], world.arrivals[row]
            if rules.batched:
                has_option = find_units(world, request, arrival, world.options)
                choice = arrival.option if has_option else NONE
                recall_action(world, row)
                continue
            if has_graph(world, request) and rules.placing == Placing.SUBTASKS:
                has_option, choice = False, rules.home  # where it starts
                continue
        has_option = observe(world, visible_telemetry(world), row, world.task[0], world.options)
        if has_option and not rules.choose_at:
            return Status.DECIDE.value
        if has_option:
            choice = ask_for_plan(world) if is_planning(world, world.task[0]) else ask_policy(world)


def loop_for(world: World) -> Callable[[World, bool, int], int]:
    """`advance`, compiled for this kind of world."""
    return specialise(advance, world, False, NONE)


def loop_address(world: World) -> int:
    """The same for other kernels, to `call_loop` with a tuple of its arguments."""
    return compile_at(advance, (typeof(world), types.boolean, types.int64))[0]


call_loop = caller(types.int64)


@lean_kernel
def observe_batch(world: World, tasks: Records, options: Records, has_option: Bools) -> float:
    """Observe the next requests, one for each row, by the present telemetry. Returns its time."""
    telemetry, first = visible_telemetry(world), world.clock[0].next_request
    for row in range(len(tasks)):
        for index in range(len(world.options)):
            options[row, index].route, options[row, index].helper = world.options[index].route, NONE
        has_option[row] = observe(world, telemetry, first + row, tasks[row], options[row])
    return telemetry.time_s


@lean_kernel
def batch_size(world: World) -> int:
    """How many requests share the next one's window."""
    first = last = world.clock[0].next_request
    opens_s = _batch_opens_s(world, first)
    while last < len(world.requests) and _batch_opens_s(world, last) <= opens_s + INSTANT_S:
        last += 1
    return last - first


@inline
def _run_until(world: World, until_s: float, slot: int) -> Status:
    """Let a job go on, if `slot` has one, and all that is due by then happen.

    The status is DECIDE unless it stops short."""
    clock = world.clock[0]
    last_tasks = clock.closing and clock.next_request == len(world.requests)
    if last_tasks and not asks_later(world):  # nobody is left to tell, and deadlines may be far off
        clock.next_broadcast_s = math.inf
        clock.window_ends_s = clock.window_ends_s if world.rules[0].formula else math.inf
    timer_s = min(clock.window_ends_s, clock.next_broadcast_s)
    while True:
        if slot != NONE:  # from here alone, so that its code is inlined once
            go_on(world, slot)
        carry_on(world)
        if rarely(not has_room(world) or clock.outcomes >= len(world.outcomes)):
            return Status.FULL
        if last_tasks and clock.spare_slots == len(world.jobs):
            return Status.ENDED
        slot, alarm_s, until_s = NONE, first_alarm_s(world), next_question_s(world, until_s)
        event_s = first_event_s(world, min(timer_s, until_s, alarm_s))
        if event_s < timer_s and event_s <= min(until_s, alarm_s):
            clock.now_s = event_s
            slot = resume(world, pop_first(world))
        elif alarm_s < timer_s and alarm_s <= until_s:
            clock.now_s = alarm_s
            abort(world, clock.alarm)
        elif not rarely(timer_s <= until_s):
            clock.now_s = max(clock.now_s, until_s)
            return Status.DECIDE
        else:
            clock.now_s = timer_s
            if timer_s == clock.window_ends_s:
                end_window(world)
                close_windows(world)
                close_cell_windows(world)
            else:
                take_broadcast(world)
            timer_s = min(clock.window_ends_s, clock.next_broadcast_s)


@inline
def _is_available(options: Records, choice: int) -> bool:
    return 0 <= choice < len(options) and options[choice].available


@inline
def _record(world: World, choice: int) -> None:
    """Keep what the policy saw of the option that it took, if that is wanted."""
    if len(world.seen) and choice != NONE and not world.rules[0].batched:
        seen = world.seen[world.clock[0].next_request]
        seen.task, seen.option = world.task[0], world.options[choice]


@inline
def _batch_opens_s(world: World, row: int) -> float:
    time_s, window_s = world.requests[row].time_s, world.rules[0].batch_window_s
    if window_s == 0:
        return time_s
    return min(math.floor((time_s + INSTANT_S) / window_s) * window_s, time_s)
