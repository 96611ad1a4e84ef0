"""Where tasks went at one point, and where they were missed: by route, by unit and on the map."""

from dataclasses import replace

import numpy as np

from offramp.models.observation import route_key
from offramp.report.bars import bars, stacks
from offramp.report.charts import Chart, Look, Panel
from offramp.report.looks import ROUTES
from offramp.report.page import Part
from offramp.report.point import OUTAGE, Point, change_times, share
from offramp.report.scenes import Scenes
from offramp.report.tables import cell

MOST_UNITS, MOST_OUTAGES = 10, 3
_BAR = "#566170"


def where_part(point: Point, scenes: Scenes) -> Part:
    figures, options = {}, point.scenario.options
    if len(options) > 1:
        figures["routes"] = _routes(point)
    if point.has("missed_by_unit") and len(point.scenario.sites) > 1:
        panels = [
            _by_unit(point, p) for p in point.results if point.total(p, "missed_by_unit").any()
        ]
        caption = (
            "The units with most misses, by the share missed of the tasks sent through each."
            " In brackets is the unit's share of all the policy's misses."
        )
        keys = {"has an outage": Look(OUTAGE)} if point.outages else {}
        figures["misses-by-unit"] = Chart(caption, panels, keys, columns=2)
    if point.watched:
        figures["misses-map"] = scenes.misses_map(point)
    meanings = {
        route: ROUTES[route].meaning if route in ROUTES else "A further tier of servers."
        for route in options
    }
    said = {policy: text for policy in point.results if (text := _in_words(point, policy))}
    return Part(
        "Where",
        figures=figures,
        terms=meanings if options[1:] else {},
        point=point.number,
        said=said,
    )


def _routes(point: Point) -> Chart:
    rows = [point.results[policy] for policy in point.looks]
    parts = {
        route: (point.route_colours[route], [row[route_key(route)] or 0 for row in rows])
        for route in point.scenario.options
    }
    unsent = 100 - np.sum([shares for _, shares in parts.values()], axis=0)
    parts["no option in reach"] = "#333333", list(np.where(unsent > 1e-6, unsent, 0))
    caption = "Where each policy sent its tasks."
    if point.scenario.graphs:
        caption += " A graph counts, here and at a unit, where its heaviest unpinned subtask went."
    return stacks(caption, "Share of tasks (%)", [*point.keys], parts)


def _by_unit(point: Point, policy: str) -> Panel:
    tasks, missed = (point.total(policy, f"{what}_by_unit") for what in ("tasks", "missed"))
    worst = [unit for unit in np.argsort(-missed, kind="stable")[:MOST_UNITS] if missed[unit]]
    worst.sort(key=lambda unit: -missed[unit] / tasks[unit])
    sites, missed_pct = point.scenario.sites, 100 * missed[worst] / tasks[worst]
    names, shares = [sites[unit].id for unit in worst], missed[worst] / _all_missed(point, policy)
    texts = [f"{cell(pct)} ({share(part)})" for pct, part in zip(missed_pct, shares, strict=True)]
    colours = [OUTAGE if name in point.outages else _BAR for name in names]
    panel = bars("Missed (%)", names, missed_pct, colours, texts)
    return replace(panel, title=point.comparison.label(policy), policy=policy)


def _all_missed(point: Point, policy: str) -> float:
    return float(
        np.rint(point.by_seed(policy, "missed_pct") @ point.by_seed(policy, "tasks") / 100)
    )


def _in_words(point: Point, policy: str) -> str:
    if not (point.has("missed_by_unit") and (every := _all_missed(point, policy))):
        return ""
    by_route, sentences = point.total(policy, "missed_by_route"), []
    if by_route.any() and len(point.scenario.options) == 1:
        sentences.append(f"had only the route {point.scenario.options[0]}.")
    elif by_route.any():
        route = int(by_route.argmax())
        sent = point.results[policy][route_key(name := point.routes[route])] / 100
        sentences.append(
            f"had {share(by_route[route] / every)} of its misses on {name},"
            f" which took {share(sent)} of its tasks."
        )
    else:
        sentences.append("missed only tasks that had no option in reach.")
    tasks, missed = (point.total(policy, f"{what}_by_unit") for what in ("tasks", "missed"))
    ids = [site.id for site in point.scenario.sites]
    worst = [int(missed.argmax())] * bool(missed.any() and ids[1:])
    for unit in dict.fromkeys([*worst, *map(ids.index, [*point.outages][:MOST_OUTAGES])]):
        outage = point.outages.get(ids[unit])
        name = f"Unit {ids[unit]}" + (f", down {change_times(outage)}," if outage else "")
        had = f"{'the most, ' * (unit in worst)}{share(missed[unit] / every)} of its misses"
        rate = f": {cell(100 * missed[unit] / (tasks[unit] or 1))}% of the tasks sent through it"
        sentences.append(f"{name} had {had}{rate}." if missed[unit] else f"{name} had none.")
    return " ".join(sentences)
