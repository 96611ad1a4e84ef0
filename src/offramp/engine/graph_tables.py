"""A scenario's task graphs, laid out as the arrays of an empty world."""

from itertools import accumulate, product
from typing import Any

import numpy as np

from offramp.arrays import Records, copied, records
from offramp.engine import state
from offramp.engine.state import Graphs
from offramp.graphs.graph import EDGE, SUBTASK
from offramp.messages.errors import InputError
from offramp.models.routes import between
from offramp.models.topology import NONE, Amount, Step, Topology
from offramp.scenario.schema import Scenario
from offramp.workload.requests import REQUEST

FIRST_FLIGHTS, MAX_FLIGHT_BYTES = 16, 2 * 10**9
_BY_FLIGHT = ("flights", "parts", "deliveries")


def steps_of_parts(topology: Topology) -> dict[Any, list[Step]]:
    """By route, its step of work alone. By pair of routes, the way from one to the other."""
    routes = [route for route, plan in topology.plans.items() if plan]
    works = {
        route: [step for step in topology.plans[route] if step.amount == Amount.WORK]
        for route in routes
    }
    return {**works, **{(a, b): between(a, b, topology) for a, b in product(routes, routes)}}


def lay_graphs(scenario: Scenario, topology: Topology) -> Graphs | None:
    """The world's steps must go on with `steps_of_parts`."""
    if not scenario.divided:
        return None
    graphs, plans = scenario.graphs, steps_of_parts(topology)
    kinds = records(len(scenario.applications), state.GRAPH_KIND)
    subtasks, edges = [records(0, SUBTASK)], [records(0, EDGE)]
    for kind, name in zip(kinds, scenario.applications, strict=True):
        if graph := graphs.get(name):
            kind.first_subtask, kind.first_edge = sum(map(len, subtasks)), sum(map(len, edges))
            kind.subtasks, kind.edges = len(graph.subtasks), len(graph.edges)
            kind.upload_kb, kind.download_kb = graph.upload_kb, graph.download_kb
            kind.work_gi = graph.work_gi
            subtasks.append(graph.subtasks)
            edges.append(graph.edges)

    firsts = accumulate(map(len, plans.values()), initial=len(topology.steps))
    first, routes = dict(zip(plans, firsts, strict=False)), [one.route for one in topology.offers]
    ways = records((len(routes),) * 2, state.WAY_BETWEEN)
    for (a, source), (b, target) in product(enumerate(routes), repeat=2):
        if (source, target) in plans:
            ways[a, b] = first[source, target], first[source, target] + len(plans[source, target])
    most_subtasks, most_edges = kinds.subtasks.max(), kinds.edges.max()
    most_hops = max(map(len, plans.values()))
    return Graphs(
        kinds,
        np.concatenate(subtasks, dtype=SUBTASK).view(np.recarray),
        np.concatenate(edges, dtype=EDGE).view(np.recarray),
        works=np.array([first.get(route, NONE) for route in routes]),
        ways=ways,
        flights=records(FIRST_FLIGHTS, state.FLIGHT),
        spare_flights=np.arange(FIRST_FLIGHTS),
        parts=records((FIRST_FLIGHTS, most_subtasks), state.PART),
        deliveries=np.zeros((FIRST_FLIGHTS, most_edges), np.int8),
        request=records(1, REQUEST),
        placement=np.zeros(most_subtasks, int),
        size_kb=np.zeros(most_edges),
        compute_s=np.zeros((most_subtasks, len(routes))),
        loads=records(len(topology.common) + (len(topology.at_unit) + 2) * len(routes), state.LOAD),
        processors=np.zeros(len(routes), int),
        hops=np.full((len(routes), len(routes), most_hops + 1), NONE),
        spans=records(0, state.SPAN),
    )


def own_graphs(unused: Graphs) -> Graphs:
    """Copies, which a run may change."""
    return Graphs._make(
        copied(rows) if rows.dtype.names and rows.size else rows.copy() for rows in unused
    )


def with_more_flights(graphs: Graphs, name: str) -> Graphs:
    """Twice as many, for when none is spare. The new ones are the first of `spare_flights`."""
    count = len(graphs.flights)
    if 2 * sum(getattr(graphs, key).nbytes for key in _BY_FLIGHT) > MAX_FLIGHT_BYTES:
        raise InputError(f"{name}: over {count:,} task graphs are under way. Lower the load.")
    longer = {key: doubled(getattr(graphs, key)) for key in _BY_FLIGHT}
    return graphs._replace(**longer, spare_flights=np.arange(2 * count)[::-1].copy())


def doubled(rows: Records) -> Records:
    longer = np.zeros((2 * len(rows), *rows.shape[1:]), rows.dtype).view(type(rows))
    longer[: len(rows)] = rows
    return longer
