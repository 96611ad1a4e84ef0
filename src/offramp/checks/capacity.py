"""How much of a scenario's traffic its links could carry, at best."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from offramp.arrays import Records
from offramp.checks.loads import Demand
from offramp.checks.survey import mean_vehicles, survey
from offramp.engine.replication import Replication
from offramp.models.topology import When
from offramp.scenario.infrastructure import Link, Radio
from offramp.scenario.schema import Scenario

#: Sites are told apart only if each has this many readings, on average.
_LEAST_READINGS = 100
#: The survey is a sample, so less than this short of everything is no shortage.
_ENOUGH = 0.98
#: So large that a measured link's rate is that of its bytes, whatever its latency.
_BULK_KB = 1e5


@dataclass(frozen=True)
class Capacity:
    """Shares of the tasks' bytes. They ignore collisions, interference and bursts."""

    by_link: dict[str, float]
    """What each could carry if every task were offered to it."""
    together: float
    """What the routes could carry between them, of those whose vehicle has any link."""

    def __str__(self) -> str:
        names = {"wlan": "the units' radios", "wan": "the WAN", "cell": "the cellular link"}
        shares = (f"{names.get(name, name)} {share:.0%}" for name, share in self.by_link.items())
        return f"Of all tasks, each link could carry at best: {', '.join(shares)}."


def capacity_warnings(scenario: Scenario, demand: Demand, capacity: Capacity) -> list[str]:
    if capacity.together > _ENOUGH:
        return []
    text = (
        f"Tasks bring {demand.upload_mbps:,.1f} Mbit/s of uploads and {demand.download_mbps:,.1f}"
        f" of results, and the links can carry about {capacity.together:.0%} of that."
    )
    if {"local", "v2v"} & {*scenario.options}:
        text += " The rest must run on vehicles."
    if any(link.sharing == "queue" for link in scenario.radios.values()):
        text += ' If vehicles send side by side, set access = "dedicated".'
    return [text]


def link_capacity(replication: Replication, demand: Demand, readings: Records) -> Capacity:
    scenario, topology = replication.scenario, replication.layout.topology
    if scenario.graphs:  # what crosses a link then depends on where a policy cuts
        return Capacity({}, 1.0)
    if scenario.measured_links.keys() & scenario.radios.keys():
        readings = survey(replication, _BULK_KB, _BULK_KB)
    used = (
        [topology.resources[step.resource].link for step in plan if step.when == When.ALWAYS]
        for plan in topology.plans.values()
    )
    routes = [[*dict.fromkeys(filter(None, links))] for links in used if any(links)]
    by_link, reached = {}, np.zeros(len(readings), bool)
    for name in dict.fromkeys(name for route in routes for name in route):
        link = scenario.named_links[name]
        if isinstance(link, Radio):
            usable = (readings[name].up_mbps > 0) & (readings[name].down_mbps > 0)
            reached |= usable
            each = _radio_share(
                replication, name, link, demand, readings[name][usable], len(readings)
            )
            by_link[name] = each
        else:
            by_link[name] = _wire_share(link, demand)
    behind: dict[str, float] = defaultdict(float)
    for radio, *wires in routes:
        behind[radio] += min((by_link[wire] for wire in wires), default=1.0)
    carried = sum(min(by_link[radio], share) for radio, share in behind.items())
    return Capacity(by_link, min(carried / reached.mean(), 1.0) if reached.any() else 1.0)


def _wire_share(link: Link, demand: Demand) -> float:
    offered_mbps = max(demand.upload_mbps, demand.download_mbps, link.bandwidth_mbps)
    return 1.0 if link.measured else link.bandwidth_mbps / offered_mbps


def _radio_share(
    replication: Replication,
    name: str,
    link: Radio,
    demand: Demand,
    signals: Records,
    readings: int,
) -> float:
    """`signals` are those of all the `readings` that have a link."""
    up, down = demand.upload_mbps / signals.up_mbps, demand.download_mbps / signals.down_mbps
    # The share of all tasks that one medium would carry, were it always at a reading's rates.
    carries = 1 / np.maximum(up + down if link.access == "802.11p" else np.maximum(up, down), 1e-9)
    if link.sharing == "dedicated":
        return float(np.minimum(carries * mean_vehicles(replication), 1).sum() / readings)
    visits = np.bincount(signals.site)
    at_site = np.bincount(signals.site, carries)[visits > 0] / visits[visits > 0]
    offered = visits[visits > 0] / readings
    chosen = name == "wlan" and replication.scenario.edge.choices > 1
    if chosen or len(signals) < _LEAST_READINGS * len(at_site):
        sites = len(replication.scenario.sites) if name == "wlan" else max(link.cells, 1)
        return float(min(at_site.sum() / max(len(at_site), 1) * sites, offered.sum()))
    return float(np.minimum(at_site, offered).sum())
