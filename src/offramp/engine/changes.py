"""Timed changes, as a list of what to set in the table of resources and when."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Ints, Records
from offramp.models.layout import Layout
from offramp.scenario.changes import BandwidthChange, Outage, change_times_s
from offramp.scenario.schema import Scenario

#: The rows of the "rsu", "cell" or "link" that has some name.
RowsOf = Callable[[str, str], Ints]


class Setting(NamedTuple):
    time_s: float
    rows: Any  # an index into the resources
    values: dict[str, Any]  # by field


def timed_settings(scenario: Scenario, layout: Layout, resources: Records) -> list[Setting]:
    """In order of time. Surges are the workload's affair."""
    if not scenario.changes:
        return []
    rows_of = _rows_by_name(scenario, layout, resources)
    by_link, outages = defaultdict(list), []
    for change in scenario.changes:
        if isinstance(change, BandwidthChange):
            by_link[change.link].append(change)
        elif isinstance(change, Outage):
            outages.append(change)

    settings = _outage_settings(outages, rows_of, len(resources))
    for link, changes in by_link.items():
        times_s, rows = change_times_s(changes), rows_of("link", link)
        slowdown = np.ones(len(times_s))
        for change in changes:
            slowdown[change.span_in(times_s)] /= change.factor
        for time_s, times in zip(times_s, slowdown, strict=True):
            settings.append(Setting(time_s, rows, {"slowdown": times, "formula_stale": True}))
    return sorted(settings, key=lambda setting: setting.time_s)


def _outage_settings(outages: list[Outage], rows_of: RowsOf, rows: int) -> list[Setting]:
    """A row is up while no outage covers it."""
    settings, covering = [], np.zeros(rows, int)
    beginnings = [(outage.at_s, 1, outage) for outage in outages]
    ends = [(outage.end_s, -1, outage) for outage in outages]
    for time_s, change, outage in sorted(beginnings + ends, key=lambda event: event[0]):
        there = rows_of(*outage.target)
        covering[there] += change
        failure = {"failed_s": time_s, "free_at_s": time_s} if change > 0 else {}
        settings.append(Setting(time_s, there, {"up": covering[there] == 0, **failure}))
    return settings


def _rows_by_name(scenario: Scenario, layout: Layout, resources: Records) -> RowsOf:
    topology, units = layout.topology, {site.id: n for n, site in enumerate(scenario.sites)}

    @cache
    def rows_of(key: str, name: str) -> Ints:
        if key == "rsu":
            return np.flatnonzero(resources["site"] == units[name])
        chosen, link = np.zeros(len(resources), bool), name if key == "link" else "cell"
        for resource, kind in topology.resources.items():
            chosen[topology.rows_of(resource, len(units))] = kind.link == link
        if key == "link":  # with its cells
            return np.flatnonzero(chosen | np.isin(resources["pool"], np.flatnonzero(chosen)))
        ids = [site.id for site in scenario.links.cell.sites] if scenario.links.cell else []
        return resources["first_server"][chosen] + ids.index(name)

    return rows_of
