"""Timed changes, as a list of what to set in the table of resources and when."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Records
from offramp.models.layout import Layout
from offramp.scenario.changes import BandwidthChange, Outage, change_times_s
from offramp.scenario.schema import Scenario


class Setting(NamedTuple):
    time_s: float
    rows: Any  # an index into the resources
    values: dict[str, Any]  # by field


def timed_settings(scenario: Scenario, layout: Layout, resources: Records) -> list[Setting]:
    """In order of time. Surges are the workload's affair."""
    by_link, by_unit = defaultdict(list), defaultdict(list)
    for change in scenario.changes:
        if isinstance(change, BandwidthChange):
            by_link[change.link].append(change)
        elif isinstance(change, Outage):
            by_unit[change.rsu].append(change)

    settings, sites = [], scenario.sites if by_link or by_unit else []
    for name, kind in layout.topology.resources.items():
        if changes := by_link.get(kind.link):
            times_s, rows = change_times_s(changes), layout.topology.rows_of(name, len(sites))
            slowdown = np.ones(len(times_s))
            for change in changes:
                slowdown[change.span_in(times_s)] /= change.factor
            for time_s, times in zip(times_s, slowdown, strict=True):
                settings.append(Setting(time_s, rows, {"slowdown": times, "formula_stale": True}))

    by_site = np.argsort(resources["site"], kind="stable") if by_unit else np.zeros(0, int)
    starts = np.searchsorted(resources["site"][by_site], np.arange(len(sites) + 1))
    for unit, site in enumerate(sites):
        if outages := by_unit.get(site.id):
            times_s, there = change_times_s(outages), by_site[starts[unit] : starts[unit + 1]]
            up = np.ones(len(times_s), bool)
            for outage in outages:
                up[outage.span_in(times_s)] = False
            for time_s, is_up in zip(times_s, up, strict=True):
                failure = {} if is_up else {"failed_s": time_s, "free_at_s": time_s}
                settings.append(Setting(time_s, there, {"up": is_up, **failure}))
    return sorted(settings, key=lambda setting: setting.time_s)
