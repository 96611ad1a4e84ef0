"""A task graph, checked and laid out as the arrays that the engine and planners read."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import NamedTuple

import numpy as np

from offramp.arrays import Records, record_type, records
from offramp.messages.errors import InputError, suggest

MAX_SUBTASKS, MAX_EDGES = 5000, 50_000
#: The first and last subtask of every graph. They stand for the vehicle, which holds the inputs
#: and wants the results.
START, END = "(start)", "(end)"

SUBTASK = record_type(
    work_gi=float,
    pinned=bool,
    # Its edges out are a run of rows. Those in are named by `nth_in` in another run.
    **dict.fromkeys(("first_out", "end_out", "first_in", "end_in"), np.int32),
    # If the rest of its longest path went where it goes: their work, and what the vehicle would
    # send to the later ones and get back from all.
    **dict.fromkeys(("path_gi", "path_input_kb", "path_result_kb"), float),
)
EDGE = record_type(
    **dict.fromkeys(("source", "target", "nth_in"), np.int32),
    kb=float,
    # The run of edges that carry the same data.
    **dict.fromkeys(("first_alike", "end_alike"), np.int32),
    only_to_vehicle=bool,  # to any other place it carries nothing
)


class Subtask(NamedTuple):
    work_gi: float
    pinned: bool = False


class Edge(NamedTuple):
    """Edges from one subtask carry the same data if they agree in `kb` and `data`."""

    source: str
    target: str
    kb: float = 0.0
    data: Hashable = None
    only_to_vehicle: bool = False


@dataclass(frozen=True, eq=False)
class Graph:
    """Subtasks are numbered by falling upward rank, so each comes after all that it waits for."""

    names: tuple[str, ...]
    subtasks: Records
    edges: Records

    @cached_property
    def work_gi(self) -> float:
        """This and the sizes are those of offloading all that is not pinned to one place."""
        return float(self.subtasks.work_gi[~self.subtasks.pinned].sum())

    @cached_property
    def upload_kb(self) -> float:
        return self.crossing_kb(self.subtasks.pinned)[0]

    @cached_property
    def download_kb(self) -> float:
        return self.crossing_kb(self.subtasks.pinned)[1]

    def crossing_kb(self, on_vehicle: np.ndarray) -> tuple[float, float]:
        """The data that goes up and comes down, if all the other subtasks are in one place."""
        edges = self.edges
        sent, read = on_vehicle[edges.source], on_vehicle[edges.target]
        up, down = sent & ~read & ~edges.only_to_vehicle, ~sent & read
        up_kb, down_kb = (edges.kb[np.unique(edges.first_alike[way])].sum() for way in (up, down))
        return float(up_kb), float(down_kb)


def build_graph(subtasks: Mapping[str, Subtask], edges: Sequence[Edge]) -> Graph:
    """Edges may start at START and lead to END. Raises InputError."""
    check_size(list(subtasks), len(edges))
    if not subtasks:
        raise InputError("the graph has no subtasks. Add one.")
    for name in subtasks.keys() & {START, END}:
        raise InputError(f"'{name}' stands for the vehicle. Give the subtask another name.")
    every = {START: Subtask(0.0, pinned=True), **subtasks, END: Subtask(0.0, pinned=True)}
    for edge in edges:
        for name in {edge.source, edge.target} - every.keys():
            raise InputError(
                f"the edge from '{edge.source}' to '{edge.target}' names '{name}', which is no"
                f" subtask. {suggest(name, subtasks)}"
            )
    edges = _with_ends(subtasks, _behind_results(dict.fromkeys(edges)))
    names = _by_rank(every, edges)
    rows = records(
        len(names),
        SUBTASK,
        work_gi=[every[name].work_gi for name in names],
        pinned=[every[name].pinned for name in names],
    )
    graph = Graph(names, rows, _edge_rows(names, edges))
    for way, ends in (("out", graph.edges.source), ("in", np.sort(graph.edges.target))):
        bounds = np.searchsorted(ends, np.arange(len(names) + 1))
        rows[f"first_{way}"], rows[f"end_{way}"] = bounds[:-1], bounds[1:]
    _follow_paths(graph)
    return graph


def check_size(names: Sequence[str], edges: int) -> None:
    if len(names) > MAX_SUBTASKS:
        raise InputError(
            f"the graph passes the limit of {MAX_SUBTASKS:,} subtasks at '{names[MAX_SUBTASKS]}'."
            " Merge some."
        )
    if edges > MAX_EDGES:
        raise InputError(f"the graph has {edges:,} edges, and the limit is {MAX_EDGES:,}.")


def _behind_results(edges: Iterable[Edge]) -> list[Edge]:
    """The vehicle learns that a subtask is done from its result, if it has one."""
    edges = list(edges)
    results = {edge.source: edge for edge in edges if edge.target == END and edge.kb}
    return [
        results[edge.source]._replace(target=edge.target, only_to_vehicle=True)
        if not edge.kb and edge.source in results
        else edge
        for edge in edges
    ]


def _with_ends(names: Iterable[str], edges: list[Edge]) -> list[Edge]:
    sources, targets = {edge.source for edge in edges}, {edge.target for edge in edges}
    entries = [Edge(START, name) for name in names if name not in targets]
    return edges + entries + [Edge(name, END) for name in names if name not in sources]


def _by_rank(subtasks: Mapping[str, Subtask], edges: Sequence[Edge]) -> tuple[str, ...]:
    """By the most work on any path from each to the end, then by the most edges on one."""
    children: dict[str, list[str]] = {name: [] for name in subtasks}
    for edge in edges:
        children[edge.source].append(edge.target)
    try:
        upward = list(TopologicalSorter(children).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = " → ".join(cycle if len(cycle) < 12 else [*cycle[:10], "…", cycle[-1]])
        raise InputError(f"subtasks wait for each other in a cycle: {shown}. Cut it.") from None
    rank: dict[str, tuple[float, int]] = {}
    for name in upward:
        later = [rank[child] for child in children[name]] or [(0.0, 0)]
        rank[name] = subtasks[name].work_gi + max(later)[0], 1 + max(depth for _, depth in later)
    return tuple(sorted(subtasks, key=rank.__getitem__, reverse=True))


def _edge_rows(names: Sequence[str], edges: Sequence[Edge]) -> Records:
    """By source, and with the data first that is wanted first."""
    number, alike = {name: place for place, name in enumerate(names)}, defaultdict(list)
    for edge in sorted(edges, key=lambda edge: (number[edge.source], number[edge.target])):
        alike[edge.source, edge.kb, edge.data].append(edge)
    ordered = [edge for run in alike.values() for edge in run]
    lengths = [len(run) for run in alike.values()]
    ends = np.cumsum(lengths)
    targets = [number[edge.target] for edge in ordered]
    return records(
        len(ordered),
        EDGE,
        source=[number[edge.source] for edge in ordered],
        target=targets,
        nth_in=np.argsort(targets, kind="stable"),
        kb=[edge.kb for edge in ordered],
        first_alike=np.repeat(ends - lengths, lengths),
        end_alike=np.repeat(ends, lengths),
        only_to_vehicle=[edge.only_to_vehicle for edge in ordered],
    )


def _follow_paths(graph: Graph) -> None:
    work_gi, pinned = graph.subtasks.work_gi.tolist(), graph.subtasks.pinned.tolist()
    edges = graph.edges[["source", "target", "kb", "first_alike", "only_to_vehicle"]].tolist()
    input_kb, paths = [0.0] * len(pinned), [(0.0, 0.0, 0.0)] * len(pinned)
    for source, target, kb, _, only_to_vehicle in edges:
        input_kb[target] += kb * (pinned[source] and not only_to_vehicle)
    for source, run in groupby(reversed(edges), key=lambda edge: edge[0]):
        out = list(run)
        result_kb = sum({data: kb for _, target, kb, data, _ in out if pinned[target]}.values())
        onward = (target for _, target, *_ in out if not pinned[target])
        later = max(onward, key=paths.__getitem__, default=0)  # START's are still nothing
        later_gi, later_in_kb, later_out_kb = paths[later]
        paths[source] = (
            work_gi[source] + later_gi,
            input_kb[later] + later_in_kb,
            result_kb + later_out_kb,
        )
    rows = graph.subtasks
    rows.path_gi, rows.path_input_kb, rows.path_result_kb = np.array(paths).T
