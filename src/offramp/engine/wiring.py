"""A scenario as the `Layout` that the engine runs, and that a model trained on it carries."""

import math
import pickle
from dataclasses import replace
from typing import get_type_hints

from offramp.models.layout import Application, Layout
from offramp.models.routes import LINKS, link_resources, offers_of, standard_plans, to_servers
from offramp.models.topology import (
    KB_PER_MBIT,
    NONE,
    Access,
    Channel,
    Discipline,
    Gateway,
    Hold,
    Order,
    Resource,
    Scope,
    Topology,
    Way,
)
from offramp.radio.contention import goodput_mbps
from offramp.scenario.infrastructure import Link, Radio, Servers
from offramp.scenario.schema import Scenario
from offramp.workload.kinds import longest_deadline_s

#: Estimates read no more than this, or twice the longest deadline.
LEAST_DELAY_CAP_S = 7.5
_LAST: dict[bytes, Topology] = {}


def layout_of(scenario: Scenario) -> Layout:
    age_s, sizes = scenario.telemetry_age_s, get_type_hints(Application)
    return Layout(
        topology_of(scenario),
        {
            name: Application(*(cast(getattr(kind, size)) for size, cast in sizes.items()))
            for name, kind in scenario.applications.items()
        },
        scenario.observations,
        telemetry_age_s=age_s and age_s + scenario.telemetry_period_s,
        delay_cap_s=max(LEAST_DELAY_CAP_S, 2 * longest_deadline_s(scenario)),
        objective=scenario.weights,
        slot_s=scenario.slot_s or 0.0,
    )


def topology_of(scenario: Scenario) -> Topology:
    """The last is kept, since a short run takes no longer than wiring does, and seeds share it."""
    if (topology := _LAST.get(content := pickle.dumps(scenario))) is None:
        _LAST.clear()
        topology = _LAST[content] = _wire(scenario)
    return topology


def _wire(scenario: Scenario) -> Topology:
    edge, sites, onboard = scenario.edge, scenario.sites, scenario.onboard
    usual = replace(_pool(edge), scope=Scope.UNIT, part_of="edge")
    unusual = {
        unit: replace(
            usual,
            servers=site.servers or usual.servers,
            slots=site.cores or usual.slots,
            speed=site.core_gips or usual.speed,
        )
        for unit, site in enumerate(sites)
        if site.servers or site.cores or site.core_gips
    }
    resources = {
        **{k: v for name in LINKS for k, v in _link(scenario, name, None).items()},
        "servers": usual,
        "edge": _all_together([unusual.get(unit, usual) for unit in range(len(sites))]),
        "onboard": Resource(
            Discipline.SERIAL,
            Scope.VEHICLE,
            speed=onboard.core_gips,
            max_wait_s=onboard.max_backlog_s,
            vehicle_w=onboard.processor_w,
        ),
    } | ({"cloud": _pool(scenario.cloud)} if scenario.cloud else {})
    resources |= _helpers(scenario) if "v2v" in scenario.options else {}

    plans = standard_plans(resources, pooled=edge.placement == "pool")
    for name, tier in scenario.tiers.items():
        servers, hold = f"tiers.{name}.servers", Hold[tier.holds_as.upper()]
        resources |= {servers: _pool(tier), **_link(scenario, name, tier.link)}
        plans[name] = to_servers(servers, hold, [tier.access, name], resources)

    gateway = Gateway.SERVING
    if edge.placement == "choice":
        gateway = Gateway.NUMBERED if scenario.edge_order == "unit" else Gateway.NTH_NEAREST
    offers = offers_of(scenario.option_routes, plans, gateway)
    offered = {route: plans[route] for route in scenario.options}
    return Topology(resources, offered, offers, _radio(scenario), {"servers": unusual})


def _link(scenario: Scenario, name: str, link: Link | None) -> dict[str, Resource]:
    links, onboard = scenario.links, scenario.onboard
    if not (link := link or getattr(links, name)):
        return {}
    either_way = Resource(
        Discipline.FORMULA if links.model == "windowed" else Discipline.SERIAL,
        max_wait_s=links.max_backlog_s,
        s_per_kb=1 / (link.bandwidth_mbps * KB_PER_MBIT),
        propagation_s=_in_whole_slots(link.propagation_s, scenario.slot_s),
        ranged=getattr(link, "shannon", None) is not None,
    )
    way = {"wlan": Way.WLAN_UP, "cell": Way.CELL_UP}.get(name, NONE)
    if link.measured:
        either_way = replace(
            either_way,
            discipline=Discipline.SERIAL,
            replay=2 * [*scenario.measured_links].index(name),
            way=way,
            access=Access.DEDICATED,
            sensed=way != NONE,
        )
    elif isinstance(link, Radio) and link.modelled:
        framed, mbps = link.access == "802.11p", link.bandwidth_mbps
        either_way = replace(
            either_way,
            discipline=Discipline.SHARED,
            way=way,
            access=Access.CONTENDED if framed else Access[link.sharing.upper()],
            cells=link.cells,
            sensed=link.channel is not None,
            overhead=mbps / goodput_mbps(mbps) if framed else 1.0,
        )
    powers_w = (getattr(onboard, f"{name}_{doing}_w", 0.0) for doing in ("send", "receive"))
    return link_resources(name, either_way, *powers_w)


def _helpers(scenario: Scenario) -> dict[str, Resource]:
    link, onboard = scenario.links.sidelink, scenario.onboard
    air = Resource(
        Discipline.SERIAL,
        Scope.ZONE,
        max_wait_s=scenario.links.max_backlog_s,
        link="v2v",
        s_per_kb=1 / (link.bandwidth_mbps * KB_PER_MBIT),
        propagation_s=_in_whole_slots(link.propagation_s, scenario.slot_s),
        ranged=True,
    )
    gips = scenario.helpers.core_gips or onboard.core_gips
    return {
        "v2v.uplink": replace(air, vehicle_w=onboard.wlan_send_w),
        "v2v.downlink": replace(air, vehicle_w=onboard.wlan_receive_w),
        "helper": Resource(
            Discipline.SERIAL, Scope.HELPER, speed=gips, max_wait_s=onboard.max_backlog_s
        ),
    }


def _in_whole_slots(time_s: float, slot_s: float | None) -> float:
    return math.ceil(time_s / slot_s - 1e-9) * slot_s if slot_s else time_s


def _pool(servers: Servers) -> Resource:
    named = servers.discipline if isinstance(servers.discipline, str) else "own"
    return Resource(
        Discipline.SHARED if named in ("shared", "by-vehicle") else Discipline.FIFO,
        servers=servers.servers,
        slots=servers.cores,
        speed=servers.core_gips,
        order={"edf": Order.DEADLINE, "own": Order.OWN}.get(named, Order.ARRIVAL),
        access=Access.SHARED if named == "by-vehicle" else Access.QUEUE,
    )


def _all_together(pools: list[Resource]) -> Resource:
    """One pool of all their servers, with the mean server's cores and the mean core's speed."""
    servers = sum(pool.servers for pool in pools)
    cores = sum(pool.servers * pool.slots for pool in pools)
    gips = sum(pool.capacity for pool in pools)
    return Resource(pools[0].discipline, servers=servers, slots=cores / servers, speed=gips / cores)


def _radio(scenario: Scenario) -> Channel:
    if not (shannon := scenario.links.wlan.shannon):
        return Channel()
    return Channel(
        shannon_kb_per_s=shannon.width_mhz * KB_PER_MBIT,
        snr_at_1m=10 ** ((shannon.power_dbm - shannon.loss_at_1m_db - shannon.noise_dbm) / 10),
        path_loss_exponent=shannon.loss_per_decade_db / 10,
        height_m=scenario.rsus.height_m,
    )
