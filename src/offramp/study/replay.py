"""A stretch of one run under two policies, small enough to play in the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.arrays import Floats, Records
from offramp.engine.replication import Replication
from offramp.mobility.motion import Motion, locate_many, positions_at
from offramp.models.observation import NO_UNIT, Fate, Route
from offramp.policies.driver import simulate
from offramp.scenario.traffic import RingRoad
from offramp.study.jobs import Job

SPAN_S, FRAME_S = 30.0, 0.5
#: Beyond these, an even sample is drawn. Units' loads always count every task.
MOST_MOVERS, MOST_TASKS, MOST_UNITS = 500, 4000, 2000


def record_replay(jobs: Sequence[Job]) -> dict[str, Any]:
    """The jobs differ only in their policy. The result is plain JSON, with times from its start."""
    scenario, seed = jobs[0].scenario, jobs[0].seed
    start_s, span_s = scenario.warmup_s, min(SPAN_S, scenario.duration_s - scenario.warmup_s)
    times_s = start_s + np.arange(0, span_s + FRAME_S, FRAME_S)
    whole = Replication(scenario, seed)
    traffic, topology = whole.traffic, whole.layout.topology
    cut = scenario.model_copy(update={"duration_s": start_s + span_s})
    until_end = Replication(
        cut, seed, traffic=traffic, workload=whole.workload, layout=whole.layout
    )
    units = traffic.coverage.units[:MOST_UNITS]
    return {
        "start_s": start_s,
        "span_s": span_s,
        "frame_s": FRAME_S,
        "wrap_m": float(traffic.coverage.grid[0].wrap_m),
        "round": isinstance(scenario.mobility, RingRoad),
        "cloud": bool(set(scenario.options) - {"edge", "local"}),
        "tiers": topology.route_names[len(Route) :],
        "units": _rounded([units.x_m, units.y_m]),
        "vehicles": _frames(traffic.vehicles, times_s),
        "pedestrians": _frames(traffic.pedestrians, times_s),
        "sides": [_side(job, until_end, times_s) for job in jobs],
    }


def _frames(motion: Motion, times_s: Floats) -> list[list[list[float] | None]]:
    """For each frame and mover, its x and y, or None while it is absent."""
    about = np.unique(np.concatenate([positions_at(motion, s).mover for s in times_s[::10]]))
    movers, frames = _thinned(about, MOST_MOVERS), []
    for time_s in times_s:
        places, present = locate_many(motion, movers, np.full(len(movers), time_s))
        rows = _rounded([places.x_m, places.y_m])
        frames.append([row if there else None for row, there in zip(rows, present, strict=True)])
    return frames


def _side(job: Job, replication: Replication, times_s: Floats) -> dict[str, Any]:
    traffic = replication.traffic
    start_s, units = times_s[0], min(len(traffic.coverage.units), MOST_UNITS)
    batches: list[Records] = []

    def keep(outcomes: Records) -> None:
        batches.append(outcomes[outcomes.heard_s >= start_s])

    with job.policy() as policy:
        simulate(replication, policy, keep)
    tasks: Records = np.concatenate(batches).view(np.recarray)
    tasks = tasks[np.lexsort((tasks.id, tasks.vehicle, tasks.time_s))]
    drawn = tasks[(tasks.unit != NO_UNIT) & (tasks.unit < units)]
    frame = ((drawn.time_s - start_s) // FRAME_S).astype(int).clip(-1)
    sent = np.zeros((len(times_s) + 1, units))  # the last row takes the tasks from before the start
    np.add.at(sent, (frame, drawn.unit), 1 / FRAME_S)

    tasks = tasks[tasks.time_s >= start_s]
    before = np.searchsorted(tasks.time_s, times_s)
    missed = np.append(0, np.cumsum(tasks.fate != Fate.ON_TIME))[before]
    shown = _thinned(tasks[tasks.unit < units], MOST_TASKS)
    places, _ = locate_many(traffic.vehicles, shown.vehicle, shown.time_s)
    columns = [shown.time_s - start_s, places.x_m, places.y_m, shown.route, shown.unit, shown.fate]
    return {
        "policy": job.factory.name,
        "tasks": _rounded(columns, digits=2),
        "tasks_per_s": sent[:-1].astype(int).tolist(),
        "sent": before.tolist(),
        "missed": missed.tolist(),
    }


def _thinned(rows: Any, most: int) -> Any:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]


def _rounded(columns: Sequence[Any], digits: int = 1) -> list[list[float]]:
    return np.column_stack(columns).round(digits).tolist()
