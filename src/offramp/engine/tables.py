"""A scenario laid out as the arrays of an empty world."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.arrays import Index, Records, copied, records, settled
from offramp.engine import state
from offramp.engine.callbacks import policy_arrays
from offramp.engine.extension_tables import lay_extensions, own_extensions
from offramp.engine.formula import set_first_estimates
from offramp.engine.graph_tables import FIRST_FLIGHTS, lay_graphs, own_graphs, steps_of_parts
from offramp.engine.state import ROOM, World
from offramp.messages.errors import InputError
from offramp.mobility.motion import own_cursors
from offramp.mobility.traffic import Traffic
from offramp.models.estimator import Network
from offramp.models.layout import Layout
from offramp.models.local_statistics import LOCAL_STATISTICS
from offramp.models.observation import OPTION, OUTCOME, TASK
from offramp.models.topology import NONE, Discipline, Select, Topology
from offramp.radio.measured import Measured
from offramp.radio.sidelink import Sidelink
from offramp.radio.state import Radios
from offramp.scenario.changes import Surge
from offramp.scenario.schema import Scenario
from offramp.workload.requests import REQUEST

MAX_TELEMETRY_CELLS = 10_000_000
#: What every resource of a basic world has, and keeps if its rate is fixed and it never fails.
_BASIC = {"way": NONE, "replay": NONE, "first_line": NONE, "usual_s": 0}
_STEADY = {"ranged": False, "up": True, "slowdown": 1, "failed_s": -1e300}


def build_world(
    scenario: Scenario,
    traffic: Traffic,
    layout: Layout,
    radios: Radios | None,
    measured: Measured,
    sidelink: Sidelink,
    room: int = ROOM,
) -> World:
    topology, units, fleet = layout.topology, len(scenario.sites), len(traffic.vehicles.movers)
    zones = sidelink.zones[0].columns * sidelink.zones[0].rows
    graphs = lay_graphs(scenario, topology)
    network, offers = build_network(layout, units, fleet, zones), topology.numbered_offers
    if graphs:
        steps = topology.numbered([*topology.plans.values(), *steps_of_parts(topology).values()])
        network = network._replace(steps=_table(steps, state.STEP))
    set_first_estimates(network.resources, topology, scenario, traffic.census.vehicles.max())
    first_window_s = getattr(scenario.workload, "earliest_start_s", 0.0)
    extensions = lay_extensions(
        scenario, radios, measured, sidelink, network.resources, topology, fleet
    )
    extensions["graphs"] = graphs
    told = topology.rows(units) + network.resources.cells.sum()  # the cells' rows come next
    broadcasts = np.tile(network.resources[:told], (count_broadcasts(scenario), 1))
    frames = records(1 + len(broadcasts), state.FRAME, window_began_s=first_window_s)
    if scenario.observations == "client":  # the formula would give the expected load away
        broadcasts["discipline"][broadcasts["discipline"] == Discipline.FORMULA] = Discipline.SERIAL
        broadcasts["usual_s"] = 0
    measuring = fleet * (scenario.observations != "broadcast")
    if radios is None:
        network, broadcasts = _settle(scenario, network, broadcasts)
    return World(
        rules=_rules(scenario, layout, network.resources, graphs),
        clock=records(
            1,
            state.CLOCK,
            window_ends_s=first_window_s + state.WINDOW_S,
            next_broadcast_s=0 if len(broadcasts) > 1 else math.inf,
            first_s=math.inf,
            alarm=NONE,
            asking=NONE,
            finished=NONE,
            spare_flights=FIRST_FLIGHTS,
            spare_slots=room,
        ),
        motion=traffic.vehicles,
        coverage=traffic.coverage,
        census=traffic.census,
        network=network,
        holds_pct=np.array([kind.holds_pct for kind in layout.applications.values()], float),
        policy=policy_arrays(),
        frames=frames,
        broadcasts=broadcasts,
        local_statistics=records((measuring, len(offers)), LOCAL_STATISTICS),
        requests=records(0, REQUEST),
        arrivals=records(0, state.ARRIVAL if radios is None else state.EXTENDED_ARRIVAL),
        seen=records(0, state.SEEN),
        task=records(1, TASK),
        options=records(len(offers), OPTION, route=[offer.code for offer in offers], helper=NONE),
        **_room_for_jobs(room, basic=radios is None),
        **extensions,
    )


def _settle(scenario: Scenario, network: Network, broadcasts: Records) -> tuple[Network, Records]:
    """Have a basic world's loop compiled without what none of its resources does."""
    changing = any(not isinstance(change, Surge) for change in scenario.changes)
    steady = not (changing or scenario.links.wlan.shannon)
    fields = _BASIC | (_STEADY if steady else {})
    constants = settled(network.constants, slot_s=0, **({"shannon_kb_per_s": 0} if steady else {}))
    network = network._replace(resources=settled(network.resources, **fields), constants=constants)
    return network, settled(broadcasts, **fields)


def _rules(
    scenario: Scenario, layout: Layout, resources: Records, graphs: state.Graphs | None
) -> Records:
    topology, battery = layout.topology, scenario.onboard.battery
    (lowest, highest), onboard = scenario.action_limits, resources[topology.row_of("onboard")]
    return records(
        1,
        state.RULES,
        warmup_s=scenario.warmup_s,
        telemetry_age_s=scenario.telemetry_age_s,
        telemetry_period_s=scenario.telemetry_period_s,
        live=scenario.centralised,
        slot_s=layout.slot_s,
        aborts=scenario.abort_at_deadline,
        lowest=lowest,
        highest=highest,
        nominal=scenario.nominal_action,
        battery_j=battery.capacity_j if battery else 0,
        harvest_w=battery.harvest_w if battery else 0,
        home=layout.routes.index("local") if graphs else NONE,
        home_node=topology.row_of("onboard"),
        headroom=3 + (graphs.kinds.subtasks + graphs.kinds.edges).max() if graphs else 0,
        common_rows=len(topology.common),
        first_vehicle=onboard.first_server if topology.own_processors else NONE,
        **dict.fromkeys(state.SHOWN, True),
        formula=(resources.discipline == Discipline.FORMULA).any(),
    )


def build_network(layout: Layout, units: int, fleet: int = 0, zones: int = 0) -> Network:
    topology = layout.topology
    return Network(
        records(1, state.CONSTANTS, **layout.constants),
        _with_members(_resources(topology, units), topology, fleet, zones),
        _table(topology.steps, state.STEP),
        _table(topology.numbered_offers, state.OFFER),
    )


def empty_wheel(words: int) -> dict[str, Any]:
    """A world's `wheel` and `filled`."""
    wheel = np.full(words * state.BUCKETS_PER_WORD, NONE, np.int32)
    return {"wheel": wheel, "filled": np.zeros(words, np.int64)}


def copy_world(unused: World) -> World:
    """One that runs apart from the original, and shares only what no run changes."""
    changing = ("rules", "clock", "frames", "broadcasts", "local_statistics", "task", "options")
    return unused._replace(
        **{name: copied(getattr(unused, name)) for name in changing},
        **_room_for_jobs(len(unused.jobs), basic=unused.radios is None),
        motion=own_cursors(unused.motion),
        **own_extensions(unused),
        graphs=unused.graphs and own_graphs(unused.graphs),
        network=unused.network._replace(resources=copied(unused.network.resources)),
    )


def _room_for_jobs(room: int, *, basic: bool) -> dict[str, Any]:
    return {
        "jobs": records(room, state.JOB if basic else state.EXTENDED_JOB),
        "alarms": None if basic else records(room, state.NODE),
        "spare_slots": np.arange(room, dtype=Index)[::-1].copy(),
        "queues": records(room, state.NODE),
        "events": records(room, state.NODE),
        "outcomes": records(2 * room, OUTCOME),
        **empty_wheel(words=1),
    }


def count_broadcasts(scenario: Scenario) -> int:
    if scenario.centralised:
        return 1 if scenario.slot_s else 0  # the state as the time slot began
    if scenario.observations == "client":
        return 1  # which stays the idle network that a client knows from its set-up
    # The broadcasts on their way, the one in force and one for rounding.
    frames = 2 + math.ceil(scenario.telemetry_age_s / scenario.telemetry_period_s)
    if frames * len(scenario.sites) > MAX_TELEMETRY_CELLS:
        raise InputError(
            f"{scenario.name}: {frames} broadcasts of {len(scenario.sites)} units would be on"
            " their way at once. Lengthen telemetry_period_s."
        )
    return frames


def _table(rows: Sequence[Any], dtype: np.dtype[Any]) -> Records:
    """The fields that the rows and the record type have in common."""
    names = (name for name in dtype.names or () if hasattr(rows[0], name))
    return records(len(rows), dtype, **{key: [getattr(row, key) for row in rows] for key in names})


def _resources(topology: Topology, units: int) -> Records:
    """The topology's own rows."""

    def table(kinds: list[Any]) -> Records:
        rows = _table(kinds, state.RESOURCE)
        rows["pool"] = [topology.row_of(kind.part_of) for kind in kinds]
        return rows

    common, at_unit = (
        table([topology.resources[name] for name in names])
        for names in (topology.common, topology.at_unit)
    )
    rows: Records = np.concatenate([common, np.tile(at_unit, units)]).view(np.recarray)
    for name, unusual in topology.exceptions.items():
        if unusual:
            rows[[topology.row_of(name, unit) for unit in unusual]] = table(list(unusual.values()))
    rows.site = np.append(np.full(len(common), NONE), np.arange(units).repeat(len(at_unit)))
    rows.up, rows.failed_s, rows.slowdown, rows.head = True, -math.inf, 1, NONE
    rows.first_line = NONE
    return rows


def _with_members(rows: Records, topology: Topology, fleet: int, zones: int) -> Records:
    """Add a row for each cell, zone and server, and for each vehicle's processors in use."""
    wholes = np.unique(rows.pool[rows.pool != NONE])
    members = rows.servers.astype(int) + rows.cells
    members[wholes] = 0
    processors = [step.row for step in topology.steps if step.select in (Select.OWN, Select.HELPER)]
    members[processors] = fleet
    air = [step.row for step in topology.steps if step.select == Select.ZONE]
    members[air[:1]] = zones  # both directions share them
    rows.first_server = len(rows) + np.cumsum(members) - members
    rows.first_server[air], rows.to_medium[air[1:]] = rows.first_server[air[:1]], -1
    for whole in wholes:
        rows.first_server[whole] = rows.first_server[rows.pool == whole].min()
    pools = np.repeat(np.arange(len(rows)), members)
    every: Records = rows.take(np.append(np.arange(len(rows)), pools))
    every.pool[len(rows) :], every.servers[len(rows) :] = pools, 0
    every.cells[len(rows) :] = 0
    every.vehicle_w[np.isin(every.pool, air)] = 1  # see `actions.apply_action`
    return every
