"""What a placement would take: the engine's rules for one task, over the loads that it knows.

Every resource serves in order of arrival. The vehicle's own backlog drains as time passes. That of
a shared resource does not, since others keep coming, so each job meets it anew.
"""

from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records, Signed
from offramp.arrays.kernels import inline, kernel
from offramp.engine.graph_views import Planning
from offramp.engine.heaps import insert, remove
from offramp.engine.state import NODE
from offramp.models.topology import NONE

#: A pool with more free cores than this is taken to have enough.
MOST_SLOTS = 8


class Desk(NamedTuple):
    """Room to work in. Jobs are numbered with the subtasks first, and then the edges."""

    free_s: Floats  # (resources, MOST_SLOTS)
    used_s: Floats  # by resource
    events: Records  # a NODE by job
    progress: Ints  # by job: the edges that a subtask waits for, or the hops that data has begun


@kernel
def new_desk(graph: Planning) -> Desk:
    jobs, resources = len(graph.subtasks) + len(graph.edges), len(graph.resources)
    return Desk(
        np.zeros((resources, MOST_SLOTS)),
        np.zeros(resources),
        np.empty(jobs, NODE),
        np.zeros(jobs, np.int64),
    )


@inline
def clear(graph: Planning, desk: Desk) -> None:
    for row in range(len(desk.used_s)):
        desk.used_s[row] = 0.0
        for slot in range(MOST_SLOTS):
            desk.free_s[row, slot] = graph.resources[row].wait_s


@inline
def serve(graph: Planning, desk: Desk, row: int, now_s: float, service_s: float) -> float:
    """Book a resource, and return when the job will have left it."""
    resource, free_s, first = graph.resources[row], desk.free_s, 0
    start_s = now_s + resource.wait_s * (row != graph.processors[graph.home])
    if resource.slots <= MOST_SLOTS:
        for slot in range(1, int(resource.slots)):
            first = slot if free_s[row, slot] < free_s[row, first] else first
        start_s = max(start_s, free_s[row, first])
        free_s[row, first] = start_s + service_s
    desk.used_s[row] += service_s
    return start_s + service_s + resource.propagation_s


@inline
def moves(graph: Planning, number: int, source: int, target: int) -> bool:
    """Whether an edge has data to move from one option to another."""
    there, edge = graph.processors[target], graph.edges[number]
    wanted = not edge.only_to_vehicle or there == graph.processors[graph.home]
    return graph.size_kb[number] > 0 and wanted and graph.processors[source] != there


@kernel
def makespan_s(graph: Planning, placement: Ints, desk: Desk) -> float:
    """`desk.used_s` is left with how long it would keep each resource."""
    subtasks, edges, events, progress = graph.subtasks, graph.edges, desk.events, desk.progress
    clear(graph, desk)
    for nth in range(len(subtasks)):
        progress[nth] = subtasks[nth].end_in - subtasks[nth].first_in
    head, age, now_s = Signed(insert(events, NONE, 0, 0.0, 0)), 1, 0.0
    while head != NONE:
        job, now_s = head, events[head].rank
        head, computed = Signed(remove(events, head, head)), job < len(subtasks)
        # A subtask sends all its edges. Data takes its next hop, or reaches all who wait for it.
        first, end = job - len(subtasks), job - len(subtasks) + 1
        if computed:
            first, end = Signed(subtasks[job].first_out), Signed(subtasks[job].end_out)
        elif _next_hop(graph, placement, first, progress[job]) == NONE:
            end = Signed(edges[first].end_alike)
        for number in range(first, end):
            edge, own = edges[number], len(subtasks) + number
            moving = moves(graph, number, placement[edge.source], placement[edge.target])
            if computed:
                progress[own] = 0
                if moving and _leader(graph, placement, number) != number:
                    continue
            elif not (moving and _leader(graph, placement, number) == first):
                continue
            row = NONE
            if moving and (computed or number == first):
                row = _next_hop(graph, placement, number, progress[own])
            if row != NONE:
                progress[own] += 1
                service_s = graph.size_kb[number] * graph.resources[row].s_per_unit
            else:
                own = Signed(edge.target)
                progress[own] -= 1
                if progress[own] or own == len(subtasks) - 1:
                    continue
                row, service_s = (
                    graph.processors[placement[own]],
                    graph.compute_s[own, placement[own]],
                )
            due_s = serve(graph, desk, row, now_s, service_s)
            head, age = Signed(insert(events, head, own, due_s, age)), age + 1
    return now_s


@inline
def _next_hop(graph: Planning, placement: Ints, number: int, begun: int) -> int:
    edge = graph.edges[number]
    return graph.hops[placement[edge.source], placement[edge.target], begun]


@inline
def _leader(graph: Planning, placement: Ints, number: int) -> int:
    """The first of the edges that take the same data to the same place, which carries it."""
    edge = graph.edges[number]
    source, there = placement[edge.source], graph.processors[placement[edge.target]]
    for alike in range(edge.first_alike, number):
        target = placement[graph.edges[alike].target]
        if graph.processors[target] == there and moves(graph, alike, source, target):
            return alike
    return number
