"""Metadata of model format 1, brought up to date. Its layout named links and pools, not steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offramp.models.layout import Application, Layout
from offramp.models.objective import Objective, Weights
from offramp.models.routes import link_resources, offers_of, standard_plans
from offramp.models.topology import Channel, Discipline, Gateway, Resource, Scope, Topology


def migrated(kind: str, metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    if kind == "foresight":  # whose network had weights for these, in this order
        metadata = {**metadata, "network_routes": ["edge", "cloud-rsu", "cloud-cell", "local"]}
    if not (old := metadata.get("layout")):
        return metadata
    layout = Layout(
        _topology(old),
        {name: Application(**row) for name, row in old["applications"].items()},
        **{key: old[key] for key in ("observations", "telemetry_age_s", "delay_cap_s")},
        objective=Objective(Weights(energy_j=old["misses_per_j"])),
    )
    return {**metadata, "layout": layout.to_json()}


def _topology(old: Mapping[str, Any]) -> Topology:
    """How many servers there were, and how long a link would queue, was not recorded."""
    onboard, routes = old["onboard"], old["routes"]
    resources = {
        "cloud": _pool(old["cloud"], Scope.ONE),
        "edge": _pool(old["edge"], Scope.ONE),
        "servers": _pool(old["edge"], Scope.UNIT),
        "onboard": Resource(
            Discipline.SERIAL,
            Scope.VEHICLE,
            speed=onboard["core_gips"],
            max_wait_s=onboard["max_backlog_s"],
            vehicle_w=onboard["processor_w"],
        ),
    }
    kind = Resource(Discipline.FORMULA if old["windowed"] else Discipline.SERIAL)
    for name, link in old["links"].items():
        rates = {key: link[key] for key in ("s_per_kb", "propagation_s")}
        ranged = name == "wlan" and old["radio"]["shannon_kb_per_s"] > 0
        either_way = replace(kind, **rates, ranged=ranged)
        resources |= link_resources(name, either_way, link["send_w"], link["receive_w"])

    plans = standard_plans(resources, pooled=old["pooled"])
    edge = Gateway.NTH_NEAREST if routes.count("edge") > 1 else Gateway.SERVING
    offers = offers_of(routes, plans, Gateway.NUMBERED if old["by_number"] else edge)
    unusual = {int(unit): _pool(row, Scope.UNIT) for unit, row in old["units"].items()}
    offered = {route: plans[route] for route in routes}
    return Topology(resources, offered, offers, Channel(**old["radio"]), {"servers": unusual})


def _pool(row: Mapping[str, Any], scope: Scope) -> Resource:
    discipline = Discipline.FIFO if row["fifo"] else Discipline.SHARED
    return Resource(discipline, scope, slots=row["cores"], speed=row["core_gips"])
