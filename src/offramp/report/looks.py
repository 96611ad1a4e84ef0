"""One name and one colour for each route, cause and resource, wherever a report shows it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from offramp.report.charts import Look


class Term(NamedTuple):
    colour: str
    meaning: str


class Cause(NamedTuple):
    colour: str
    past: str  # tasks were this
    meaning: str


class Load(NamedTuple):
    from_pct: int
    colour: str
    label: str


#: The colours are Okabe and Ito's, and Paul Tol's for whatever is not a route.
ROUTES = {
    "edge": Term("#0072b2", "A server at a roadside unit."),
    "cloud-rsu": Term("#d55e00", "The cloud, through a roadside unit."),
    "cloud-cell": Term("#009e73", "The cloud, over the cellular network."),
    "local": Term("#cc79a7", "The vehicle's own processor."),
    "v2v": Term("#e69f00", "The spare processor of a nearby vehicle, its helper."),
    "decline": Term(
        "#777c85", "Nowhere: it is given up at once, uses nothing, and counts as missed."
    ),
}
_TIERS = ("#56b4e9", "#6b4c1e", "#b8a800", "#004949", "#b66dff", "#920000")
_POLICIES = ("#332288", "#44aa99", "#882255", "#999933", "#000000", "#aa4499", "#117733", "#cc6677")
_SYMBOLS = ("circle", "square", "diamond", "triangle", "cross", "star", "wye")
_DASHES = ((), (6, 3), (7, 2, 2, 2), (2, 2), (10, 3))

#: By the measure that counts each.
CAUSES = {
    "late_pct": Cause("#997700", "late", "It finished, but after its deadline."),
    "dropped_network_pct": Cause(
        "#332288", "dropped by a link", "A link was down or too congested, or gave no signal."
    ),
    "dropped_capacity_pct": Cause(
        "#aa3377", "refused by a server", "A server was down, or too full to take it."
    ),
    "dropped_mobility_pct": Cause(
        "#117733",
        "lost as the vehicle moved on",
        "Its vehicle, or the one that helped it, moved out of reach before the result came back.",
    ),
    "dropped_no_coverage_pct": Cause(
        "#333333", "created out of coverage", "No option was in reach when it was created."
    ),
    "dropped_deadline_pct": Cause(
        "#bb4433",
        "aborted at their deadline",
        "It was still waiting or under way at its deadline, and was aborted there.",
    ),
    "dropped_declined_pct": Cause(
        ROUTES["decline"].colour,
        "declined by the policy",
        "The policy chose the option decline, and gave it up at once.",
    ),
    "dropped_battery_pct": Cause(
        "#227788",
        "dropped for want of battery",
        "Its vehicle's battery could not pay for its next step.",
    ),
}
#: Classes of utilisation. A resource that is down reads −1.
LOADS = (
    Load(-1, "#d0021b", "down"),
    Load(0, "#f3f4f8", "under 5% busy"),
    Load(5, "#d9dbec", "5 to 25%"),
    Load(25, "#b0afd6", "25 to 50%"),
    Load(50, "#8680bd", "50 to 75%"),
    Load(75, "#5e449e", "75 to 95%"),
    Load(95, "#240050", "95% or more"),
)
DELAY_COLOURS = ("#4477aa", "#222255", "#777777", "#aa7722", "#663300")
_LINKS = {"wlan": "radio", "wan": "WAN", "cell": "cellular", "v2v": "V2V"}
_POOLS = {
    "servers": "edge servers",
    "edge": "pooled edge servers",
    "onboard": "vehicles' processors",
    "helper": "helpers' processors",
}


def route_colours(routes: Iterable[str]) -> dict[str, str]:
    tiers = cycle(_TIERS)
    return {name: ROUTES[name].colour if name in ROUTES else next(tiers) for name in routes}


def policy_looks(policies: Sequence[str], routes: Iterable[str] = ()) -> dict[str, Look]:
    """A policy that keeps to one route, and is named after it, has that route's colour."""
    own, others = route_colours(routes), cycle(_POLICIES)
    return {
        policy: Look(own.get(policy) or next(others), symbol, dashes)
        for policy, symbol, dashes in zip(policies, cycle(_SYMBOLS), cycle(_DASHES))
    }


def cause_name(measure: str) -> str:
    return measure.removeprefix("dropped_").removesuffix("_pct").replace("_", " ")


def link_name(link: str) -> str:
    return _LINKS.get(link, link)


def resource_name(key: str) -> str:
    """From its name in a topology, such as wan.uplink or tiers.metro.servers."""
    owner, *_, last = key.removeprefix("tiers.").split(".") * 2
    if owner == "v2v":  # both ways are one channel in each zone of the map
        return "V2V channel"
    if last.endswith("link"):
        return f"{link_name(owner)} {last}"
    return _POOLS.get(key, f"{link_name(owner)} servers")


def site_name(place: Mapping[str, Any]) -> str:
    """The unit or cell of a resource. A bare number would not say what it is."""
    kind = "cell" if place["name"].startswith("cell.") else "unit"
    return f"{kind} {place['site']}" if place["site"].isdigit() else place["site"]
