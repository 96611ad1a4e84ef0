"""What a scenario was understood to mean, and what looks wrong in it."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from offramp.arrays import Ints, Records, record_type, records
from offramp.checks.capacity import capacity_warnings, link_capacity
from offramp.checks.description import count, describe, some_of
from offramp.checks.loads import demand_warnings, measure_demand
from offramp.checks.mechanisms import mechanism_warnings
from offramp.checks.radios import radio_topics, radio_warnings
from offramp.checks.survey import survey
from offramp.engine.replication import Replication
from offramp.engine.scoring import metric_scorers, scorer_of
from offramp.formats.trace import GAP_PERIODS, Trace
from offramp.mobility.coverage import Coverage, serving_units
from offramp.mobility.motion import IMPOSSIBLE_SPEED_MPS, positions_at
from offramp.mobility.presence import POINTS, along_legs
from offramp.mobility.traffic import Traffic
from offramp.models.observation import NO_UNIT
from offramp.scenario.loader import ScenarioLike, load_scenario
from offramp.scenario.replayed import ReplayedTasks
from offramp.scenario.schema import Scenario
from offramp.workload.slots import SlottedWorkload

#: A stretch of one vehicle's time, its place, and the unit that serves it there.
VISIT = record_type(x_m=float, y_m=float, lasts_s=float, unit=int)
_RING_INSTANTS = 50
_LEGS_IN_A_GLANCE = 5_000
_FASTEST_USUAL_KMH = 150


@dataclass(frozen=True)
class Check:
    scenario: Scenario = field(repr=False)
    vehicles: int
    pedestrians: int
    rsus: int
    start_s: float
    """On the trace's own clock, where there is one."""
    end_s: float
    covered_pct: float
    """Share of vehicle time in range of a unit."""
    tasks_per_s: float
    description: list[str]
    warnings: list[str]
    visits: Records = field(repr=False)
    readings: Records = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        facts = {
            key: value for key, value in vars(self).items() if key not in ("visits", "readings")
        }
        return facts | {"scenario": self.scenario.name}

    def __str__(self) -> str:
        return "\n".join([*self.description, *(f"Warning: {line}" for line in self.warnings)])


def check(scenario: ScenarioLike, settings: dict[str, Any] | None = None) -> Check:
    """Load a scenario and its files, and report on them without simulating any task."""
    world = load_scenario(scenario, settings)
    scorer_of(world), metric_scorers(world)  # which load the user's functions
    replication = Replication(world, seed=0)
    traffic, trace = replication.traffic, replication.traffic.trace
    visits, demand = _visits(world, traffic), measure_demand(world, replication.workload)
    covered_pct = _covered_pct(visits)
    readings = survey(replication, *demand.mean_kb)
    capacity = link_capacity(replication, demand, readings)
    warnings = [
        *input_warnings(replication, visits),
        *radio_warnings(world, readings),
        *demand_warnings(world, demand),
        *capacity_warnings(world, demand, capacity),
        *mechanism_warnings(world),
    ]
    on_links = radio_topics(world, readings) | (
        {"Capacity": str(capacity)} if capacity.by_link else {}
    )
    return Check(
        scenario=world,
        vehicles=len(traffic.vehicles.movers),
        pedestrians=len(traffic.pedestrians.movers),
        rsus=len(world.sites),
        start_s=trace.start_s if trace else 0.0,
        end_s=trace.end_s if trace else world.duration_s,
        covered_pct=covered_pct,
        tasks_per_s=demand.tasks_per_s,
        description=describe(world, traffic, covered_pct, demand, on_links),
        warnings=warnings,
        visits=visits,
        readings=readings,
    )


def input_warnings(replication: Replication, visits: Records | None = None) -> list[str]:
    """What looks wrong in the units' places, the trace and the task table."""
    scenario, traffic, workload = replication.scenario, replication.traffic, replication.workload
    workload = workload.source if isinstance(workload, SlottedWorkload) else workload
    if visits is None:
        # Every run asks, so a glance must do wherever it shows that all is well.
        visits = _visits(scenario, traffic, glance=True)
        if _covered_pct(visits) < 75 or len(_serving_nobody(traffic.coverage, visits)):
            visits = _visits(scenario, traffic)
    return [
        *_coverage_warnings(scenario, traffic.coverage, visits, _covered_pct(visits)),
        *(_trace_warnings(traffic.trace, scenario.duration_s) if traffic.trace else []),
        *(
            _table_warnings(scenario, workload)
            if isinstance(scenario.workload, ReplayedTasks)
            else []
        ),
    ]


def _covered_pct(visits: Records) -> float:
    return 100 * float(np.average(visits.unit != NO_UNIT, weights=visits.lasts_s))


def _serving_nobody(coverage: Coverage, visits: Records) -> Ints:
    served = np.bincount(visits.unit[visits.unit != NO_UNIT], minlength=len(coverage.units))
    return np.flatnonzero(served == 0)


def _visits(scenario: Scenario, traffic: Traffic, *, glance: bool = False) -> Records:
    """Of a long trace, a sample of the legs, unless that leaves a unit with nobody."""
    legs = _LEGS_IN_A_GLANCE if glance else POINTS
    every = max(len(traffic.vehicles.legs) // legs, 1)
    visits = _sampled_visits(scenario, traffic, every, glance=glance)
    if every > 1 and not glance and len(_serving_nobody(traffic.coverage, visits)):
        return _sampled_visits(scenario, traffic, 1, glance=False)
    return visits


def _sampled_visits(scenario: Scenario, traffic: Traffic, every: int, *, glance: bool) -> Records:
    motion = traffic.vehicles
    if traffic.trace:
        x_m, y_m, lasts_s = along_legs(motion, scenario.duration_s, every, 1 if glance else POINTS)
    else:
        most = _RING_INSTANTS if motion.legs["vx_mps"].any() else 1
        instants = int(np.clip(POINTS // len(motion.movers), 1, most))
        step_s = scenario.duration_s / instants
        seen = np.concatenate([positions_at(motion, (n + 0.5) * step_s) for n in range(instants)])
        x_m, y_m, lasts_s = seen["x_m"], seen["y_m"], np.full(len(seen), step_s)
    if lap_m := traffic.coverage.grid[0].wrap_m:
        x_m = x_m % lap_m
    unit = serving_units(traffic.coverage, x_m, y_m)
    return records(len(unit), VISIT, x_m=x_m, y_m=y_m, lasts_s=lasts_s, unit=unit)


def _coverage_warnings(
    scenario: Scenario, coverage: Coverage, visits: Records, covered_pct: float
) -> list[str]:
    warnings = []
    units, ids = coverage.units, np.array([site.id for site in scenario.sites])
    if len(unused := _serving_nobody(coverage, visits)):
        from scipy.spatial import KDTree  # slow to import, and most runs never come here

        traffic = KDTree(np.column_stack([visits.x_m, visits.y_m]), balanced_tree=False)
        distance_m = traffic.query(np.column_stack([units.x_m, units.y_m])[unused])[0]
        if len(idle := unused[distance_m > units.range_m[unused]]):
            warnings.append(
                f"No vehicle comes within range of {count(len(idle), 'unit')}: "
                f"{some_of(ids[idle])}."
            )
    repeated = np.setdiff1d(np.arange(len(units)), np.unique(units, return_index=True)[1])
    if len(repeated) and scenario.edge.placement == "serving":
        warnings.append(
            f"{count(len(repeated), 'unit')} will serve nobody, standing exactly where another "
            f"does: {some_of(ids[repeated])}. Give one unit more servers instead."
        )
    if covered_pct < 50:
        warnings.append(
            f"Vehicles are out of range {100 - covered_pct:.1f}% of the time. "
            "Check the sites' coordinates and rsus.range_m; --map draws them."
        )
    return warnings


@lru_cache(maxsize=1)  # every seed asks, and it takes as long as a tenth of its run
def _trace_warnings(trace: Trace, duration_s: float) -> list[str]:
    warnings, tracks = list(trace.omissions), trace.vehicles
    gaps = ~np.delete(tracks.joined(trace.period_s), tracks.offsets[1:] - 1)
    if gaps.any():
        longest_s = GAP_PERIODS * tracks.periods_s(trace.period_s)[tracks.steppers()[gaps]]
        warnings.append(
            f"The trace has {count(gaps.sum(), 'gap')} of over {longest_s.min():.4g} s between a "
            "vehicle's samples. It is absent meanwhile."
        )
    speeds = tracks.speeds_mps()[~gaps]
    if (usual_kmh := 3.6 * np.median(speeds)) > _FASTEST_USUAL_KMH:
        warnings.append(
            f"Vehicles typically drive at {usual_kmh:,.0f} km/h. If the positions are not in "
            "metres, import with --unit."
        )
    if jumps := np.count_nonzero(speeds > IMPOSSIBLE_SPEED_MPS):
        warnings.append(
            f"The trace has {count(jumps, 'jump')} at over {IMPOSSIBLE_SPEED_MPS:g} m/s, "
            "replayed as teleports."
        )
    first_s = tracks.time_s[tracks.offsets[:-1]] - trace.start_s
    midway = (first_s > 0) & (first_s < trace.end_s - trace.start_s)
    if fleeting := np.count_nonzero(midway & (np.diff(tracks.offsets) == 1)):
        warnings.append(f"{count(fleeting, 'vehicle')} seen only once will send no task.")
    if late := np.count_nonzero(first_s > duration_s + trace.period_s / 2):
        warnings.append(f"duration_s ends the run before {count(late, 'vehicle')} can appear.")
    return warnings


def _table_warnings(scenario: Scenario, workload: Any) -> list[str]:
    """Of a `ReplayedWorkload`, whose module is slow to import."""
    warnings, time_s = [], workload.tasks.time_s
    if early := np.count_nonzero(time_s < scenario.warmup_s):
        warnings.append(f"warmup_s leaves {count(early, 'task')} of the table uncounted.")
    if late := np.count_nonzero(time_s >= scenario.duration_s):
        warnings.append(f"duration_s ends the run before {count(late, 'task')} of the table.")
    if workload.unused_columns:
        warnings.append(f"The task table's {some_of(workload.unused_columns)} had no effect.")
    return warnings
