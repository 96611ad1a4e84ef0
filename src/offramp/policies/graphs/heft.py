"""Heterogeneous earliest finish time (Topcuoglu, Hariri and Wu, IEEE TPDS 13(3), 2002).

Subtasks are taken by falling upward rank, and each goes where it would finish first. Here links
queue as processors do, both start from the loads that the vehicle knows of, and a subtask has not
finished until what it owes the vehicle is there.
"""

import math
from collections.abc import Sequence

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.kernels import inline, kernel
from offramp.engine.graph_views import Planning
from offramp.models.observation import Option, Task
from offramp.models.topology import NONE
from offramp.policies.graphs.schedule import Desk, clear, moves, new_desk, serve
from offramp.policies.rules import LeastDelay


class Heft(LeastDelay):
    """A task without a graph goes where it would finish first, too."""

    def plan(self, task: Task, options: Sequence[Option], graph: Planning) -> None:
        place_by_heft(graph)


@kernel
def upward_ranks(graph: Planning) -> Floats:
    """The longest path from each subtask to the end, by mean times."""
    usable = np.flatnonzero(graph.processors != NONE)
    s_per_kb, pairs = 0.0, 0
    for source in usable:
        for target in usable:
            pairs += graph.processors[source] != graph.processors[target]
            for row in graph.hops[source, target]:
                if row == NONE:
                    break
                s_per_kb += graph.resources[row].s_per_unit
    ranks_s = np.zeros(len(graph.subtasks))
    for nth in range(len(ranks_s) - 1, -1, -1):
        subtask = graph.subtasks[nth]
        for number in range(subtask.first_out, subtask.end_out):
            sending_s = graph.size_kb[number] * s_per_kb / max(pairs, 1)
            ranks_s[nth] = max(ranks_s[nth], sending_s + ranks_s[graph.edges[number].target])
        for option in usable:
            ranks_s[nth] += graph.compute_s[nth, graph.home if subtask.pinned else option] / len(
                usable
            )
    return ranks_s


@kernel
def place_by_heft(graph: Planning) -> float:
    """Fill the placement, and return the makespan that HEFT expects."""
    desk, trial = new_desk(graph), new_desk(graph)
    clear(graph, desk)
    done_s = np.zeros(len(graph.subtasks))
    arrived_s = np.full((len(graph.edges), len(graph.resources)), math.inf)  # by data and place
    # Of equal ranks the lower number goes first, so parents still come before their children.
    for nth in np.argsort(-upward_ranks(graph), kind="mergesort"):
        best, best_s, pinned = graph.home, math.inf, graph.subtasks[nth].pinned
        for option in range(len(graph.processors) + 1):  # the last turn books the best
            booking = option == len(graph.processors)
            if booking or not (pinned or graph.processors[option] == NONE):
                for row in range(len(desk.free_s)):
                    for slot in range(desk.free_s.shape[1]):
                        trial.free_s[row, slot] = desk.free_s[row, slot]
                graph.placement[nth] = best if booking else option
                end_s = _finish_s(
                    graph, desk if booking else trial, done_s, arrived_s, nth, booking
                )
                if end_s < best_s and not booking:
                    best, best_s = option, end_s
    return done_s[-1]


@inline
def _finish_s(
    graph: Planning, desk: Desk, done_s: Floats, arrived_s: Floats, nth: int, booking: bool
) -> float:
    subtask, option, ready_s = graph.subtasks[nth], graph.placement[nth], 0.0
    for row in range(subtask.first_in, subtask.end_in):
        number = graph.edges[row].nth_in
        ready_s = max(ready_s, _arrival_s(graph, desk, done_s, arrived_s, number, option, booking))
    end_s = serve(graph, desk, graph.processors[option], ready_s, graph.compute_s[nth, option])
    done_s[nth], sent = end_s, NONE
    for number in range(subtask.first_out, subtask.end_out):
        edge = graph.edges[number]
        if graph.subtasks[edge.target].pinned and edge.first_alike != sent:
            home_s = _arrival_s(graph, desk, done_s, arrived_s, number, graph.home, booking)
            end_s, sent = max(end_s, home_s), edge.first_alike
    return end_s


@inline
def _arrival_s(
    graph: Planning,
    desk: Desk,
    done_s: Floats,
    arrived_s: Floats,
    number: int,
    option: int,
    booking: bool,
) -> float:
    edge = graph.edges[number]
    source, time_s = graph.placement[edge.source], done_s[edge.source]
    if not moves(graph, number, source, option):
        return time_s
    copy = edge.first_alike, graph.processors[option]
    if arrived_s[copy] < math.inf:
        return arrived_s[copy]
    for row in graph.hops[source, option]:
        if row == NONE:
            break
        sending_s = graph.size_kb[number] * graph.resources[row].s_per_unit
        time_s = serve(graph, desk, row, time_s, sending_s)
    if booking:
        arrived_s[copy] = time_s
    return time_s
