"""The parts of an empty world that only the extensions use."""

import math
from typing import Any

import numpy as np

from offramp.arrays import Records, copied, records
from offramp.engine.ranking import ranking_at
from offramp.engine.state import BACKLOG, BATTERY, LINE, World
from offramp.messages.errors import InputError
from offramp.models.actions import QUANTITIES
from offramp.models.topology import NONE, Access, Topology, Way
from offramp.radio.measured import Measured
from offramp.radio.sidelink import Sidelink
from offramp.radio.state import Radios
from offramp.scenario.functions import UserFunction
from offramp.scenario.schema import Scenario

MAX_LINES = 50_000_000


def lay_extensions(
    scenario: Scenario,
    radios: Radios | None,
    measured: Measured,
    sidelink: Sidelink,
    resources: Records,
    topology: Topology,
    fleet: int,
) -> dict[str, Any]:
    """Returns a world's fields, having told the resources of them."""
    if radios is None:
        return dict.fromkeys(
            ("radios", "measured", "sidelink", "lines", "batteries", "backlogs", "actions")
        )
    lines = _lay_lines(resources, topology, fleet)
    # A vehicle measures only its radios. Of a measured wire it is told what is usual.
    wires = np.flatnonzero((resources.replay != NONE) & (resources.way == NONE))
    resources.usual_s[wires] = measured.replays.usual_s[resources.replay[wires]]
    for key, pool in scenario.pools.items():
        whole = resources[topology.row_of(f"{key}.servers" if "." in key else key)]
        servers = resources[whole.first_server : whole.first_server + whole.servers]
        if isinstance(pool.discipline, UserFunction):
            servers.ranking_at = ranking_at(pool.discipline)
        elif pool.discipline == "by-vehicle":
            if (lines := lines + fleet * len(servers)) > MAX_LINES:
                raise InputError(
                    f"{scenario.name}: {key} would keep over {MAX_LINES:,} queues, one for each"
                    " vehicle at each server. Give it another discipline."
                )
            servers.first_line = lines - fleet * (1 + np.arange(len(servers)))
            servers.by_vehicle = True
    batteries = records(0, BATTERY)
    if battery := scenario.onboard.battery:
        batteries = records(fleet, BATTERY, charge_j=battery.first_j)
    keeping = fleet if scenario.actions and scenario.actions.backlog_share else 0
    return {
        **_own_links(radios, measured),
        "sidelink": sidelink,
        "lines": records(lines, LINE, holder=NONE, waiting=NONE),
        "batteries": batteries,
        "backlogs": records(keeping, BACKLOG),
        "actions": np.zeros((0, len(QUANTITIES))),
    }


def own_extensions(unused: World) -> dict[str, Any]:
    """Copies of those that a run changes."""
    if unused.radios is None:
        return {}
    changing = {name: copied(getattr(unused, name)) for name in ("lines", "batteries", "backlogs")}
    return changing | _own_links(unused.radios, unused.measured)


def _own_links(radios: Radios, measured: Measured) -> dict[str, Any]:
    return {
        "radios": radios._replace(sites=copied(radios.sites)),
        "measured": measured._replace(free_at_s=measured.free_at_s.copy()),
    }


def _lay_lines(resources: Records, topology: Topology, fleet: int) -> int:
    """Give each radio its lines and its medium, by its access. Returns how many lines there are."""
    lines = 0
    for kind in topology.resources.values():
        if kind.way == NONE:
            continue
        rows, contended = np.flatnonzero(resources.way == kind.way), kind.access == Access.CONTENDED
        by_unit = contended and kind.way == Way.WLAN_DOWN  # on the uplink's medium, a row before
        by_vehicle = kind.access != Access.QUEUE and not by_unit
        # A vehicle has one radio, whichever site it uses.
        resources.first_line[rows] = lines + np.arange(len(rows)) * (not by_vehicle)
        lines += fleet if by_vehicle else len(rows)
        resources.by_vehicle[rows], resources.to_medium[rows] = by_vehicle, -by_unit
        resources.collides[rows] = contended
        resources.slots[rows] = 1 if kind.access >= Access.SHARED else math.inf
        resources.usual_kb_per_s[rows] = 1 / (kind.s_per_kb * kind.overhead)
    return lines
