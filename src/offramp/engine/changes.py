"""Timed changes, applied to the live world."""

from offramp.engine.links import apply_formula, wlan
from offramp.engine.state import BACKHAUL, CELL, FIRST_UNIT_POOL, FIRST_WLAN, LIVE, WAN, World
from offramp.scenario.changes import BandwidthChange, Outage
from offramp.scenario.schema import Scenario

_LINKS = {
    "backhaul": slice(BACKHAUL, BACKHAUL + 2),
    "wan": slice(WAN, WAN + 2),
    "cell": slice(CELL, CELL + 2),
    "wlan": slice(FIRST_WLAN, None),
}


def apply_changes(scenario: Scenario, world: World, time_s: float) -> None:
    """Put links and units in the state that the changes in force at a time give them."""
    links, pools = world.links[LIVE], world.pools[LIVE]
    links.slowdown = 1
    links.up[FIRST_WLAN:] = pools.up = True
    units = {site.id: unit for unit, site in enumerate(scenario.sites)}
    for change in scenario.changes:
        if isinstance(change, BandwidthChange) and change.holds_at(time_s):
            links.slowdown[_LINKS[change.link]] /= change.factor
        if isinstance(change, Outage) and change.holds_at(time_s):
            unit = units[change.rsu]
            radio, servers = links[wlan(unit) : wlan(unit + 1)], pools[FIRST_UNIT_POOL + unit]
            radio.up = servers.up = False
            radio.failed_s = servers.failed_s = radio.free_at_s = time_s
    for link in links:
        apply_formula(link)
