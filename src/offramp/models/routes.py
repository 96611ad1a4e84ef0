"""Every route's plan. This is the one place that says where a task goes, step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from offramp.models.topology import (
    NONE,
    Amount,
    Discipline,
    Gateway,
    Hold,
    Offer,
    Place,
    Resource,
    Scope,
    Step,
    Topology,
    When,
    work_of,
)

LINKS = ("wlan", "backhaul", "wan", "cell")


def link_path(name: str) -> str:
    """Where a broadcast tells of one of `LINKS`, or of a tier's link."""
    return name if name in LINKS else f"tiers.{name}.link"


def link_key(name: str) -> str:
    """Where a scenario does."""
    return f"links.{name}" if name in LINKS else link_path(name)


def link_resources(
    name: str, either_way: Resource, send_w: float = 0.0, receive_w: float = 0.0
) -> dict[str, Resource]:
    """A link's two directions. Each unit has a WLAN of its own."""
    link = replace(either_way, link=name, scope=Scope.UNIT if name == "wlan" else Scope.ONE)
    way, replay = (NONE if up == NONE else up + 1 for up in (link.way, link.replay))
    return {
        f"{link_path(name)}.uplink": replace(link, vehicle_w=send_w),
        f"{link_path(name)}.downlink": replace(link, vehicle_w=receive_w, way=way, replay=replay),
    }


def standard_plans(resources: Mapping[str, Resource], *, pooled: bool) -> dict[str, list[Step]]:
    """`pooled` is for units that all take tasks in turn."""
    return {
        "edge": _to_edge(resources, pooled=pooled),
        "cloud-rsu": to_servers("cloud", Hold.CLOUD, ["wlan", "wan"], resources),
        "cloud-cell": to_servers("cloud", Hold.CLOUD, ["cell"], resources),
        "local": [Step("onboard", Amount.WORK)],
        "decline": [],
        "v2v": _to_helper(),
    }


def to_servers(
    servers: str, hold: Hold, links: list[str], resources: Mapping[str, Resource]
) -> list[Step]:
    """Up some links, to a pool of servers, and down the same links again."""
    steps = [*(_up(link) for link in links), Step(servers, Amount.WORK, hold=hold)]
    for link in reversed(links):
        steps += (
            _to_vehicle(resources, handover_expected=False) if link == "wlan" else [_down(link)]
        )
    return steps


def offers_of(routes: Sequence[str], plans: Mapping[str, list[Step]], edge: Gateway) -> list[Offer]:
    """From each option's route. `edge` says which unit those to the edge go through."""
    offers = []
    for index, route in enumerate(routes):
        gateway = Gateway.SERVING if plans[route][:1] == [_up("wlan")] else Gateway.NOT_NEEDED
        gateway = {"edge": edge, "v2v": Gateway.HELPER}.get(route, gateway)
        offers.append(Offer(route, gateway, routes[:index].count(route)))
    return offers


def between(source: str, target: str, topology: Topology) -> list[Step]:
    """The way of a subtask's data from one route's servers to another's.

    It stays in the network where both are behind the units or both behind the cell. Otherwise it
    goes through the vehicle.
    """
    across = replace(_up("backhaul"), when=When.GATEWAY_ELSEWHERE)
    if source == target == "edge":
        return [across]
    behind, ahead = _behind(source, topology), _behind(target, topology)
    for radio in (radio for radio in behind if radio in ahead):
        return [*map(_down, behind[radio]), *map(_up, ahead[radio])]
    way_up = _halves(topology.plans[target])[0]
    if way_up[:1] == [_up("wlan")]:  # the vehicle may have moved on since it chose
        through = replace(way_up[0], place=Place.SITE, when=When.VEHICLE_COVERED)
        way_up = [through, *([replace(across, expected=False)] if target == "edge" else way_up[1:])]
    return [*_halves(topology.plans[source])[1], *way_up]


def _halves(plan: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """The steps before its work, and those after."""
    work = work_of(plan)
    return list(plan[:work]), list(plan[work + 1 :])


def _behind(route: str, topology: Topology) -> dict[str, list[str]]:
    """By each radio network that reaches a route's servers, the links from it to them."""
    resources = topology.resources
    if route in ("cloud-rsu", "cloud-cell"):
        ways = {"wlan": ["wan"]} if "wan.uplink" in resources else {}
        return ways | ({"cell": []} if "cell.uplink" in resources else {})
    links = [resources[step.resource].link for step in _halves(topology.plans[route])[0]]
    return {links[0]: links[1:]} if links[:1] in (["wlan"], ["cell"]) else {}


def _to_helper() -> list[Step]:
    """If the helper has driven out of range, the units relay its result."""
    relay = [
        replace(_up("wlan"), amount=Amount.OUTPUT, when=When.HELPER_COVERED),
        replace(_down("backhaul"), when=When.VEHICLE_ELSEWHERE),
        replace(_down("wlan"), when=When.VEHICLE_COVERED),
    ]
    return [
        Step("v2v.uplink", Amount.INPUT, when=When.HELPER_NEAR),
        Step("helper", Amount.WORK),
        Step("v2v.downlink", Amount.OUTPUT, when=When.HELPER_NEAR, fallback=len(relay)),
        *(replace(step, place=Place.SITE, expected=False) for step in relay),
    ]


def _to_edge(resources: Mapping[str, Resource], *, pooled: bool) -> list[Step]:
    onward = [replace(_up("backhaul"), when=When.SERVER_ELSEWHERE)] if pooled else []
    work = Step("edge" if pooled else "servers", Amount.WORK, hold=Hold.EDGE)
    return [_up("wlan"), *onward, work, *_to_vehicle(resources, handover_expected=pooled)]


def _to_vehicle(resources: Mapping[str, Resource], *, handover_expected: bool) -> list[Step]:
    """From a unit down to the vehicle, over the backhaul first if that is at another unit."""
    handover = replace(_down("backhaul"), when=When.VEHICLE_ELSEWHERE, expected=False)
    if resources["wlan.downlink"].discipline == Discipline.FORMULA:
        # EdgeCloudSim's rule: the result leaves from the gateway wherever it was computed, and is
        # charged to the gateway's radio wherever the vehicle is.
        return [handover, replace(_down("wlan"), fragile=True)]
    return [
        replace(handover, place=Place.SITE, expected=handover_expected),
        replace(_down("wlan"), place=Place.SITE),
    ]


def _up(link: str) -> Step:
    return Step(f"{link_path(link)}.uplink", Amount.INPUT)


def _down(link: str) -> Step:
    return Step(f"{link_path(link)}.downlink", Amount.OUTPUT)
