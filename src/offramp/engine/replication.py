"""A scenario on one seed: all that is settled before any policy acts."""

import time
from dataclasses import replace

from offramp.engine.state import ROOM, World
from offramp.engine.tables import build_world
from offramp.engine.wiring import layout_of
from offramp.mobility.traffic import Traffic, build_traffic
from offramp.models.layout import Layout
from offramp.radio.building import build_radios
from offramp.radio.measured import UNMEASURED
from offramp.radio.sidelink import build_sidelink
from offramp.scenario.schema import Scenario
from offramp.workload.kinds import build_workload
from offramp.workload.requests import Workload


class Replication:
    """Built once, it can be run under any number of policies, which all meet the same tasks.

    `traffic`, `workload` and `layout` stand in for the scenario's own. `room` is the number of
    jobs that a run starts with space for.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        *,
        traffic: Traffic | None = None,
        workload: Workload | None = None,
        layout: Layout | None = None,
        room: int = ROOM,
    ) -> None:
        self.scenario, self.seed, self._room = scenario, seed, room
        started_s = time.perf_counter()
        self.traffic = traffic or build_traffic(scenario, seed)
        self.workload = workload or build_workload(scenario, self.traffic, seed)
        self.layout = layout or layout_of(scenario)
        self.radios = build_radios(scenario, self.traffic, seed)
        self.sidelink, self.motion = build_sidelink(scenario, self.traffic, seed)
        self.measured = UNMEASURED
        if scenario.measured_links:
            from offramp.radio.tapes import build_measured  # tables are slow to import

            self.measured = build_measured(scenario, len(self.motion.movers), seed)
        self.build_s = time.perf_counter() - started_s

    def new_world(self) -> World:
        traffic = replace(self.traffic, vehicles=self.motion)  # with the parked ones
        links = self.radios, self.measured, self.sidelink
        return build_world(self.scenario, traffic, self.layout, *links, self._room)
