"""What the report's maps and replay show: each watched run, and the traffic that it ran in."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offramp.arrays import Floats
from offramp.mobility.motion import Motion, locate_many, own_cursors
from offramp.mobility.traffic import Traffic, build_traffic
from offramp.scenario.schema import Scenario

MOST_FRAMES, SHORTEST_FRAME_S = 240, 0.5
#: How many vehicles are drawn at a time, in one scene and in all of a study's together.
MOST_MOVERS, MOVERS_IN_ALL = 200, 1000
#: Roads are the squares of a grid this wide in which any of this many positions fall.
ROAD_GRID, ROAD_SAMPLES = 300, 200_000
#: All that the traffic depends on.
_TRAFFIC: Any = {"mobility", "vehicles", "duration_s", "warmup_s"}
#: Runs keep this many tasks if there are few of them, and past some number none is watched.
MANY_TASKS, FEW_TASKS, FEW_WATCHED, MOST_WATCHED = 1500, 300, 60, 600


def watch_sizes(points: int, policies: int) -> list[int]:
    """For each point, how many tasks the first seed's runs keep. 0 is no watch."""
    most = MANY_TASKS if points * policies <= FEW_WATCHED else FEW_TASKS
    watched = set(np.linspace(points - 1, 0, min(points, MOST_WATCHED // policies)).round())
    return [most * (point in watched) for point in range(points)]


def gather_replay(
    scenarios: Sequence[Scenario], watched: Mapping[tuple[int, str, int], dict[str, Any]]
) -> dict[str, Any]:
    """Plain JSON. `watched` has each `Watch`'s record by its point, policy and seed."""
    points = {point: (scenarios[point], seed) for point, _, seed in watched}
    keys = {point: one.model_dump_json(include=_TRAFFIC) for point, (one, _) in points.items()}
    distinct = {key: points[point] for point, key in keys.items()}
    movers = min(MOST_MOVERS, math.ceil(MOVERS_IN_ALL / max(len(distinct), 1)))
    return {
        "scenes": [_scene(scenario, seed, movers) for scenario, seed in distinct.values()],
        "runs": [
            {"point": point, "policy": policy, "seed": seed}
            | {"scene": list(distinct).index(keys[point]), **record}
            for (point, policy, seed), record in watched.items()
        ],
    }


def _scene(scenario: Scenario, seed: int, movers: int) -> dict[str, Any]:
    traffic, span_s = build_traffic(scenario, seed), scenario.duration_s - scenario.warmup_s
    frames = min(MOST_FRAMES, math.ceil(span_s / SHORTEST_FRAME_S))
    times_s = scenario.warmup_s + np.linspace(0, span_s, frames + 1)
    vehicles = _tracks(traffic.vehicles, times_s, math.ceil(traffic.census.vehicles.max() / movers))
    walkers = traffic.pedestrians
    return {
        "start_s": scenario.warmup_s,
        "span_s": span_s,
        "frame_s": span_s / frames,
        "wrap_m": float(traffic.coverage.grid[0].wrap_m),
        "vehicles": vehicles,
        "pedestrians": _tracks(walkers, times_s, math.ceil(len(walkers.movers) / movers / 5)),
        "roads": _roads(traffic, vehicles),
    }


def _tracks(motion: Motion, times_s: Floats, every: int) -> dict[str, list[Any]]:
    """Columns with a row for each frame in which a mover is present, mover by mover."""
    movers = np.arange(0, len(motion.movers), max(every, 1))
    mover, frame = np.repeat(movers, len(times_s)), np.tile(np.arange(len(times_s)), len(movers))
    places, present = locate_many(own_cursors(motion), mover, times_s[frame])
    columns = {"mover": mover, "frame": frame, "x_m": places.x_m, "y_m": places.y_m}
    return {key: column[present].round(1).tolist() for key, column in columns.items()}


def _roads(traffic: Traffic, tracks: Mapping[str, list[Any]]) -> dict[str, list[float]]:
    """Where vehicles ever drive. A scenario has no other map."""
    legs, rng = traffic.vehicles.legs, np.random.default_rng(0)
    rows = rng.choice(np.flatnonzero(legs.present), ROAD_SAMPLES)
    along_s = rng.random(len(rows)) * (
        legs.time_s[(rows + 1) % len(legs)] - legs.time_s[rows]
    ).clip(0)
    x_m = np.append(legs.x_m[rows] + legs.vx_mps[rows] * along_s, tracks["x_m"])
    y_m = np.append(legs.y_m[rows] + legs.vy_mps[rows] * along_s, tracks["y_m"])
    x_m = x_m % wrap_m if (wrap_m := traffic.coverage.grid[0].wrap_m) else x_m
    # A long, thin road is drawn stretched across, so it gets flatter squares.
    width_m, height_m = np.ptp(x_m) or 1, np.ptp(y_m) or 1
    sides_m = (
        max(width_m, height_m) / ROAD_GRID,
        min(max(width_m, height_m), 4 * height_m) / ROAD_GRID,
    )
    squares = np.rint((x_m - x_m.min()) / sides_m[0]) * 4 * ROAD_GRID + np.rint(
        (y_m - y_m.min()) / sides_m[1]
    )
    _, firsts = np.unique(squares, return_index=True)
    return {"x_m": x_m[firsts].round(1).tolist(), "y_m": y_m[firsts].round(1).tolist()}
