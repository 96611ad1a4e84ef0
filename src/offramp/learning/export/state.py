"""An exported client's state as one vector, and its calls as graphs over that vector."""

import math
from dataclasses import fields
from types import SimpleNamespace
from typing import Any
from zlib import crc32

from offramp.learning.export import tracing as xp
from offramp.learning.export.decisions import judged
from offramp.learning.export.interface import callers_features
from offramp.learning.export.lookups import TracedObserver, count
from offramp.learning.export.merging import merge, number, truth
from offramp.learning.export.ports import Ports
from offramp.learning.export.records import (
    Array,
    Number,
    Record,
    View,
    column,
    numbers,
    packed,
    slots,
)
from offramp.learning.export.tracing import Value
from offramp.models.local_statistics import LOCAL_STATISTICS
from offramp.models.observation import Task
from offramp.runtime.model import LARGEST_FEATURE, Model
from offramp.runtime.receiver import Receiver

#: One fewer tasks may be in flight. Past that, the oldest is given up.
SLOTS = 128
_CLOCK = {one.name: one.default for one in fields(Receiver) if isinstance(one.default, float)}
_TASKS = ("ticket", "option", "time_s", "deadline_s", "give_up_at_s")
_ZERO, _NEVER = Number(default=0), Number(default=-math.inf)


def state_shape(model: Model, broadcast: Record) -> Record:
    own = Record("own", dict.fromkeys(LOCAL_STATISTICS.names or (), _ZERO) | {"time_s": _NEVER})
    blank = slots(Number(), len([*numbers(broadcast)]))
    held: dict[str, Any] = {
        "tickets": _ZERO,
        "onboard_free_at_s": _NEVER,
        "clock": Record("clock", {name: Number(default=at) for name, at in _CLOCK.items()}),
        "statistics": Array(own, model.options),
        "tasks": Record("tasks", dict.fromkeys(_TASKS, slots(_ZERO, SLOTS))),
        "broadcast": blank,
    }
    names = [name for name, _ in (*numbers(Record("", held)), *numbers(broadcast))]
    return Record("state", {"mark": Number(default=1 + crc32(" ".join(names).encode())), **held})


class State:
    """A vector without this shape's mark, such as zeros, is that of a new client."""

    def __init__(self, shape: Record, vector: Value, broadcast: Record, patience_s: float) -> None:
        self.broadcast_shape, self.patience_s = broadcast, patience_s
        first = column(shape, "default")
        self._mark = first[0]
        held = View(shape, xp.where(xp.op("Equal", vector[0], self._mark), vector, first))
        self.tickets, self.onboard_free_at_s = held.tickets, held.onboard_free_at_s
        silence = number(column(held.broadcast.shape, "default"))
        self.receiver = Receiver(silence, held.broadcast.vector, *held.clock)
        self.statistics = [
            SimpleNamespace(**{name: own[name] for name in own.shape.fields})
            for own in held.statistics
        ]
        self.tasks = SimpleNamespace(**{name: held.tasks[name].vector for name in _TASKS})

    def vector(self) -> Value:
        return packed(
            [
                self._mark,
                self.tickets,
                self.onboard_free_at_s,
                *(getattr(self.receiver, name) for name in _CLOCK),
                *(value for own in self.statistics for value in vars(own).values()),
                *vars(self.tasks).values(),
                self.receiver.broadcast,
            ]
        )


def observer_for(model: Model) -> Any:
    return TracedObserver(model.layout).observe if model.layout else model.observe


def judge(model: Model, task: Any, options: list[Any], request: View) -> tuple[Any, ...]:
    """As `Model.judge`, by the graph that a plain export has, and whether it is blind."""
    callers = callers_features(model)

    def given(name: str) -> Value:
        if name in callers:
            row = packed([asked.features[name] for asked in request.options])
            return merge(abs(row) < LARGEST_FEATURE, row, math.nan)[None]
        row = packed([getattr(one, name) for one in ([task] if name in Task._fields else options)])
        return (truth(row) if name == "available" else row)[None]

    ports = Ports(len(options), given)
    costs, outputs, blind, outside = judged(model, ports)
    places, rows = range(len(options)), [output[0] for output in outputs]
    return (
        [costs[0][place] for place in places],
        [[row[place] for row in rows] for place in places],
        *(count((marks & ports.available)[0]) > 0 for marks in (blind, outside)),
    )
