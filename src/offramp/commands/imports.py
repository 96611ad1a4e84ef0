"""Scenarios and tables made from other programs' files."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offramp.checks.description import count
from offramp.checks.scenario import Check, check
from offramp.files.outputs import atomic_write, claim
from offramp.formats.edgecloudsim import read_edgecloudsim
from offramp.formats.options import SiteOptions, TraceOptions
from offramp.formats.places.geography import network_projection
from offramp.formats.places.sites import SiteTable, read_sites
from offramp.formats.tables.writer import check_table_name, write_table
from offramp.formats.tasks import read_tasks
from offramp.formats.trace import Trace
from offramp.formats.traces.reader import Files, read_trace, trace_files
from offramp.formats.traces.stored import write_trace
from offramp.messages.errors import InputError
from offramp.mobility.coverage import map_coverage, serving_units
from offramp.mobility.motion import replay
from offramp.mobility.placement import place_units
from offramp.mobility.presence import along_legs
from offramp.models.observation import NO_UNIT
from offramp.scenario.infrastructure import EdgeServers
from offramp.scenario.loader import load_scenario, validate_scenario
from offramp.scenario.schema import Scenario
from offramp.scenario.writer import scenario_toml

DEFAULT_RANGE_M = 300.0
_WARMUP_SHARE, _LONGEST_WARMUP_S = 0.1, 180.0


@dataclass(frozen=True)
class Imported:
    scenario: Scenario
    files: list[Path]
    notes: list[str]
    """What was assumed, corrected or not used."""
    check: Check


def import_edgecloudsim(folder: Path | str, out: Path | str, *, force: bool = False) -> Imported:
    """Write the scenario that the configuration of EdgeCloudSim's vehicular example describes."""
    out = Path(out)
    with atomic_write(out, force=force) as draft:
        scenario, notes = read_edgecloudsim(Path(folder), out.stem)
        checked = check(scenario)
        draft.write_text(scenario_toml(scenario, out.parent), encoding="utf-8")
    return Imported(scenario, [out], notes, checked)


def import_sites(
    table: Path | str,
    out: Path | str,
    options: SiteOptions | None = None,
    *,
    net: Path | str | None = None,
    force: bool = False,
) -> SiteTable:
    """Write a site table in metres, as the CSV, TSV or Parquet that `out` is named for."""
    out = Path(out)
    check_table_name(out)
    with claim(out, force=force, inputs=[table, net]):
        projection = network_projection(Path(net)) if net else None
        sites = read_sites(Path(table), options or SiteOptions(), projection)
        write_table(sites.rows, out, force=force)
    return sites


def import_trace(
    file: Files,
    out: Path | str,
    options: TraceOptions | None = None,
    *,
    rsus: Path | str | None = None,
    rsu_options: SiteOptions | None = None,
    rsu_count: int | None = None,
    range_m: float = DEFAULT_RANGE_M,
    tasks: Path | str | None = None,
    task_columns: Sequence[str] = (),
    force: bool = False,
) -> Imported:
    """Write a scenario that replays a trace, and beside it the trace in metres.

    The units come from the table `rsus`, or else `rsu_count` of them are placed. With neither,
    as many are placed as cover 95% of the traffic. `tasks` is a table to replay as the workload,
    and `task_columns` names its columns, as in `time=CreationTime`.
    """
    out, options, rsu_options = Path(out), options or TraceOptions(), rsu_options or SiteOptions()
    files = [path for paths in trace_files(file) for path in paths]
    origin = str(file if isinstance(file, str | Path) else file[0])
    stored = out.with_name(f"{out.stem}.trace.parquet")
    if rsus and rsu_count is not None:
        raise InputError("Give --rsus or --rsu-count, not both.")
    if not 0.01 <= range_m <= 1e7:
        raise InputError(f"--range-m is {range_m:g}. Give one from 0.01 to 10,000,000.")
    if task_columns and not tasks:
        raise InputError("--task-column names a column of --tasks. Give that table too.")
    inputs = [*files, rsus, tasks, options.net]
    with claim(out, force=force, inputs=inputs), claim(stored, force=force, inputs=inputs):
        # A fault in a small table should not wait for the large trace.
        if rsus:
            read_sites(Path(rsus), rsu_options, unit_option="--rsu-unit")
        workload = _task_table(Path(tasks), task_columns, options.time_format) if tasks else None

        trace = read_trace(file, options)
        if not trace.vehicles.ids:
            raise InputError(
                f"{origin} has pedestrians and no vehicle, so nobody would send a task."
            )
        if not trace.vehicles.joined(trace.period_s).any():
            raise InputError(
                f"{origin}: no vehicle is seen twice in a row, so none drives. "
                "Check --id-column and --period-s."
            )
        if rsus:
            sites, notes = _join_sites(Path(rsus), rsu_options, trace, options)
        else:
            sites, notes = _place_sites(trace, range_m, rsu_count)
        scenario = _replaying(trace, stored, sites, range_m, out.stem, origin)
        if workload:
            scenario = load_scenario(scenario, {"workload": workload, "warmup_s": 0.0})
        _refuse_no_coverage(scenario, trace, str(rsus or origin))

        with atomic_write(out, force=force) as text, atomic_write(stored, force=force) as samples:
            write_trace(trace, samples)
            checked = check(scenario, {"mobility.file": samples})
            text.write_text(scenario_toml(scenario, out.parent), encoding="utf-8")
    return Imported(scenario, [out, stored], [*trace.notes, *trace.omissions, *notes], checked)


def _task_table(path: Path, columns: Sequence[str], time_format: str | None) -> dict[str, Any]:
    """The workload's keys. The --time-format may be meant for the trace alone."""
    keys = {"kind": "table", "file": path.absolute(), "columns": list(columns)}
    try:
        read_tasks(path, columns, time_format)
    except InputError:
        with suppress(InputError):
            read_tasks(path, columns)
            return keys
        raise  # the fault in the terms that the user gave
    return keys | {"time_format": time_format}


def _join_sites(
    path: Path, site_options: SiteOptions, trace: Trace, options: TraceOptions
) -> tuple[pl.DataFrame, list[str]]:
    """The table's sites, in the same metres as the trace."""
    on_earth = trace.projection is not None
    sites = read_sites(
        path, site_options, trace.projection, prefer_degrees=on_earth, unit_option="--rsu-unit"
    )
    if sites.projection and not on_earth:
        raise InputError(
            f"{path} is in degrees and the trace is in metres. "
            "Pass --net with the SUMO network that the trace came from, to join them."
        )
    if on_earth and not sites.projection and not options.net:
        raise InputError(
            f"{path} is in metres and the trace is in degrees. Give the sites' longitude and "
            "latitude, or pass --net with the SUMO network whose metres they are in."
        )
    return sites.rows, sites.notes


def _place_sites(trace: Trace, range_m: float, units: int | None) -> tuple[pl.DataFrame, list[str]]:
    motion = replay(trace.vehicles, trace.start_s, trace.period_s)
    x_m, y_m = place_units(*along_legs(motion, np.inf), range_m, units).round(2).T
    ids = [f"rsu-{number}" for number in range(1, len(x_m) + 1)]
    note = f"Placed {count(len(ids), 'unit')} along the roads, to cover the most traffic."
    return pl.DataFrame({"id": ids, "x_m": x_m, "y_m": y_m}), [note]


def _replaying(
    trace: Trace, file: Path, sites: pl.DataFrame, range_m: float, name: str, origin: str
) -> Scenario:
    """The applications, servers and bandwidths of `ring-congested`, on the trace's roads."""
    preset = load_scenario("ring-congested")
    times_s = trace.vehicles.time_s - trace.start_s
    warming_s = min(_WARMUP_SHARE * float(np.ptp(times_s)), _LONGEST_WARMUP_S)
    table = preset.model_dump(include={"applications", "edge", "cloud", "links"})
    table["edge"]["placement"], table["links"]["model"] = "serving", "queue"
    table |= {
        "name": name,
        "duration_s": round(trace.end_s - trace.start_s, 6),
        "warmup_s": round(float(times_s.min()) + warming_s, 0 if warming_s >= 1 else 6),
        "mobility": {"kind": "trace", "file": file.absolute()},
        "rsus": {
            "range_m": range_m,
            "sites": [_site(row, preset.edge) for row in sites.to_dicts()],
        },
    }
    return validate_scenario(table, origin)


def _site(row: dict[str, Any], usual: EdgeServers) -> dict[str, Any]:
    site = {key: value for key, value in row.items() if key not in ("longitude", "latitude")}
    if capacity_gips := site.pop("capacity_gips", None):
        cores = (site.get("servers") or usual.servers) * (site.get("cores") or usual.cores)
        site["core_gips"] = capacity_gips / cores
    return site


def _refuse_no_coverage(scenario: Scenario, trace: Trace, origin: str) -> None:
    coverage, tracks = map_coverage(scenario), trace.vehicles
    if (serving_units(coverage, tracks.x_m, tracks.y_m) != NO_UNIT).any():
        return

    def extent(points: Any) -> str:
        x_m, y_m = points.x_m, points.y_m
        return f"x {x_m.min():.0f} to {x_m.max():.0f} m, y {y_m.min():.0f} to {y_m.max():.0f} m"

    raise InputError(
        f"{origin}: no site ever covers a vehicle. The sites lie at {extent(coverage.units)}, and "
        f"the traffic at {extent(tracks)}. Check their units (--rsu-unit) and --range-m."
    )
