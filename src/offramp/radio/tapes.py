"""Recordings laid out as the arrays that `radio.measured` replays."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import polars as pl
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from offramp.arrays import Floats, Ints, Record, Records, copied, records
from offramp.arrays.streams import Stream, generator
from offramp.files.inputs import reading, stamp
from offramp.formats.recordings import Recording, read_recording
from offramp.messages.errors import InputError, suggest
from offramp.models.routes import link_key
from offramp.models.topology import KB_PER_MBIT
from offramp.radio.measured import (
    BLOCK_S,
    LOGGED,
    NEARBY,
    PLACED_BLOCK_S,
    REPLAY,
    TAPE,
    UNMAPPED,
    Measured,
    time_at,
)
from offramp.scenario.channels import MeasuredChannel
from offramp.scenario.schema import Scenario

#: A place is like the requests within `NEAR_M` of it, or else like the `NEAREST` few. It is
#: unmapped if there is none within `REACH_M`.
NEAR_M, NEAREST, REACH_M = 25.0, 6, 250.0
#: A wider map has larger cells.
MAX_CELLS = 2**20


class _Map(NamedTuple):
    frame: dict[str, Any]  # its fields of a REPLAY
    cells: Ints
    spots: Floats  # (spots, 2): the middle of the requests in each cell that has some


def build_measured(scenario: Scenario, fleet: int, seed: int) -> Measured:
    """The scenario's measured links in turn, each with its uplink and then its downlink."""
    links = scenario.measured_links
    for name, (_, channel) in links.items():
        if not reading(channel.file).is_file():
            key = f"{link_key(name)}.channel.file"
            raise InputError(f"{scenario.name}: there is no file {channel.file}. Correct {key}.")
    laid = _laid_out(tuple((channel, stamp(channel.file)) for _, channel in links.values()))
    replays, kinds = copied(laid.replays), scenario.applications.values()
    shares = np.array([kind.share_pct / 100 for kind in kinds])
    mean_kb = shares @ [(kind.upload_kb, kind.download_kb) for kind in kinds]
    for (name, (link, channel)), both in zip(links.items(), replays.reshape(-1, 2), strict=True):
        if link.propagation_s and not both.bulk.any():
            raise InputError(
                f"{scenario.name}: the delays in {channel.file.name} include propagation. Set"
                f" {link_key(name)}.propagation_s to 0."
            )
        # Both directions draw alike, so that they follow the same drive as nearly as they can.
        draws = generator(seed, Stream.MEASURED, crc32(name.encode())).random(3)
        both.network_draw, both.phase_draw, both.request_draw = draws
        both.s_per_kb, both.report_age_s = (
            1 / (link.bandwidth_mbps * KB_PER_MBIT),
            channel.report_age_s,
        )
        for replay, size_kb in zip(both, mean_kb, strict=True):
            nominal_s = min(size_kb, replay.covered_kb) * replay.s_per_kb
            replay.usual_s = max(_usual_s(laid, replay, size_kb) - nominal_s, 0)
    return laid._replace(replays=replays, free_at_s=np.zeros((len(replays), fleet)))


def _usual_s(laid: Measured, replay: Record, size_kb: float) -> float:
    tapes = laid.tapes[replay.first_tape :][: replay.networks]
    typical = laid.logged.times_s[tapes.typical]
    times_s = [
        time_at(replay, *each, size_kb) for each in zip(tapes.sizes_kb, typical, strict=True)
    ]
    return float(np.diff(tapes.fleet_share, prepend=0) @ times_s)


@lru_cache(maxsize=2)
def _laid_out(channels: tuple[tuple[MeasuredChannel, tuple[int, ...]], ...]) -> Measured:
    """Each channel comes with its file's stamp."""
    parts = []
    for channel, _ in channels:
        recording = _selected(read_recording(channel.file), channel)
        parts += [_lay_out(recording, down, by_place=channel.by_place) for down in (False, True)]
    return _together(parts)


def _selected(recording: Recording, channel: MeasuredChannel) -> Recording:
    rows = recording.rows
    for key, name in ("network", channel.network), ("area", channel.area):
        if name is not None:
            if name.lower() not in (names := rows[key].unique().sort()):
                hint = suggest(name, names) if any(names) else f"Leave {key} out."
                raise InputError(f"{channel.file} has no {key} called '{name}'. {hint}")
            rows = rows.filter(pl.col(key) == name.lower())
    if channel.by_place and not rows["x_m"].count():
        raise InputError(f"{channel.file} has no positions. Set by_place to false.")
    return Recording(recording.kind, rows)


def _lay_out(recording: Recording, down: bool, *, by_place: bool) -> Measured:
    """One direction. A network without requests that way borrows the commonest one's."""
    rows = recording.rows.filter(down=down).with_row_index("row")
    round_trip, bulk = recording.kind == "round trips", recording.kind == "transfers"
    largest_kb = (recording.rows if round_trip else rows)["sizes_kb"].to_numpy().max(initial=0)
    logged = _logged(rows)
    chart = _map(rows) if by_place else _Map({}, np.zeros(0, np.int32), np.zeros((0, 2)))
    networks = recording.rows["network"].value_counts().sort("network").filter(len(rows) > 0)
    tapes, typical = records(len(networks), TAPE), records(len(networks), LOGGED)
    tapes.fleet_share = networks["count"].cum_sum() / len(recording.rows)
    tapes.typical = len(logged) + np.arange(len(tapes))
    nearby: list[Ints] = [np.zeros((0, NEARBY), np.int32)]
    for number, name in enumerate(networks["network"]):
        own = rows.filter(network=name)
        if not own.height:
            own = rows.filter(network=rows["network"].mode().sort()[0])
        tape, first = tapes[number], own["row"][0]
        tape.first, tape.requests, tape.first_spot = first, len(own), number * len(chart.spots)
        tape.sizes_kb = own["sizes_kb"][0]
        nearby.append(_nearby(own, logged, chart.spots))
        # Before its first reply, a vehicle expects what is usual.
        requests = logged[first : first + len(own)]
        finished_s = requests.times_s[np.isfinite(requests.times_s[:, 0])]
        typical.times_s[number] = np.median(finished_s, axis=0) if len(finished_s) else np.inf
        requests.answered[own["answered"] == 0] = tape.typical
    replays = records(
        1,
        REPLAY,
        networks=len(tapes),
        block_s=PLACED_BLOCK_S if by_place else BLOCK_S,
        bulk=bulk,
        round_trip=round_trip,
        covered_kb=np.inf if bulk and len(rows) else largest_kb,
        **chart.frame,
    )
    logged = _joined([logged, typical])
    return Measured(replays, tapes, logged, chart.cells, np.vstack(nearby), np.zeros((0, 0)))


def _together(parts: Sequence[Measured]) -> Measured:
    """Several directions in one set of arrays."""
    tapes = logged = cells = spots = 0
    for part in parts:
        part.replays.first_tape += tapes
        part.replays.first_cell += cells
        part.tapes.first_spot += spots
        for rows in part.tapes.first, part.tapes.typical, part.logged.first, part.logged.answered:
            rows += logged
        part.nearby[part.nearby != UNMAPPED] += logged
        tapes, logged = tapes + len(part.tapes), logged + len(part.logged)
        cells, spots = cells + len(part.cells), spots + len(part.nearby)
    return Measured(*map(_joined, zip(*parts, strict=True)))


def _joined(tables: Sequence[Records]) -> Records:
    joined = np.concatenate(tables, dtype=tables[0].dtype)
    return joined.view(np.recarray) if joined.dtype.names else joined


def _logged(rows: pl.DataFrame) -> Records:
    row = pl.col("row")
    stretch = pl.col("drive").rle_id()
    columns = rows.select(
        "times_s",
        "sinr_db",
        "unanswered_s",
        answered=row - pl.col("answered"),
        first=row.min().over(stretch),
        requests=pl.len().over(stretch),
        requests_per_s=1 / pl.col("period_s"),
    )
    return records(len(rows), LOGGED, **{cells.name: cells.to_numpy() for cells in columns})


def _points(rows: pl.DataFrame) -> tuple[Ints, Floats]:
    placed = rows.drop_nulls("x_m")
    return placed["row"].to_numpy().astype(int), placed.select("x_m", "y_m").to_numpy()


def _map(rows: pl.DataFrame) -> _Map:
    _, points = _points(rows)
    if not len(points):
        return _Map({}, np.zeros(0, np.int32), points)
    # One wild fix must not coarsen the map.
    low, high = np.quantile(points, [0.001, 0.999], axis=0, method="nearest")
    points = points[((points > low - REACH_M) & (points < high + REACH_M)).all(axis=1)]
    corner = points.min(axis=0) - REACH_M
    extent = points.max(axis=0) + REACH_M - corner
    cell_m = max(NEAR_M / 2, np.sqrt(extent.prod() / MAX_CELLS), extent.max() / MAX_CELLS)
    shape = tuple((extent // cell_m).astype(int) + 1)
    cell = np.ravel_multi_index(tuple(((points - corner) // cell_m).astype(int).T), shape)
    taken, spot, requests = np.unique(cell, return_inverse=True, return_counts=True)
    spots = np.column_stack([np.bincount(spot, axis) / requests for axis in points.T])

    grid = np.full(shape, UNMAPPED, np.int32)
    grid.flat[taken] = np.arange(len(taken))
    distance, nearest = distance_transform_edt(grid == UNMAPPED, return_indices=True)
    cells = np.where(distance * cell_m <= REACH_M, grid[tuple(nearest)], UNMAPPED)
    frame = {"x0_m": corner[0], "y0_m": corner[1], "cells_per_m": 1 / cell_m}
    return _Map(frame | {"columns": shape[0], "lines": shape[1]}, cells.ravel(), spots)


def _nearby(own: pl.DataFrame, logged: Records, spots: Floats) -> Ints:
    nearby = np.full((len(spots), NEARBY), UNMAPPED, np.int32)
    rows, points = _points(own)
    if not (len(spots) and len(rows)):
        return nearby
    # A block must not run over the end of its drive, whose other end is somewhere else.
    first, requests = logged.first[rows].astype(int), logged.requests[rows].astype(int)
    half = np.minimum(np.round(logged.requests_per_s[rows] * PLACED_BLOCK_S / 2), requests // 2)
    middles = rows.clip(first + half, first + requests - 1 - half)
    tree, evenly = KDTree(points), (np.arange(NEARBY) + 0.5) / NEARBY
    radius_m = tree.query(spots, [min(NEAREST, len(rows))])[0][:, 0].clip(NEAR_M, REACH_M) + 1e-6
    for spot, place in enumerate(spots):
        if found := tree.query_ball_point(place, radius_m[spot], return_sorted=True):
            nearby[spot] = [middles[found[nth]] for nth in (evenly * len(found)).astype(int)]
    return nearby
