"""The replay that the first format of results stored: 30 s of two policies at one point."""

from typing import Any

import numpy as np

_ROUTES = ["edge", "cloud-rsu", "cloud-cell", "local"]
_COLUMNS = ("time_s", "x_m", "y_m", "route", "unit", "fate")


def second_format(old: dict[str, Any], point: int) -> dict[str, Any]:
    """As `study.replay` gathers one today, without the utilisation that was never recorded."""
    vehicles = _tracks(old["vehicles"])
    scene = {key: old[key] for key in ("start_s", "span_s", "frame_s", "wrap_m")}
    scene |= {"vehicles": vehicles, "pedestrians": _tracks(old["pedestrians"]), "roads": vehicles}
    runs: list[dict[str, Any]] = []
    for side in old["sides"]:
        tasks = np.random.default_rng(0).permutation(np.reshape(side["tasks"], (-1, len(_COLUMNS))))
        tasks[:, 0] += old["start_s"]
        runs.append(
            {"point": point, "policy": side["policy"], "seed": 0, "scene": 0, "routes": _ROUTES}
            | {"tasks": _sample(tasks, side["sent"][-1])}
            | {"misses": _sample(tasks[tasks[:, -1] > 0], side["missed"][-1])}
            | {"bottlenecks": [], "resources": [], "units_pct": []}
        )
    return {"scenes": [scene], "runs": runs}


def _sample(tasks: Any, of: int) -> dict[str, Any]:
    return {"of": max(of, len(tasks)), **dict(zip(_COLUMNS, tasks.T.tolist(), strict=True))}


def _tracks(frames: list[list[list[float] | None]]) -> dict[str, list[Any]]:
    rows = [
        (mover, frame, *place)
        for mover, track in enumerate(zip(*frames, strict=True))
        for frame, place in enumerate(track)
        if place
    ]
    return {key: [row[n] for row in rows] for n, key in enumerate(("mover", "frame", "x_m", "y_m"))}
