"""A measured link against drives that it was not fitted to: the engine sends their requests."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offramp.arrays import Floats, Ints, Records, records
from offramp.engine.replication import Replication
from offramp.formats.drives import Drives
from offramp.formats.recordings import Recording
from offramp.formats.trace import Tracks
from offramp.mobility.motion import Motion, replay
from offramp.mobility.traffic import build_traffic
from offramp.models.topology import KB_PER_MBIT
from offramp.policies.driver import simulate
from offramp.policies.rules import Constant
from offramp.scenario.loader import validate_scenario
from offramp.scenario.schema import Scenario
from offramp.workload.requests import BLOCK_S, REQUEST

#: Each request is sent by many vehicles, as far as this many tasks allow.
MOST_COPIES, MOST_TASKS = 201, 1_000_000
QUANTILES = {"p50_s": 0.5, "p95_s": 0.95, "p99_s": 0.99}
LIMITS_S = {"over_30ms_pct": 0.03, "over_50ms_pct": 0.05, "over_100ms_pct": 0.1, "over_1s_pct": 1}
RESAMPLES = 400
_NEVER_S = 1e6

Figures = dict[str, float]


@dataclass(frozen=True)
class Validation:
    measured: Figures
    simulated: Figures
    intervals: dict[str, tuple[float, float]]
    """Of each measured figure: 95%, from resampling whole drives. NaN for a single drive."""
    parts: list[dict[str, Any]]
    """The same figures by direction, network and area, or by run if the log names neither."""
    errors_pct: dict[str, Figures]
    """By direction: the median error `per_request`, and each figure's mean error over the parts."""


def validate(file: Path, recording: Recording, held_out: Drives) -> Validation:
    """`file` holds `recording`."""
    rows = held_out.rows.with_row_index("row")
    copies = min(max(MOST_TASKS // len(rows), 1), MOST_COPIES)
    simulated_s = np.empty((copies, len(rows)))
    by_place = held_out.has_places and recording.rows["x_m"].count() > 0
    for (down, network, area), some in rows.group_by("down", "network", "area"):
        channel = {"kind": "measured", "file": file, "by_place": by_place}
        fitted = recording.rows.filter(down=down)
        if network in fitted["network"]:
            channel["network"], fitted = network, fitted.filter(network=network)
        if not by_place and area in fitted["area"]:
            channel["area"] = area
        simulated_s[:, some["row"]] = _send(channel, some, copies, held_out.kind == "transfers")

    measured_s, drive = rows["delay_s"].to_numpy(), rows["drive"].rle_id().to_numpy()
    slow_s = figures(measured_s)["p95_s"]
    measured, simulated = (
        figures(delay_s) | {"slow_again_pct": _slow_again_pct(delay_s, drive, slow_s)}
        for delay_s in (measured_s, simulated_s)
    )
    parts = _parts(rows, simulated_s, held_out.kind == "transfers")
    errors_pct = {
        _direction(down): _errors_pct(some, simulated_s, parts)
        for (down,), some in rows.sort("down").group_by("down", maintain_order=True)
    }
    return Validation(measured, simulated, _intervals(measured_s, drive), parts, errors_pct)


def figures(delay_s: Floats) -> Figures:
    """Quantiles are of the requests that finished. A lost one is over every limit."""
    delay_s = delay_s.round(6)  # so that the engine's rounding does not push 30 ms over 30 ms
    finished_s = delay_s[np.isfinite(delay_s)]
    quantiles = [math.nan] * len(QUANTILES)
    if len(finished_s):
        quantiles = np.quantile(finished_s, list(QUANTILES.values())).tolist()
    return {
        **dict(zip(QUANTILES, quantiles, strict=True)),
        **{key: 100 * float((delay_s > limit_s).mean()) for key, limit_s in LIMITS_S.items()},
        "lost_pct": 100 * (1 - len(finished_s) / delay_s.size),
    }


@dataclass(frozen=True)
class _Listed:
    """A workload of just these requests."""

    requests: Records
    times_s: Floats

    def block(self, number: int) -> Records:
        first, last = np.searchsorted(self.times_s, [number * BLOCK_S, (number + 1) * BLOCK_S])
        return self.requests[first:last].copy()


def _send(channel: dict[str, Any], rows: pl.DataFrame, copies: int, apart: bool) -> Floats:
    """(copies, rows) of delays. Vehicles retrace the drives, and send what was sent when it was.

    If `apart`, each request has its own vehicle: a logged time includes any wait behind another.
    """
    drive = rows["drive"].rle_id().to_numpy().astype(int)
    sender = np.arange(len(rows)) if apart else drive
    motion = _retracing(rows, drive)
    movers = (motion.movers[drive] if apart else motion.movers).repeat(copies)

    time_s = np.tile(rows["time_s"], copies)
    order = np.argsort(time_s, kind="stable")
    size = {
        "download_kb" if rows["down"][0] else "upload_kb": rows["size_kb"].fill_null(0).clip(1e-3)
    }
    requests = records(
        (copies, len(rows)),
        REQUEST,
        time_s=rows["time_s"],
        vehicle=sender * copies + np.arange(copies)[:, None],
        deadline_s=_NEVER_S,
        **size,
    ).ravel()[order]
    scenario = _bare(channel, float(time_s.max()) + 1)
    traffic = replace(build_traffic(scenario, 0), vehicles=motion._replace(movers=movers))
    delay_s = np.empty(len(order))

    def keep(outcomes: Records) -> None:
        delay_s[order[outcomes.id]] = np.nan_to_num(outcomes.delay_s, nan=math.inf)

    workload = _Listed(requests, time_s[order])
    simulate(
        Replication(scenario, 0, traffic=traffic, workload=workload), Constant("cloud-cell"), keep
    )
    return delay_s.reshape(copies, -1)


def _retracing(rows: pl.DataFrame, drive: Ints) -> Motion:
    """A drive without positions stands far from everything."""
    x_m, y_m = (
        rows.select(pl.col(axis).backward_fill().over("drive").fill_null(1e9))
        .to_series()
        .to_numpy()
        for axis in ("x_m", "y_m")
    )
    offsets = np.append(0, np.bincount(drive).cumsum())
    tracks = Tracks(("",) * (len(offsets) - 1), offsets, rows["time_s"].to_numpy(), x_m, y_m)
    return replay(tracks, 0.0, math.inf)


def _bare(channel: dict[str, Any], duration_s: float) -> Scenario:
    """A world in which only the link takes time."""
    server = {"servers": 1, "cores": 1, "core_gips": 1}
    task = {"share_pct": 100, "interval_s": 1, "upload_kb": 0, "download_kb": 0, "work_gi": 0}
    table = {
        "vehicles": 1,
        "duration_s": duration_s,
        "options": ["cloud-cell"],
        "mobility": {"kind": "ring", "segment_m": 1, "speeds_kmh": [1]},
        "applications": {"request": task | {"deadline_s": _NEVER_S}},
        "edge": server,
        "cloud": server,
        "links": {
            "max_backlog_s": _NEVER_S,
            "wlan": {"bandwidth_mbps": 1},
            "cell": {"bandwidth_mbps": 1e8, "channel": channel},
        },
        "rsus": {"range_m": 1},
    }
    return validate_scenario(table, "the held-out drives")


def _slow_again_pct(delay_s: Floats, drive: Ints, slow_s: float) -> float:
    """How often a slow request's successor is slow too. It is how long stalls last."""
    slow = delay_s.round(6) > slow_s
    followed = slow[..., :-1] & (np.diff(drive) == 0)
    return 100 * float(slow[..., 1:][followed].mean()) if followed.any() else math.nan


def _intervals(delay_s: Floats, drive: Ints) -> dict[str, tuple[float, float]]:
    thinned = slice(None, None, 1 + len(drive) // 50_000)
    drives = np.split(delay_s[thinned], np.flatnonzero(np.diff(drive[thinned])) + 1)
    if len(drives) < 2:
        return dict.fromkeys(figures(delay_s), (math.nan, math.nan))
    picks = np.random.default_rng(0).integers(len(drives), size=(RESAMPLES, len(drives)))
    table = pl.DataFrame([figures(np.concatenate([drives[n] for n in pick])) for pick in picks])
    ends = (table.fill_nan(None).quantile(share).fill_null(math.nan) for share in (0.025, 0.975))
    return {low.name: (low.item(), high.item()) for low, high in zip(*ends, strict=True)}


def _parts(rows: pl.DataFrame, simulated_s: Floats, rates: bool) -> list[dict[str, Any]]:
    named = (rows["network"] + rows["area"]).n_unique() > 1
    keys = ["network", "area"] if named else ["run"]
    parts = []
    for (down, *names), some in rows.sort("down", *keys).group_by(
        "down", *keys, maintain_order=True
    ):
        part: dict[str, Any] = {"direction": _direction(down), "requests": len(some)}
        part["name"] = " ".join(filter(None, names))
        sides = {"measured": some["delay_s"].to_numpy(), "simulated": simulated_s[:, some["row"]]}
        for side, delay_s in sides.items():
            part[side] = figures(delay_s)
            if rates:
                rate_mbps = some["size_kb"].to_numpy() / KB_PER_MBIT / delay_s.clip(1e-6)
                part[side]["p50_mbps"] = float(np.median(rate_mbps))
        parts.append(part)
    return parts


def _errors_pct(rows: pl.DataFrame, simulated_s: Floats, parts: list[dict[str, Any]]) -> Figures:
    """A request is predicted to take the median of its copies. Errors are those of its rate."""
    own = [part for part in parts if part["direction"] == _direction(rows["down"][0])]
    predicted_s = np.quantile(simulated_s[:, rows["row"]], 0.5, axis=0, method="lower")
    ratios = {"per_request": rows["delay_s"] / pl.Series(predicted_s)}
    for key in own[0]["measured"].keys() & {*QUANTILES, "p50_mbps"}:
        measured, simulated = (
            pl.Series([p[side][key] for p in own]) for side in ("measured", "simulated")
        )
        ratios[key.removesuffix("_s").replace("_mbps", "_rate")] = simulated / measured
    errors = {key: 100 * abs(ratio.filter(ratio.is_finite()) - 1) for key, ratio in ratios.items()}
    return {
        key: float((np.median if key == "per_request" else np.mean)(error.to_numpy()))
        for key, error in sorted(errors.items())
        if len(error)
    }


def _direction(down: bool) -> str:
    return "down" if down else "up"
