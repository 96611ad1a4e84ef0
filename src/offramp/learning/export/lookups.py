"""The tables that a Python client keeps in lists and dicts, as look-ups by traced keys."""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from offramp.learning.export import tracing as xp
from offramp.learning.export.interpreter import interpret
from offramp.learning.export.merging import Maybe, both, either, merge, negation, number, numeric
from offramp.learning.export.records import Record, View, column, size
from offramp.learning.export.tracing import Value, op
from offramp.models.estimator import LONGEST_STAY_S
from offramp.models.layout import Layout
from offramp.models.topology import NONE, Topology
from offramp.runtime.broadcast import UNKNOWN_UNIT, Broadcast
from offramp.runtime.observer import Observer, Signal, Unit
from offramp.runtime.requests import is_amount


def count(marks: Any) -> Any:
    return marks.sum(axis=0, dtype=np.float64)


def is_told(value: Any) -> Any:
    return negation(xp.isnan(value))


def with_defaults(view: View) -> View:
    vector = view.vector
    return View(view.shape, xp.where(xp.isnan(vector), column(view.shape, "default"), vector))


def signal_of(given: View) -> Signal:
    """As `usable_signal`, and all unknown where that gives None."""
    signal = Signal(*with_defaults(given))
    amounts = (signal.up_mbps, signal.down_mbps, signal.backlog_s)
    sound = both(*(interpret(is_amount, one) for one in amounts))
    return merge(sound, signal, Signal(np.nan, np.nan))


def units_of(request: View, by_default: int) -> list[Maybe]:
    """As `usable_units`: the sound ones come first, nearest first."""
    given = with_defaults(request.units)
    shape = given.shape
    places, blank = np.arange(len(shape.labels)), column(shape, "default")
    blank[:: size(shape.item)] = places
    told = is_told(request.unit_count)
    table = xp.where(told, given.vector, blank).reshape(len(places), -1)
    numbers, distances_m, left_s = (table[:, field] for field in range(3))
    sound = both(
        xp.where(told, request.unit_count, by_default) > places,
        interpret(is_amount, numbers),
        op("Equal", op("Ceil", numbers), numbers),
        interpret(is_amount, distances_m),
        left_s >= 0,
    )
    keys = xp.where(sound, distances_m, np.inf)
    ties = both(op("Equal", keys[:, None], keys), number(places[:, None]) < places)
    ranks, in_reach = count(either(keys[:, None] < keys, ties)), count(sound)

    def nth(rank: int) -> Maybe:
        unit = View(shape.item, _first_row(table, op("Equal", ranks, rank)))
        left_s: Any = xp.minimum(unit.coverage_left_s, LONGEST_STAY_S)
        there = in_reach > rank
        its_number: Any = xp.where(there, unit.number, NONE)
        return Maybe(there, Unit(its_number, unit.distance_m, left_s, signal_of(unit.signal)))

    return [*map(nth, range(len(places)))]


def broadcast_of(given: View) -> Broadcast:
    """A part with no number at all is unknown."""

    def part(view: View, unknown: Any) -> Any:
        return merge(count(is_told(view.vector)), with_defaults(view), unknown)

    link, servers = UNKNOWN_UNIT.wlan, UNKNOWN_UNIT.servers
    tier, fields = SimpleNamespace(link=link, servers=servers), given.shape.fields
    counted = count(is_told(given.recent_tasks.vector))
    told: dict[str, Any] = {
        "recent_tasks": {
            route: merge(is_told(sent), sent, merge(counted, 0.0, np.nan))
            for route, sent in zip(fields["recent_tasks"].labels, given.recent_tasks, strict=True)
        },
        "units": _Units(given.units),
    }
    if "tiers" in fields:
        told["tiers"] = {name: part(given.tiers[name], tier) for name in fields["tiers"].labels}
    for name, shape in fields.items():
        if isinstance(shape, Record):
            told[name] = part(given[name], link if "uplink" in shape.fields else servers)
    return Broadcast(vehicles=given.vehicles, **told)


class TracedObserver(Observer):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        resources: Any = _ByRow(layout.topology, self._resource)
        self._network = self._network._replace(resources=resources)

    def _telemetry_of(self, broadcast: Broadcast) -> Any:
        return _ByRow(self._topology, lambda name, unit: self.part_of(broadcast, name, unit))

    def _resource(self, name: str, unit: Any) -> Any:
        resource = self._topology.resources[name]
        for its_unit, unusual in self._topology.exceptions.get(name, {}).items():
            resource = merge(numeric("Equal", unit, its_unit), unusual, resource)
        return resource


class _Units:
    """A broadcast's, by number."""

    def __init__(self, given: View) -> None:
        shape = given.shape
        self._item, self._table = (
            shape.item,
            with_defaults(given).vector.reshape(len(shape.labels), -1),
        )
        self.get = cache(self._get)

    def _get(self, unit: Value, untold: Any) -> Any:
        matches = op("Equal", self._table[:, 0], unit)
        return merge(count(matches), View(self._item, _first_row(self._table, matches)), untold)


class _ByRow:
    """A traced row is `first + unit × stride`, or a choice between rows, so its kind is known."""

    def __init__(self, topology: Topology, find: Callable[[str, Any], Any]) -> None:
        self._topology, self._find = topology, cache(find)

    def __getitem__(self, row: Any) -> Any:
        unit = NONE
        if isinstance(row, Value) and row.operator == "Where":
            condition, yes, no = row.operands
            return merge(condition, self[yes], self[no])
        if isinstance(row, Value) and row.operator == "Add":
            row, unit = row.operands[0], row.operands[1].operands[0]
        name, place = self._topology.place_of(int(getattr(row, "known", row)))
        return self._find(name, NONE if place == NONE else unit)

    lane = servers = __getitem__


def _first_row(table: Value, marks: Value) -> Value:
    return op("Gather", table, op("ArgMax", marks.astype(np.float32), keepdims=0), axis=0)
