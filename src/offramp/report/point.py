"""One point of a study, with all that a close look at it needs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from offramp.models.observation import ROUTE_NAMES, route_names
from offramp.report.charts import Look, Span
from offramp.report.comparison_figures import drawn_looks, labelled
from offramp.report.looks import link_name, resource_name, route_colours
from offramp.scenario.changes import BandwidthChange, Outage, Timed
from offramp.scenario.loader import load_scenario
from offramp.study.comparison import Comparison

OUTAGE, OTHER_CHANGE = "#b00020", "#7a5c00"


class Point:
    def __init__(
        self, comparison: Comparison, number: int, looks: Mapping[str, Look] | None = None
    ) -> None:
        self.comparison, self.number = comparison, number
        self.scenario = load_scenario(comparison.scenario, comparison.points[number])
        #: By policy, for those that have runs here.
        self.results = {row["policy"]: row for row in comparison.results if row["point"] == number}
        self.looks = {
            p: x for p, x in (looks or drawn_looks(comparison)).items() if p in self.results
        }
        self.keys = labelled(comparison, self.looks)
        runs = (comparison.replay or {}).get("runs", ())
        self.watched: dict[str, Any] = {r["policy"]: r for r in runs if r["point"] == number}
        self.routes = route_names(self.scenario.options)
        self.route_colours = route_colours([*ROUTE_NAMES, *comparison.scenario.tiers, *self.routes])

    def has(self, column: str) -> bool:
        """Results that an earlier release stored lack some."""
        return column in self.comparison.runs

    def resource_name(self, key: str) -> str:
        both_ways = key == "wlan.uplink" and self.scenario.links.wlan.access == "802.11p"
        return "radio channel" if both_ways else resource_name(key)

    def by_seed(self, policy: str, column: str) -> Any:
        return np.array(self.comparison.runs_of(policy, self.number)[column].to_list(), float)

    def total(self, policy: str, column: str) -> Any:
        return self.by_seed(policy, column).sum(axis=0)

    @cached_property
    def changes(self) -> list[Span]:
        """Each timed change that the run reaches, with its name."""
        end_s = self.scenario.duration_s
        return [
            Span(
                change.at_s,
                min(change.end_s, end_s),
                change_name(change),
                OUTAGE if isinstance(change, Outage) else OTHER_CHANGE,
            )
            for change in self.scenario.changes
            if change.at_s < end_s
        ]

    @cached_property
    def outages(self) -> dict[str, Outage]:
        """The first of each unit that has one, by its id."""
        found = (one for one in self.scenario.changes[::-1] if isinstance(one, Outage))
        return {one.rsu: one for one in found if one.rsu and one.at_s < self.scenario.duration_s}


def change_name(change: Any) -> str:
    if isinstance(change, Outage):
        kind, name = change.target
        what = {
            "rsu": f"unit {name}",
            "cell": f"cell {name}",
            "link": f"the {link_name(name)} link",
        }
        return f"outage of {what[kind]}"
    if isinstance(change, BandwidthChange):
        return f"change of the {link_name(change.link)} rate × {change.factor:g}"
    return f"change of the task rate × {change.factor:g}"


def change_times(change: Timed) -> str:
    return (
        f"from {change.at_s:g} s {'on' if change.until_s is None else f'to {change.until_s:g} s'}"
    )


def share(fraction: float) -> str:
    """A part of a whole, in a sentence. It is never rounded to none or all."""
    if fraction >= 0.995:
        return "over 99%" if fraction < 1 - 1e-9 else "all"
    return "under 1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"
