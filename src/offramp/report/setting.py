"""The scenario at one point, in a few lines. What it lacks is left out."""

from collections.abc import Iterable
from typing import Any

from offramp.checks.objective import describe_objective
from offramp.checks.parts import describe_parts
from offramp.report.graphs import graphs_chart
from offramp.report.looks import link_name
from offramp.report.page import Part
from offramp.report.point import Point, change_name, change_times
from offramp.report.reproduction import toml_value
from offramp.scenario.channels import MeasuredChannel, ThreeGpp
from offramp.scenario.distributions import Distribution
from offramp.scenario.infrastructure import Link, Servers
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import Application, ReplayedTrace, RingRoad

MOST_LISTED = 12
_WINDOWED = (
    " Delays follow EdgeCloudSim's formula, which also puts control traffic on the backhaul."
)
_ACCESS = {
    "queue": "in one queue",
    "dedicated": "with a link for each vehicle",
    "shared": "with the airtime shared among the vehicles that are sending",
    "802.11p": "by 802.11p, with its overheads and collisions",
}
_DISCIPLINES = {
    "shared": "processor sharing",
    "by-vehicle": "shared among vehicles",
    "fifo": "first come first served",
    "edf": "earliest deadline first",
}


def setting_part(point: Point) -> Part:
    scenario = point.scenario
    links = {name: link for name, link in scenario.links if isinstance(link, Link)}
    links |= {"v2v": scenario.links.sidelink} if "v2v" in scenario.options else {}
    links |= {name: tier.link for name, tier in scenario.tiers.items()}
    radios = {
        name: link
        for name, link in links.items()
        if getattr(link, "modelled", False) or getattr(link, "varies", False)
    }
    battery, changes = scenario.onboard.battery, scenario.changes
    terms = {
        "Traffic": _traffic(scenario),
        "Time": _time(scenario),
        "Tasks": _some(_application(*named) for named in scenario.applications.items()),
        "Servers": _servers(scenario),
        **describe_parts(scenario),
        "Links": _some(_link(*named) for named in links.items() if named[0] not in radios)
        + _WINDOWED * (scenario.links.model == "windowed"),
        "Radio": " ".join(_radio(*named) for named in radios.items())
        + " Buildings block the line of sight." * bool(scenario.buildings),
        "Actions": _some(
            f"{key} from {ends[0]:g} to {ends[1]:g}" for key, ends in scenario.actions or () if ends
        ),
        "Battery": f"{battery.capacity_j:g} J, charged at {battery.harvest_w:g} W."
        if battery
        else "",
        "Objective": describe_objective(scenario)
        if scenario.objective or scenario.onboard.misses_per_j
        else "",
        "Changes": _some(f"{change_name(change)} {change_times(change)}" for change in changes),
    }
    terms |= {
        key: terms[key][:1].upper() + terms[key][1:] for key in ("Servers", "Links", "Changes")
    }
    figures = {"graphs": chart} if (chart := graphs_chart(scenario.graphs)) else {}
    terms = {topic: text for topic, text in terms.items() if text}
    return Part("The scenario", figures=figures, terms=terms, point=point.number)


def _some(texts: Iterable[str]) -> str:
    listed = list(texts)
    more = f"; and {len(listed) - MOST_LISTED:,} more" * (len(listed) > MOST_LISTED)
    return f"{'; '.join(listed[:MOST_LISTED])}{more}." if listed else ""


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _traffic(scenario: Scenario) -> str:
    road, fleet = scenario.mobility, scenario.vehicles or 0
    if isinstance(road, ReplayedTrace):
        who = f"The trace {road.file.name}"
    elif isinstance(road, RingRoad):
        who = f"{_count(fleet, 'vehicle')} on a ring of {road.length_m:,.0f} m"
    else:
        who = f"{_count(fleet, 'vehicle')} ({road.kind})"
    units = _count(len(scenario.sites), "roadside unit")
    return f"{who}, and {units} with a usual range of {scenario.rsus.range_m:g} m."


def _time(scenario: Scenario) -> str:
    text = f"{scenario.duration_s:g} s"
    text += f" in slots of {scenario.slot_s:g} s" if scenario.slot_s else ""
    text += f", of which the first {scenario.warmup_s:g} s are not counted" * bool(
        scenario.warmup_s
    )
    text += ". A task is aborted at its deadline" * scenario.abort_at_deadline
    if scenario.observations == "client":
        return f"{text}. Vehicles know only what they measure."
    age_s = scenario.telemetry_age_s
    return f"{text}. Telemetry is {f'{age_s:g} s old when sent' if age_s else 'live'}."


def _amount(value: float) -> str:
    return toml_value(value.table) if isinstance(value, Distribution) else f"{value:.4g}"


def _application(name: str, kind: Application) -> str:
    sizes = (
        f"{_amount(kind.upload_kb)} kB up, {_amount(kind.work_gi)} GI of work and"
        f" {_amount(kind.download_kb)} kB down"
    )
    what = "a graph of subtasks" if kind.graph else sizes
    return f"{name} ({kind.share_pct:g}%): {what}, within {_amount(kind.deadline_s)} s"


def _servers(scenario: Scenario) -> str:
    def pool(key: str, one: Servers) -> str:
        way = one.discipline
        order = _DISCIPLINES[way] if isinstance(way, str) else f"ranked by {way.function}"
        return (
            f"{'a usual unit' if key == 'edge' else key.removeprefix('tiers.')} has"
            f" {_count(one.servers, 'server')} with {_count(one.cores, 'core')} of"
            f" {one.core_gips:g} GIPS, {order}"
        )

    own = [f"a vehicle computes at {scenario.onboard.core_gips:g} GIPS"] * (
        "local" in scenario.options
    )
    return _some([*(pool(*named) for named in scenario.pools.items()), *own])


def _link(name: str, link: Link) -> str:
    if link.measured:
        return f"{link_name(name)} as measured in {link.measured.file.name}"
    delay = f" and {1000 * link.propagation_s:g} ms each way" * bool(link.propagation_s)
    channel = getattr(link, "channel", None)  # the only one here is that between vehicles
    rate = f"by 3GPP's {channel.model} model, up to " if channel else ""
    return f"{link_name(name)} {rate}{link.bandwidth_mbps:,g} Mbit/s{delay}"


def _radio(name: str, link: Any) -> str:
    channel, whose = (
        link.channel,
        {"wlan": "Each unit's radio"}.get(name, f"The {link_name(name)} link"),
    )
    if isinstance(channel, MeasuredChannel):
        return f"{whose} replays the drives measured in {channel.file.name}."
    cells = f" in each of {_count(link.cells, 'cell')}" * bool(link.cells)
    text = f"{whose} carries up to {link.bandwidth_mbps:,g} Mbit/s{cells}, {_ACCESS[link.sharing]}."
    if channel:
        source = (
            f"3GPP's {channel.model} model" if isinstance(channel, ThreeGpp) else channel.file.name
        )
        fading = f", with {channel.fading.capitalize()} fading" * (channel.fading != "none")
        text += f" Its channel follows {source}, over {channel.width_mhz:g} MHz"
        text += f" at {channel.power_dbm:g} dBm{fading}."
    elif getattr(link, "shannon", None):
        text += " Its rate falls with distance, by Shannon's formula."
    return text + f" A handover takes {link.handover_s:g} s." * bool(link.handover_s)
