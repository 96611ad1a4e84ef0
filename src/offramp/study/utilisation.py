"""How busy each resource is through a run, from a look at the engine's rows at random instants.

The loop keeps no count for this, so a run that is not watched pays nothing.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Records, plain
from offramp.arrays.kernels import lean_kernel
from offramp.engine.engine import Engine
from offramp.engine.formula import CONTROL_KB
from offramp.engine.state import WINDOW_S
from offramp.models.estimator import FULL_PCT
from offramp.models.topology import NONE, Discipline, Scope

BINS, LOOKS_PER_BIN = 60, 32
#: A world with very many servers or vehicles is looked at less often, to visit no more rows.
_MOST_VISITS = 50_000_000


class Place(NamedTuple):
    resource: str  # its name in the topology
    site: str | None  # the id of its unit or cell, if it has one


class Utilisation:
    """It has a row for each of the topology's, and then one for each cell."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._rows = engine, np.asarray(engine.world.network.resources)
        self._clock = plain(engine.world.clock)[0]
        self.places = _places(engine)
        self.bin_s = engine.scenario.duration_s / BINS
        self._looks = int(np.clip(_MOST_VISITS / BINS / len(self._rows), 1, LOOKS_PER_BIN))
        self._busy, self._down = np.zeros((2, BINS, len(self.places)), np.float32)
        self._window_s = np.zeros(BINS)
        self._air, self._zones = _zones(engine)
        self._zones_busy = np.zeros((BINS, len(self._zones)), np.float32)
        # One instant in each equal stretch. Even spacing could keep step with periodic tasks.
        looks = BINS * self._looks
        times_s = (np.arange(looks) + np.random.default_rng(0).random(looks)) / self._looks
        census = engine.replication.traffic.census
        self._times_s = (times_s * self.bin_s).tolist()
        self._on_road = census.vehicles[np.searchsorted(census.time_s, self._times_s, "right") - 1]
        engine.call_at(self._times_s[0], partial(self._look, 0))

    @property
    def down(self) -> Floats:
        """(rows, BINS): the share of the time in an outage."""
        return self._down.T / self._looks

    @property
    def busy(self) -> Floats:
        """(rows, BINS), from 0 to 1. A measured link has no capacity to fill, and reads NaN."""
        rows, topology = self._rows[: len(self.places)], self._engine.replication.layout.topology
        pools = self._rows["pool"][(self._rows["servers"] == 0) & (self._rows["cells"] == 0)]
        members = np.bincount(pools[pools != NONE], minlength=len(rows))
        capacity = np.outer(np.maximum(np.maximum(members, rows["servers"]), 1), np.ones(BINS))
        # What each vehicle has to itself is as busy as the mean vehicle's, at whichever site.
        on_road, busy = (
            np.maximum(self._on_road.reshape(BINS, -1).mean(axis=1), 1),
            self._busy.T.copy(),
        )
        traffic = self._engine.replication.traffic
        names = np.array([place.resource for place in self.places])
        for name, kind in topology.resources.items():
            if kind.is_private:
                its = np.flatnonzero(names == name)
                whole = its if kind.scope == Scope.UNIT else its[:1]
                busy[its], capacity[its] = busy[whole].sum(axis=0), on_road
            elif kind.scope == Scope.HELPER:
                parked, fleet = (
                    self._engine.scenario.helpers.parked_count,
                    len(traffic.vehicles.movers),
                )
                lending = (
                    len(self._engine.world.sidelink.helpers) - parked
                ) * on_road / fleet + parked
                capacity[names == name] = np.maximum(lending, 1)
        if len(self._zones):  # most of a map's zones may have no road
            busiest = self._zones_busy[:, self._zones_busy.sum(axis=0).argmax()]
            busy[self._air], capacity[self._air] = busiest, 1
        capacity *= self._looks
        capacity[rows["discipline"] == Discipline.FORMULA] = np.maximum(self._window_s, 1e-9)
        capacity[rows["replay"] != NONE] = math.nan
        return np.minimum(busy / capacity, 1)

    def medium(self, row: int) -> int:
        """The row that a step's transfers are counted in: under 802.11p, the uplink's."""
        return row + int(self._rows["to_medium"][row])

    def _look(self, number: int) -> None:
        now_s, at = self._times_s[number], number // self._looks
        window_s = max(now_s - self._clock["window_ends_s"] + WINDOW_S, 0.0)
        self._window_s[at] += window_s
        control_kb = CONTROL_KB * float(self._on_road[number]) * window_s / WINDOW_S
        _add(self._rows, now_s, control_kb, self._busy[at], self._down[at])
        if len(self._zones):
            self._zones_busy[at] += (self._zones["free_at_s"] > now_s) & self._zones["up"]
        if number + 1 < len(self._times_s):
            self._engine.call_at(self._times_s[number + 1], partial(self._look, number + 1))


def _zones(engine: Engine) -> tuple[int, Records]:
    """The row of the radio between vehicles, and those of its zones."""
    topology, rows = engine.replication.layout.topology, plain(engine.world.network.resources)
    zoned = (name for name, kind in topology.resources.items() if kind.scope == Scope.ZONE)
    air = topology.row_of(next(zoned, ""))
    own = np.flatnonzero((rows["pool"] == air) & (air != NONE))
    return air, rows[own[0] : own[-1] + 1] if len(own) else rows[:0]


def _places(engine: Engine) -> list[Place]:
    scenario, topology = engine.scenario, engine.replication.layout.topology
    masts = scenario.links.cell.sites if scenario.links.cell else []
    return [
        *(Place(name, None) for name in topology.common),
        *(Place(name, site.id) for site in scenario.sites for name in topology.at_unit),
        *(
            Place(n, mast.id)
            for n in topology.common
            if topology.resources[n].cells
            for mast in masts
        ),
    ]


@lean_kernel
def _add(rows: Records, now_s: float, control_kb: float, busy: Floats, down: Floats) -> None:
    """Each link and server counts in its own row, if it has one, and in those of its pools."""
    for row in range(len(rows)):
        one = rows[row]
        if row < len(down) and not one.up:
            down[row] += 1
        if one.servers or one.cells or not one.up:
            continue
        if one.discipline == Discipline.FORMULA:  # the airtime asked of it so far in this window
            share = (one.window_kb + control_kb * one.carries_control) * one.s_per_kb * one.slowdown
        elif one.discipline == Discipline.SERIAL:
            share = 1.0 if one.free_at_s > now_s else 0.0
        else:
            asked = one.shares if one.shares > 0 else 1.0 * one.jobs
            share = asked if one.slots == math.inf else min(asked / one.slots, 1.0)
            share = max(share, one.held_pct / FULL_PCT)
        counted = row
        while share > 0 and counted != NONE:
            if counted < len(busy):
                busy[counted] += share
            counted = rows[counted].pool
