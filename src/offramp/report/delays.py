"""How long tasks took at one point, beside their deadlines."""

from collections import defaultdict

import numpy as np

from offramp.models.histogram import delay_bin_edges_s
from offramp.models.observation import DELAY_PARTS
from offramp.report.bars import stacks
from offramp.report.charts import Axis, Chart, Line, Mark, Panel, Points, Span, log_axis, shortened
from offramp.report.looks import DELAY_COLOURS
from offramp.report.page import Part
from offramp.report.point import Point
from offramp.report.tables import cell
from offramp.scenario.distributions import Distribution
from offramp.scenario.replayed import ReplayedTasks

MOST_DEADLINES = 6
_EDGES_S = np.array(delay_bin_edges_s())


def delays_part(point: Point) -> Part:
    rows = [point.results[policy] for policy in point.looks]
    parts = {
        key.removesuffix("_s").replace("_", " "): (colour, [row[key] for row in rows])
        for key, colour in zip(DELAY_PARTS, DELAY_COLOURS, strict=True)
    }
    caption = "What the delay of finished tasks is made of. On the right is its mean."
    caption += " Of a task with parts, it is the critical path's." * point.scenario.divided
    totals = [f"{cell(row['delay_s'])} s" for row in rows]
    figures = {
        "delay-distribution": _distribution(point),
        "delay-parts": stacks(caption, "Share of the delay (%)", [*point.keys], parts, totals),
    }
    return Part("How long tasks took", figures=figures, point=point.number)


def _distribution(point: Point) -> Chart:
    counts = {policy: point.total(policy, "delay_counts") for policy in point.looks}
    deadlines = _deadlines(point)
    used_s = [s for one in counts.values() for s in _EDGES_S[one > 1e-4 * one.sum()]]
    used_s += [s for span in deadlines for s in span[:2]]
    axis = log_axis(
        "Delay (s)", min(used_s, default=_EDGES_S[0]), max(used_s, default=_EDGES_S[-1])
    )
    # The last bin holds every longer delay too.
    shown = np.flatnonzero((axis.low <= _EDGES_S[:-1]) & (_EDGES_S[:-1] <= axis.high))
    marks: list[Mark] = []
    for number, (policy, look) in enumerate(point.looks.items()):
        done_pct = (100 * counts[policy].cumsum() / point.total(policy, "tasks")).round(2)
        some = shown[3 * number % 12 :: max(len(shown) // 6, 1)]
        marks.append(Line(_EDGES_S[shown], done_pct[shown], look.colour, look.dashes))
        marks.append(Points(_EDGES_S[some], done_pct[some], look.colour, look.symbol, size=6))
    caption = (
        "The share of tasks that finished within each delay. A curve ends below 100% by the share"
        " that was dropped or took over 100 s."
    )
    if isinstance(point.scenario.workload, ReplayedTasks):
        caption += " The deadlines are the applications'. A row of the task table may have its own."
    finished = Axis("Tasks finished (%)", 0, 102, ticks=[(n, str(n)) for n in range(0, 101, 25)])
    return Chart(caption, [Panel(axis, finished, marks, spans=deadlines)], point.keys)


def _deadlines(point: Point) -> list[Span]:
    """One that is drawn for each task shows as its range, or if that has no end as its mean."""
    names = defaultdict(list)
    for name, application in point.scenario.applications.items():
        deadline_s = application.deadline_s
        drawn = deadline_s.values if isinstance(deadline_s, Distribution) else [deadline_s]
        names[min(drawn), max(drawn)].append(name)
    spans: list[Span] = []
    for (least_s, most_s), its in sorted(names.items()):
        when = f"{least_s:g}" + f" to {most_s:g}" * (most_s > least_s)
        whose = f" of {shortened(', '.join(its), 30)}" * (len(names) > 1)
        label = f"deadline{whose}: {when} s" * (len(spans) < MOST_DEADLINES)
        spans.append(Span(least_s, most_s, label))
    return spans
