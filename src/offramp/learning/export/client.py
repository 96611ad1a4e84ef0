"""A whole `Client` as three traced functions from a state to the next.

This module is interpreted. It calls the runtime's own functions in the order that `Client` and
`Ledger` do, and differs in keeping everything in vectors of a fixed size.
"""

import math
from typing import Any

import numpy as np

from offramp.learning.export import tracing as xp
from offramp.learning.export.interface import SIZES, TROUBLES, applications, units_by_default
from offramp.learning.export.lookups import (
    broadcast_of,
    count,
    is_told,
    signal_of,
    units_of,
    with_defaults,
)
from offramp.learning.export.records import View, column
from offramp.learning.export.state import SLOTS, State, judge, observer_for
from offramp.models.local_statistics import note_outcome, note_send, show_statistics
from offramp.runtime.choices import drawn, model_chances, safe_chances, with_exploration
from offramp.runtime.ledger import ending, give_up_at_s, processor_free_at_s
from offramp.runtime.model import Model
from offramp.runtime.observer import SeenTask
from offramp.runtime.requests import is_amount

_NO_OPTION, BAD_REQUESTS, _MISSING, _STALE = range(1, len(TROUBLES))


def hear(model: Model, state: State, read_s: Any, given: View) -> list[Any]:
    vector = given.vector
    wrong = count(vector < column(given.shape, "low") or vector > column(given.shape, "high"))
    if not wrong:
        state.receiver.take(vector, state.receiver.now_s(read_s) - with_defaults(given).age_s)
    return [not wrong]


def choose(model: Model, state: State, read_s: Any, request: View) -> list[Any]:
    task, tasks = SeenTask(), state.tasks
    task.time_s = now_s = state.receiver.now_s(read_s)
    heard, age_s, stale = state.receiver.in_force(now_s, model.stale_after_s)
    kind, fault = _fill_task(model, task, request)
    task.cell_up_mbps, task.cell_down_mbps, task.cell_sinr_db, task.cell_backlog_s = signal_of(
        request.cell
    )
    units = units_of(request, units_by_default(model))
    broadcast = broadcast_of(View(state.broadcast_shape, heard))
    wait_s = max(state.onboard_free_at_s - now_s, 0.0)
    options = observer_for(model)(task, kind, units, broadcast, age_s, wait_s)
    for option, asked in zip(options, request.options, strict=True):
        option.available = option.available and not asked.without > 0

    waiting = tasks.ticket > 0 and not tasks.give_up_at_s < now_s
    _give_up(state, now_s, tasks.ticket > 0 and tasks.ticket < _oldest(tasks.ticket, waiting))
    for own, option in zip(state.statistics, options, strict=True):
        show_statistics(own, now_s, option)

    costs, outputs, blind, outside = judge(model, task, options, request)
    trouble = 0
    if not any(option.available for option in options):
        trouble = _NO_OPTION
    elif fault:
        trouble = BAD_REQUESTS
    elif blind:
        trouble = _STALE if stale else _MISSING
    chances = model_chances(model, options, costs, outputs)
    if trouble:
        chances = [0.0 if trouble == _NO_OPTION else c for c in safe_chances(model, task, options)]
    if model.settings.explore:
        chances = with_exploration(model, options, chances)
    chosen = drawn(chances, request.draw)

    unit = -1
    for index, option in enumerate(options):
        if chosen == index and model.through_unit[index]:
            unit = option.unit
    ticket = _send(model, state, task, request.taken if is_told(request.taken) else chosen)
    predictions = [
        model.prediction(option, output)
        if option.available and not trouble
        else (math.nan, math.nan)
        for option, output in zip(options, outputs, strict=True)
    ]
    success, delay_s = zip(*predictions, strict=True)
    return [chosen, unit, trouble, outside and not trouble, ticket, *chances, *success, *delay_s]


def report(model: Model, state: State, read_s: Any, outcome: View) -> list[Any]:
    now_s, tasks = state.receiver.now_s(read_s), state.tasks
    reported = tasks.ticket > 0 and tasks.ticket == outcome.ticket
    waited_s = outcome.delay_s if is_amount(outcome.delay_s) else now_s - tasks.time_s
    success, waited_s = ending(tasks.deadline_s, waited_s, outcome.failed > 0)
    _end(state, now_s, reported, success, waited_s)
    return [count(reported), count(reported and success)]


def _fill_task(model: Model, task: Any, request: View) -> tuple[Any, Any]:
    """The task's application, and whether the request is at fault."""
    kind, task.application = model.applications[None], model.numbers.get(None, math.nan)
    if fault := bool(model.layout) and is_told(request.application):
        task.application = math.nan
    for number, name in enumerate(applications(model)):
        if request.application == number:
            kind, task.application, fault = model.applications[name], number, False
    sizes: list[Any] = []
    for name in SIZES:
        size = request[name] if is_told(request[name]) else getattr(kind, name)
        if not is_amount(size) or (name == "deadline_s" and size == 0):
            size, fault = math.nan, fault or bool(model.layout) or is_told(request[name])
        sizes += [size]
    task.upload_kb, task.download_kb, task.work_gi, task.deadline_s = sizes
    draws = model.sharpness < math.inf or model.settings.explore > 0
    return kind, fault or (draws and not 0 <= request.draw <= 1)


def _send(model: Model, state: State, task: Any, taken: Any) -> Any:
    """The task's ticket."""
    tasks, sent, now_s = state.tasks, False, task.time_s
    for index, own in enumerate(state.statistics):
        if taken == index:
            note_send(own, now_s)
            state.onboard_free_at_s = processor_free_at_s(
                model, index, state.onboard_free_at_s, task
            )
            if model.declines[index]:
                note_outcome(own, now_s, 0.0, True)
            else:
                sent = True
    state.tickets += sent
    places = np.arange(SLOTS)
    if sent and _oldest(places, tasks.ticket == 0) == places:
        tasks.ticket, tasks.option, tasks.time_s = state.tickets, taken, now_s
        tasks.deadline_s, tasks.give_up_at_s = task.deadline_s, give_up_at_s(task, state.patience_s)
    full = count(tasks.ticket > 0) == SLOTS
    _give_up(state, now_s, full and tasks.ticket == _oldest(tasks.ticket, full))
    return state.tickets if sent else 0


def _oldest(tickets: Any, among: Any) -> Any:
    return xp.op("ReduceMin", tickets if among else math.inf, keepdims=0)


def _give_up(state: State, now_s: Any, lost: Any) -> None:
    _end(state, now_s, lost, *ending(state.tasks.deadline_s, 0.0, failed=True))


def _end(state: State, now_s: Any, ended: Any, success: Any, waited_s: Any) -> None:
    """Of any number of tasks, with a value for each slot."""
    tasks = state.tasks
    for index, own in enumerate(state.statistics):
        its = ended and tasks.option == index
        if many := count(its):
            note_outcome(own, now_s, count(waited_s if its else 0.0), count(its and not success))
            own.in_flight, own.heard = own.in_flight - (many - 1), own.heard + (many - 1)
    tasks.ticket = 0 if ended else tasks.ticket
