"""`calibrate`: a link of a scenario from drive logs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from offramp.checks.description import count, some_of
from offramp.checks.scenario import check
from offramp.files.outputs import atomic_write, claim
from offramp.formats.drives import DriveOptions, Drives, read_drives
from offramp.formats.recordings import read_recording, write_recording
from offramp.formats.trace import Trace
from offramp.messages.errors import InputError, suggest
from offramp.mobility.traffic import build_traffic
from offramp.models.routes import LINKS, link_key
from offramp.radio.calibration import fit_recording
from offramp.radio.tapes import NEAR_M
from offramp.scenario.channels import ThreeGpp
from offramp.scenario.fingerprints import named_files
from offramp.scenario.loader import ScenarioLike, load_scenario
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import ReplayedTrace
from offramp.scenario.writer import scenario_toml
from offramp.study.validation import Figures, Validation, figures, validate

Logs: TypeAlias = Path | str | Sequence[Path | str]

#: One run in this many is held out, unless there is a log to test on.
HOLD_OUT_ONE_IN = 4
#: Metres of a log and of a trace are the same if this share of either lies along the other.
SAME_ROADS_SHARE = 0.8
#: Of round trips logged beside transfers, this quantile is the link's when it is idle.
IDLE_QUANTILE = 0.1


@dataclass(frozen=True)
class Calibration(Validation):
    fitted: Figures
    """Of the drives that the held-out ones were simulated from."""
    scenario: Scenario
    files: list[Path]
    kind: str
    columns: dict[str, str]
    requests: dict[str, int]
    """How many were `fitted`, and how many `held_out`. Likewise `drives`."""
    drives: dict[str, int]
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"scenario": self.scenario.name}


def calibrate(
    logs: Logs,
    scenario: ScenarioLike,
    link: str,
    out: Path | str,
    *,
    test: Logs = (),
    options: DriveOptions | None = None,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
) -> Calibration:
    """Write `scenario` with one link replaced by what the logs measured, and beside it that link.

    It is scored on the logs in `test`. Without them, a fit to most of the drives is scored on the
    others, and the link that is written has them all.
    """
    paths, tests, out = _paths(logs), _paths(test), Path(out)
    if not paths:
        raise InputError("Give at least one log.")
    world, options = load_scenario(scenario, settings), options or DriveOptions()
    _check_link(world, link)
    stored = out.with_name(f"{out.stem}.{link}.parquet")
    inputs = [*paths, *tests, scenario, *named_files(world).values()]
    with claim(out, force=force, inputs=inputs), claim(stored, force=force, inputs=inputs):
        trace = build_traffic(world, 0).trace if isinstance(world.mobility, ReplayedTrace) else None
        drives = read_drives(paths, options, trace.projection if trace else None)
        origin = some_of(map(str, paths))
        recording = fit_recording(drives, origin)
        if tests:
            fitted, held_out = drives, _read_test(tests, paths, drives, options)
        else:
            fitted, held_out = _hold_out(drives)
            origin += ", less what is held out,"
        with TemporaryDirectory() as folder:
            trial = Path(folder) / stored.name
            write_recording(recording if tests else fit_recording(fitted, origin), trial)
            validation = validate(trial, read_recording(trial), held_out)

        by_place, notes = _by_place(drives, trace)
        channel = {"kind": "measured", "file": stored.absolute(), "by_place": by_place}
        calibrated = _with_link(load_scenario(world, {"name": out.stem}), link, channel, drives)
        with atomic_write(out, force=force) as text, atomic_write(stored, force=force) as draft:
            write_recording(recording, draft)
            warnings = check(calibrated, {f"{link_key(link)}.channel.file": draft}).warnings
            text.write_text(scenario_toml(calibrated, out.parent), encoding="utf-8")

    sides = {"fitted": fitted.rows, "held_out": held_out.rows}
    return Calibration(
        **asdict(validation),
        fitted=figures(fitted.rows["delay_s"].to_numpy()),
        scenario=calibrated,
        files=[out, stored],
        kind=drives.kind,
        columns=drives.columns,
        requests={side: len(rows) for side, rows in sides.items()},
        drives={side: rows["drive"].n_unique() for side, rows in sides.items()},
        notes=[
            *dict.fromkeys([*drives.notes, *held_out.notes]),
            *notes,
            *_assumptions(drives, calibrated, link),
            *warnings,
        ],
    )


def _paths(logs: Logs) -> list[Path]:
    return [Path(logs)] if isinstance(logs, str | Path) else list(map(Path, logs))


def _check_link(scenario: Scenario, link: str) -> None:
    if link == "backhaul":
        raise InputError(
            "The backhaul cannot be calibrated: a task crosses it only now and then, and seldom"
            " both ways. Choose cell, wlan, wan or a tier."
        )
    if link in LINKS and link not in scenario.named_links:
        raise InputError(
            f"{scenario.name} has no [links.{link}]. Add it, and a route that uses it."
        )
    if link not in (names := [name for name in scenario.named_links if name != "backhaul"]):
        raise InputError(f"{scenario.name} has no link called '{link}'. {suggest(link, names)}")


def _with_link(scenario: Scenario, link: str, channel: dict[str, Any], drives: Drives) -> Scenario:
    """Nothing of the old link stays but its bandwidth, for what the log does not cover."""
    table: dict[str, Any] = {"channel": channel, "propagation_s": _propagation_s(drives)}
    table["bandwidth_mbps"] = scenario.named_links[link].bandwidth_mbps
    table |= {"access": "dedicated"} if link in ("wlan", "cell") else {}
    settings: dict[str, Any] = {link_key(link): table}
    others = (other for name, other in scenario.named_links.items() if name != link)
    if not any(isinstance(getattr(other, "channel", None), ThreeGpp) for other in others):
        settings["buildings"] = None
    return load_scenario(scenario, settings)


def _read_test(
    tests: list[Path], paths: list[Path], drives: Drives, options: DriveOptions
) -> Drives:
    held_out = read_drives(tests, options, drives.projection)
    if held_out.kind != drives.kind:
        raise InputError(
            f"{paths[0]} holds {drives.kind} and {tests[0]} holds {held_out.kind}."
            " Test on a log of the same kind."
        )
    if held_out.has_places and drives.has_places and held_out.projection != drives.projection:
        raise InputError(f"One of {paths[0]} and {tests[0]} is in degrees, and one in metres.")
    if drives.rows["size_kb"].count() and not held_out.rows["size_kb"].count():
        raise InputError(f"{paths[0]} has sizes and {tests[0]} has none. Add them.")
    rows = held_out.rows.filter(pl.col("down").is_in(drives.rows["down"].unique().to_list()))
    if not len(rows):
        raise InputError(f"{paths[0]} and {tests[0]} have no direction in common to test.")
    notes = [*held_out.notes]
    if len(rows) < len(held_out.rows):
        notes.append(f"{tests[0]} has a direction that was not fitted. It is not scored.")
    if unseen := sorted(set(rows["network"]) - set(drives.rows["network"]) - {""}):
        notes.append(f"No fitted drive was on {some_of(unseen)}, so the others stood in.")
    if seen := [test for test in tests if any(map(test.samefile, paths))]:
        notes.append(f"{seen[0]} was fitted as well as tested on, so the score proves little.")
    return replace(held_out, rows=rows, notes=notes)


def _hold_out(drives: Drives) -> tuple[Drives, Drives]:
    """Whole runs, evenly through the log. Of a single run, the end of each of its drives."""
    rows, notes = drives.rows, []
    runs = rows["run"].unique().sort()
    held = pl.col("run").is_in(runs.reverse().gather_every(HOLD_OUT_ONE_IN).to_list())
    left = rows.filter(~held)
    if len(left) < len(rows) / 3 or left["down"].n_unique() < rows["down"].n_unique():
        held = (pl.int_range(pl.len()) >= pl.len() * (1 - 1 / HOLD_OUT_ONE_IN)).over("drive")
        notes.append(
            "There are too few drives to hold any out, so the last quarter of each was."
            " Another drive may differ far more."
        )
    fitted, held_out = (rows.filter(side) for side in (~held, held))
    return replace(drives, rows=fitted), replace(drives, rows=held_out, notes=notes)


def _by_place(drives: Drives, trace: Trace | None) -> tuple[bool, list[str]]:
    """Whether the scenario's vehicles drive where the log was taken."""
    if not drives.has_places:
        return False, []
    if trace and drives.projection in (None, trace.projection):
        logged = drives.rows.select("x_m", "y_m").drop_nulls().to_numpy()
        driven = np.column_stack([trace.vehicles.x_m, trace.vehicles.y_m])
        logged, driven = (points[:: 1 + len(points) // 200_000] for points in (logged, driven))
        shares = [
            (KDTree(roads).query(points, distance_upper_bound=NEAR_M)[0] < np.inf).mean()
            for roads, points in ((logged, driven), (driven, logged))
        ]
        if max(shares) >= SAME_ROADS_SHARE or (drives.projection and max(shares) > 0):
            return True, [
                f"The link goes by place. {shares[0]:.0%} of the traffic is within {NEAR_M:g} m of"
                " a logged request."
            ]
    return False, [
        "The scenario's vehicles do not drive the log's roads, so they meet all its places in turn."
        " The held-out drives were simulated on their own roads."
    ]


def _propagation_s(drives: Drives) -> float:
    """Delays include it. A transfer's time runs from its first byte, if round trips are apart."""
    return round((drives.rows["round_trip_s"].quantile(IDLE_QUANTILE) or 0.0) / 2, 6)


def _assumptions(drives: Drives, scenario: Scenario, name: str) -> list[str]:
    rows, notes, link, key = drives.rows, [], scenario.named_links[name], link_key(name)
    rate = f"the scenario's {link.bandwidth_mbps:g} Mb/s"
    if (networks := rows["network"].unique().sort()).len() > 1:
        notes.append(
            f"The log has {count(len(networks), 'network')}: {some_of(networks)}. Each vehicle"
            f" keeps one. To put all on one, set {key}.channel.network."
        )
    if link.propagation_s:
        notes.append(
            f"Each way also takes {link.propagation_s * 1e3:.3g} ms, half of a quick"
            f" {drives.columns.get('round trip', 'round trip')}. If the transfers' times include"
            f" that, set {key}.propagation_s to 0."
        )
    if drives.kind != "round trips" and rows["down"].n_unique() == 1:
        missing = "uploads" if rows["down"][0] else "downloads"
        notes.append(f"The log has no {missing}, so each vehicle's go at {rate}.")
    if not rows["size_kb"].count():
        return [
            *notes,
            "The log has no sizes, so a task of any size takes the measured delay. If yours are"
            f" larger than its requests, give their size with --size-kb: the rest goes at {rate}.",
        ]
    least_kb, most_kb = np.quantile(rows["size_kb"], [0, 1])
    sizes = {app: kind.upload_kb for app, kind in scenario.applications.items()}
    beyond = [app for app, kb in sizes.items() if not least_kb / 2 <= kb <= most_kb * 2]
    if beyond:
        notes.append(
            f"The log's sizes are {least_kb:,.4g} to {most_kb:,.5g} kB. Those of {some_of(beyond)}"
            " lie outside, so their times are extrapolated."
        )
    return notes
