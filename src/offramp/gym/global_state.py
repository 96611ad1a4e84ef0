"""The whole system as one vector, for a central critic. It is live, whatever vehicles are told."""

import numpy as np

from offramp.arrays import Floats, Ints, Records, plain
from offramp.engine.engine import Engine
from offramp.engine.snapshot import live_resources
from offramp.engine.wiring import layout_of
from offramp.models.agent_view import TASK_SCALES
from offramp.models.topology import NONE, Scope
from offramp.scenario.schema import Scenario

#: As in an observation, the state holds log(1 + value / scale) of each.
_RUN = {"time_left": 0.5}  # as a share of the run
_LINK = {"wait_s": 0.2, "share": 0.5, "crowding": 1.0, "accepting": 1.0}
_POOL = {"utilisation_pct": 30.0, "tasks_per_server": 1.0, "work_share": 0.5, "accepting": 1.0}
_DUE = {name: TASK_SCALES[name] for name in ("upload_kb", "work_gi", "deadline_s")}
_VEHICLE = {"in_flight": 1.0, "onboard_wait_s": 0.2, "battery_j": 1.0} | _DUE


def resource_rows(scenario: Scenario) -> tuple[dict[int, str], dict[int, str]]:
    """The links and the pools of servers, by their rows."""
    topology, links, pools = layout_of(scenario).topology, dict[int, str](), dict[int, str]()
    for row in range(topology.rows(len(scenario.sites))):
        (name, unit), resource = topology.place_of(row), topology.resource_in(row)
        if resource.scope < Scope.VEHICLE:
            kind = pools if resource.servers else links
            kind[row] = name if unit == NONE else f"unit_{unit}.{name}"
    return links, pools


class GlobalState:
    def __init__(self, scenario: Scenario, agents: list[str]) -> None:
        links, pools = resource_rows(scenario)
        self._links, self._pools = list(links), list(pools)
        groups = [(links.values(), _LINK), (pools.values(), _POOL), (agents, _VEHICLE)]
        scales = _RUN | {
            f"{owner}.{name}": scale
            for owners, fields in groups
            for owner in owners
            for name, scale in fields.items()
        }
        self.names, self._scales = list(scales), np.array([*scales.values()])

    def of(self, engine: Engine, in_flight: Ints, due: Records) -> Floats:
        """`in_flight` counts each vehicle's open decisions, and `due` are the tasks on show."""
        world, told = engine.world, live_resources(engine.world)
        rules, now_s = plain(world.rules)[0], world.clock["now_s"].item()
        fleet = len(engine.replication.traffic.vehicles.movers)  # without the parked helpers
        vehicles = np.zeros((len(in_flight), len(_VEHICLE)))
        vehicles[:, 0] = in_flight
        if (first := rules["first_vehicle"]) != NONE:
            vehicles[:fleet, 1] = world.network.resources["free_at_s"][first:][:fleet] - now_s
        if engine.scenario.onboard.battery:
            harvested_j = rules["harvest_w"] * (now_s - world.batteries["time_s"])
            vehicles[:fleet, 2] = np.minimum(
                world.batteries["charge_j"] + harvested_j, rules["battery_j"]
            )[:fleet]
        vehicles[due["vehicle"], 3:] = _columns(due, _DUE)
        links, pools = _columns(told[self._links], _LINK), _columns(told[self._pools], _POOL)
        left = 1 - now_s / engine.scenario.duration_s
        values = np.concatenate([[left], links, pools, vehicles], axis=None)
        # A link that refuses has an endless wait, which `accepting` tells.
        return np.log1p(np.nan_to_num(values, posinf=0).clip(0) / self._scales).astype(np.float32)


def _columns(rows: Records, fields: dict[str, float]) -> Floats:
    return np.column_stack([rows[name] for name in fields])
