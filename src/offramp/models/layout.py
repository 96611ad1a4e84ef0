"""What a vehicle knows of its options from its set-up alone. A model file carries it as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from offramp.models.estimates import KB_PER_MBIT, LONGEST_FORMULA_S, shannon_constants
from offramp.models.observation import ROUTE_NAMES


class Application(NamedTuple):
    upload_kb: float
    download_kb: float
    work_gi: float
    deadline_s: float
    edge_hold_pct: float
    cloud_hold_pct: float


class Link(NamedTuple):
    s_per_kb: float
    propagation_s: float
    send_w: float  # what the vehicle's radio draws
    receive_w: float


class Radio(NamedTuple):
    shannon_kb_per_s: float  # 0 if the rate does not depend on distance
    snr_at_1m: float
    path_loss_exponent: float
    height_m: float


class Pool(NamedTuple):
    cores: float
    core_gips: float
    fifo: bool


class Onboard(NamedTuple):
    core_gips: float
    max_backlog_s: float
    processor_w: float


@dataclass(frozen=True)
class Layout:
    routes: tuple[str, ...]  # of each option
    observations: str
    telemetry_age_s: float  # the oldest that a broadcast gets
    delay_cap_s: float
    misses_per_j: float
    windowed: bool
    pooled: bool
    #: Whether each unit has an edge option of its own. If not, they are the nearest few.
    by_number: bool
    applications: Mapping[str, Application]
    links: Mapping[str, Link]
    radio: Radio
    onboard: Onboard
    cloud: Pool
    edge: Pool
    #: By their numbers, the units whose servers are not as `edge`.
    units: Mapping[int, Pool]

    @property
    def options(self) -> tuple[str, ...]:
        """Each option's name: its route, numbered from 0 if the route has several."""
        routes = self.routes
        return tuple(
            f"{route}-{routes[:index].count(route)}" if routes.count(route) > 1 else route
            for index, route in enumerate(routes)
        )

    @property
    def route_codes(self) -> list[int]:
        return [ROUTE_NAMES.index(route) for route in self.routes]

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> Self:
        parts = {
            "routes": tuple(table["routes"]),
            "applications": {key: Application(**row) for key, row in table["applications"].items()},
            "links": {name: Link(**row) for name, row in table["links"].items()},
            "radio": Radio(**table["radio"]),
            "onboard": Onboard(**table["onboard"]),
            "cloud": Pool(**table["cloud"]),
            "edge": Pool(**table["edge"]),
            "units": {int(unit): Pool(**row) for unit, row in table["units"].items()},
        }
        return cls(**{**table, **parts})


def layout_of(scenario: Any) -> dict[str, Any]:
    """The `layout` entry in the metadata of a model trained on a `Scenario`."""
    edge, age_s, kinds = scenario.edge, scenario.telemetry_age_s, scenario.applications
    longest_s = max(kind.deadline_s for kind in kinds.values())
    longest_s = max(longest_s, getattr(scenario.workload, "longest_deadline_s", 0))
    shannon = shannon_constants(scenario.links.wlan.shannon)
    return {
        "routes": [
            route
            for route in scenario.options
            for _ in range(edge.choices if route == "edge" else 1)
        ],
        "observations": scenario.observations,
        "telemetry_age_s": age_s and age_s + scenario.telemetry_period_s,
        "delay_cap_s": max(LONGEST_FORMULA_S, 2 * longest_s),
        "misses_per_j": scenario.onboard.misses_per_j,
        "windowed": scenario.links.model == "windowed",
        "pooled": edge.placement == "pool",
        "by_number": edge.placement == "choice" and edge.choices == len(scenario.sites),
        "applications": {name: _fields(Application, kind) for name, kind in kinds.items()},
        "links": _links(scenario),
        "radio": Radio(*shannon, scenario.rsus.height_m)._asdict(),
        "onboard": _fields(Onboard, scenario.onboard),
        "cloud": _pool(scenario.cloud or edge),
        **_edge_pools(scenario),
    }


def _fields(kind: Any, section: Any) -> dict[str, float]:
    return {name: getattr(section, name) for name in kind._fields}


def _links(scenario: Any) -> dict[str, Any]:
    return {
        name: Link(
            1 / (link.bandwidth_mbps * KB_PER_MBIT),
            link.propagation_s,
            getattr(scenario.onboard, f"{name}_send_w", 0.0),
            getattr(scenario.onboard, f"{name}_receive_w", 0.0),
        )._asdict()
        for name in ("wlan", "backhaul", "wan", "cell")
        if (link := getattr(scenario.links, name))
    }


def _pool(servers: Any, site: Any = None) -> dict[str, Any]:
    sizes = {key: getattr(site, key, 0) or getattr(servers, key) for key in ("cores", "core_gips")}
    return {**sizes, "fifo": servers.discipline == "fifo"}


def _edge_pools(scenario: Any) -> dict[str, Any]:
    usual, sites = _pool(scenario.edge), scenario.sites
    pools = [_pool(scenario.edge, site) for site in sites]
    if scenario.edge.placement != "pool":
        unusual = {str(unit): pool for unit, pool in enumerate(pools) if pool != usual}
        return {"edge": usual, "units": unusual}
    servers = np.array([site.servers or scenario.edge.servers for site in sites])
    cores, gips = (np.array([pool[key] for pool in pools]) for key in ("cores", "core_gips"))
    mean = {
        "cores": float(np.average(cores, weights=servers)),
        "core_gips": float(np.average(gips, weights=servers * cores)),
    }
    return {"edge": usual | mean, "units": {}}
