"""foresight's decision, in few enough nodes to take microseconds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offramp.learning.export.graph import Value, ints
from offramp.learning.export.ports import UNJUDGED, Ports
from offramp.models.foresight import (
    HEADS,
    INPUTS,
    LEAST_SIZE,
    LEAVING,
    MOST_DEADLINES,
    MOST_LOG,
    MOST_SHARE,
    Network,
    Scales,
)
from offramp.models.layout import Layout

#: Without a broadcast, the raw value of these inputs is always 0.
_BROADCAST = {"upload_share", "download_share", "work_share", "demand", "age", "forecast_price"}


class Term(NamedTuple):
    """One of `INPUTS`: min(raw / unit, most) + shift. The unit and shift go into the weights."""

    raw: Callable[[], Value]
    unit: float = 1.0
    most: float = MOST_DEADLINES
    shift: float = 0.0


def add_foresight(ports: Ports, network: Network, layout: Layout) -> None:
    graph, scales, routes = (
        ports.graph,
        network.scales,
        np.array([offer.code for offer in layout.topology.numbered_offers]),
    )
    weights = dict(zip(INPUTS, np.moveaxis(network.weights[routes], 2, 0), strict=True))
    terms = _terms(ports, scales, routes)
    bias = weights["one"] + sum(term.shift * weights[name] for name, term in terms.items())
    silent = _BROADCAST if layout.observations == "client" else set()
    used = {
        name: term for name, term in terms.items() if weights[name].any() and name not in silent
    }

    raw = graph.op("Concat", *(term.raw() for term in used.values()), axis=1)
    held = raw.op("Min", np.repeat([term.most * term.unit for term in used.values()], len(routes)))
    seen = held.reshape(-1, len(used), len(routes)).op("Transpose", perm=[2, 0, 1])
    slopes = np.stack([weights[name] / term.unit for name, term in used.items()], axis=1)
    heads = seen @ slopes + bias[:, None]  # (options, tasks, heads)

    def head(first: int, count: int = 1) -> Value:
        return heads.op("Gather", ints(*range(first, first + count)), axis=2)

    sizes = graph.op("Concat", *(ports[name] for name in Scales._fields[:3]), axis=1)
    prices = head(HEADS.index("upload_price"), 3).op("Min", MOST_LOG).op("Exp")
    spent = (prices * (sizes / np.array(scales[:3]))) @ np.ones((3, 1))
    cost = head(HEADS.index("miss")).op("Sigmoid") + spent + head(HEADS.index("delay"))
    cost = cost.op("Transpose", perm=[1, 0, 2]).op("Flatten")
    if scales.misses_per_j:
        cost = cost + ports["energy_j"] * scales.misses_per_j
    # A comparison swallows a NaN, and so may Min and Max, depending on the runtime.
    ports.take_drawn(ports.unknown().where(UNJUDGED, cost * -network.sharpness), ports.available())


def _terms(ports: Ports, scales: Scales, routes: np.ndarray) -> dict[str, Term]:
    """As `models.foresight.inputs`. An input is declared only once a term reads it."""

    def plain(name: str) -> Callable[[], Value]:
        return lambda: ports[name]

    def in_deadlines(name: str) -> Callable[[], Value]:
        return lambda: ports[name] / ports["deadline_s"]

    def wait() -> Value:
        return (ports["delay_s"] - ports["idle_delay_s"]) / ports["deadline_s"]

    def demand() -> Value:
        once = np.diff(routes, prepend=-1) != 0  # the edge options share one count
        return ports["recent_tasks"] @ np.outer(once, np.ones(len(routes)))

    def age() -> Value:
        return ports["telemetry_age_s"] * np.ones(len(routes))

    def price() -> Value:
        size = (ports["upload_kb"] / scales.upload_kb).op("Max", LEAST_SIZE)
        return ports["price_s"] * (size / ports["deadline_s"])

    def leaving() -> Value:
        return (ports["coverage_left_s"] < ports["delay_s"] * LEAVING).as_float()

    shares = ("upload_share", "download_share", "work_share")
    return {
        "idle": Term(in_deadlines("idle_delay_s"), shift=-1),
        "wait": Term(wait),
        "compute": Term(in_deadlines("compute_s")),
        "upload_delay": Term(plain("upload_s"), scales.deadline_s),
        "download_delay": Term(plain("download_s"), scales.deadline_s),
        **{name: Term(plain(name), most=MOST_SHARE, shift=-1) for name in shares},
        "utilisation": Term(plain("utilisation_pct"), 100, math.inf),
        "demand": Term(demand, scales.tasks_per_s, MOST_SHARE, -1),
        "age": Term(age, scales.deadline_s),
        "leaving": Term(leaving),
        "forecast_price": Term(price, most=math.inf),
        "own_delay": Term(in_deadlines("own_delay_s")),
        "own_missed": Term(plain("own_missed_share")),
        "own_in_flight": Term(plain("own_in_flight"), 4),
        "own_sends": Term(plain("own_recent_sends"), 16),
    }
