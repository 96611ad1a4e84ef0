"""The watched runs of a study on their maps: where tasks were missed, and the replay."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offramp.models.observation import FATE_NAMES, Fate
from offramp.report.charts import Chart, Look, Mark, Points
from offramp.report.ground import WIDTH, Ground
from offramp.report.looks import CAUSES, LOADS, cause_name
from offramp.report.page import Part
from offramp.report.point import Point
from offramp.report.when import MOST_NAMED, STRETCH_BINS
from offramp.study.comparison import Comparison

MOST_CROSSES = 300
#: A page's replay holds this many sampled tasks, over all its runs.
TASKS_IN_ALL = 80_000
_MISS, _MOVERS = "#d0021b", ("#566170", "#6b4c1e")
_MEASURES = {fate: f"dropped_{FATE_NAMES[fate]}_pct" for fate in Fate} | {Fate.LATE: "late_pct"}


class Scenes:
    def __init__(self, comparison: Comparison) -> None:
        self._replay = comparison.replay or {"scenes": [], "runs": []}
        self.scenes, self._grounds = self._replay["scenes"], dict[str, Ground]()

    def misses_map(self, point: Point) -> Chart:
        ground, panels, seen = self._ground(point), [], set()
        for policy, run in point.watched.items():
            misses = {key: run["misses"][key][:MOST_CROSSES] for key in ("x_m", "y_m", "fate")}
            (x, y), fates = ground.project(misses["x_m"], misses["y_m"]), np.array(misses["fate"])
            crosses: list[Mark] = [
                Points(x[fates == fate], y[fates == fate], CAUSES[key].colour, "times", 6)
                for fate, key in _MEASURES.items()
                if fate in fates
            ]
            seen |= {_MEASURES[fate] for fate in fates.tolist()}
            drawn, of = len(fates), run["misses"]["of"]
            count = f"{drawn:,} of " * (drawn < of) + f"{of:,} miss{'es' * (of != 1)}"
            panels.append(
                ground.panel(crosses, f"{point.comparison.label(policy)}: {count}", policy)
            )
        keys = {
            cause_name(key): Look(term.colour, "times")
            for key, term in CAUSES.items()
            if key in seen
        }
        scene = self.scenes[_scene_of(point)]
        caption = (
            "Where the vehicles were when they created the tasks that were missed, on the first"
            f" seed from {scene['start_s']:g} s to {scene['start_s'] + scene['span_s']:g} s."
        )
        return Chart(f"{caption} {ground.note}", panels, keys | ground.keys, 2 - _is_thin(ground))

    def part(self) -> Part:
        text = "The same vehicles and tasks under each policy. It opens on the worst stretch."
        return Part("Replay", text, widget="replay")

    def replay_data(self, points: Sequence[Point]) -> dict[str, Any]:
        """For `templates/replay.js`, in the maps' own coordinates."""
        most = TASKS_IN_ALL // (2 * len(self._replay["runs"]) or 1)
        places, numbers, scenes = {}, dict[Ground, int](), list[dict[str, Any]]()
        for point in (point for point in points if point.watched):
            ground, scene = self._ground(point), self.scenes[_scene_of(point)]
            if numbers.setdefault(ground, len(scenes)) == len(scenes):
                movers = {
                    kind: _tracks(ground, scene[kind]) for kind in ("vehicles", "pedestrians")
                }
                scenes.append(
                    {"frame_s": scene["frame_s"], "unit_m": ground.unit_m, "lap": ground.lap}
                    | movers
                )
            sides = [_side(point, ground, run, most) for run in point.watched.values()]
            places[point.number] = {
                "scene": numbers[ground],
                "start_s": scene["start_s"],
                "end_s": scene["start_s"] + scene["span_s"],
                "duration_s": point.scenario.duration_s,
                "bin_s": point.scenario.duration_s / len(sides[0]["missed"]),
                "map": ground.panel([]),
                "thin": _is_thin(ground),
                "note": ground.note,
                "units": ground.units.T,
                "changes": point.changes[: 2 * MOST_NAMED],
                "keys": _keys(point, ground, scene),
                "sides": sides,
            }
        return {
            "places": places,
            "scenes": scenes,
            "stretch_bins": STRETCH_BINS,
            "miss": _MISS,
            "movers": _MOVERS,
            "loads": [load.colour for load in LOADS],
            "loads_from_pct": [load.from_pct for load in LOADS],
        }

    def _ground(self, point: Point) -> Ground:
        """Points with the same traffic and sites share one, which the page then holds once."""
        sites = point.scenario.model_dump_json(include={"rsus": True, "links": {"cell": {"sites"}}})
        if (key := repr((_scene_of(point), sites, point.outages))) not in self._grounds:
            self._grounds[key] = Ground(
                point.scenario, self.scenes[_scene_of(point)], point.outages
            )
        return self._grounds[key]


def _scene_of(point: Point) -> int:
    return next(iter(point.watched.values()))["scene"]


def _is_thin(ground: Ground) -> bool:
    return ground.height < 0.45 * WIDTH


def _keys(point: Point, ground: Ground, scene: Mapping[str, Any]) -> dict[str, Look]:
    """A route through a unit is a line to it, and any other a ring round the vehicle."""
    keys = {}
    for run in point.watched.values():
        for route, unit in sorted({*zip(run["tasks"]["route"], run["tasks"]["unit"], strict=True)}):
            if route >= 0:
                colour = point.route_colours[name := run["routes"][int(route)]]
                keys[name] = Look(colour, "", ()) if unit >= 0 else Look(colour, "ring")
    keys |= {"missed": Look(_MISS, "times"), "vehicle": Look(_MOVERS[0], "circle")}
    if scene["pedestrians"]["mover"]:
        keys["pedestrian"] = Look(_MOVERS[1], "circle")
    return keys | ground.keys


def _tracks(ground: Ground, tracks: Mapping[str, Any]) -> dict[str, Any]:
    """Each column as its differences, which pack far smaller."""
    columns = tracks["mover"], tracks["frame"], *ground.project(tracks["x_m"], tracks["y_m"])
    steps = np.diff(np.array(columns, int), prepend=0)
    return dict(zip(("mover", "frame", "x", "y"), steps, strict=True))


def _side(point: Point, ground: Ground, run: Mapping[str, Any], most: int) -> dict[str, Any]:
    def sample(tasks: Mapping[str, Any]) -> dict[str, Any]:
        x, y = ground.project(tasks["x_m"][:most], tasks["y_m"][:most]).astype(int)
        columns = {key: tasks[key][:most] for key in ("time_s", "route", "unit")}
        return {"of": tasks["of"], "x": x, "y": y, **columns}

    # The watched seed is its policy's first.
    tasks, missed = (
        point.by_seed(run["policy"], f"{what}_by_spell")[0] for what in ("tasks", "missed")
    )
    return {
        **{key: run[key] for key in ("policy", "seed", "units_pct")},
        **{key: sample(run[key]) for key in ("tasks", "misses")},
        "tasks_by_bin": tasks.astype(int),
        "missed": missed.astype(int),
        "colours": [point.route_colours.get(route) for route in run["routes"]],
    }
