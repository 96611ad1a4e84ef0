"""Applications' task graphs, drawn from the top down."""

from collections.abc import Mapping

import numpy as np

from offramp.graphs.graph import Graph
from offramp.report.charts import (
    Axis,
    Chart,
    Line,
    Look,
    Mark,
    Panel,
    Points,
    Texts,
    segments,
    shortened,
)
from offramp.report.looks import ROUTES

MOST_GRAPHS, MOST_SUBTASKS = 4, 300
_WIDTH, _ROW, _TALLEST = 1000, 130, 1800
#: About how many letters fit across a panel on a phone.
_LETTERS = 54
_KINDS = {
    "may be offloaded": Look("#566170", "circle"),
    "pinned to the vehicle": Look(ROUTES["local"].colour),
}


def graphs_chart(graphs: Mapping[str, Graph]) -> Chart | None:
    drawn = [named for named in graphs.items() if len(named[1].names) - 2 <= MOST_SUBTASKS]
    panels = [_panel(*named) for named in drawn[:MOST_GRAPHS]]
    caption = "Each subtask waits for those above it. The larger its mark, the more work it has."
    return Chart(caption, panels, _KINDS, columns=2) if panels else None


def _panel(application: str, graph: Graph) -> Panel:
    """The first and last subtasks only stand for the vehicle, and are left out."""
    names, subtasks, edges = graph.names[1:-1], graph.subtasks[1:-1], graph.edges
    inner = edges[(edges.source > 0) & (edges.target <= len(names))]
    sources, targets = inner.source - 1, inner.target - 1
    depth, x = np.zeros(len(names), int), np.zeros(len(names))
    for source, target in zip(sources, targets, strict=True):
        depth[target] = max(depth[target], depth[source] + 1)
    rows, abreast = depth.max() + 1, np.bincount(depth)
    for row in range(rows):  # each goes as nearly under its parents as the order allows
        own = np.flatnonzero(depth == row)
        wanted = [x[sources[targets == one]].mean() if row else 0 for one in own]
        x[own[np.argsort(wanted, kind="stable")]] = _WIDTH * (np.arange(len(own)) + 0.5) / len(own)
    step = min(_ROW, _TALLEST / rows)
    y = step * (rows - depth - 0.5)

    work_gi, roomy = subtasks.work_gi, step == _ROW
    sizes = np.rint(4 + (10 if roomy else 3) * np.sqrt(work_gi / (work_gi.max() or 1)))
    across, up = (segments(axis[sources], axis[targets]) for axis in (x, y))
    marks: list[Mark] = [Line(across, up, "#b4bac4", width=1)]
    for name, one, *place, size in zip(names, subtasks, x, y, sizes, strict=True):
        look, tip = [*_KINDS.values()][int(one.pinned)], f"{name}: {one.work_gi:.3g} GI"
        marks.append(Points([place[0]], [place[1]], look.colour, look.symbol, size, [tip]))
    letters = _LETTERS // abreast[depth]
    named = np.flatnonzero((letters >= 8) & roomy)
    texts = [shortened(names[one], letters[one] - 1) for one in named]
    marks.append(Texts(x[named], y[named], texts, dy=14, halo=True))
    axes = Axis("", 0, _WIDTH, ticks=()), Axis("", -40, step * rows, ticks=())
    return Panel(*axes, marks, application, None)
