"""From drive logs to the recording that a measured link replays.

No distribution is assumed, so tails, stalls and losses stay as they were logged. What is fitted is
the time that each request would have taken at another size.
"""

import math

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.drives import Drives, Kind, period_s
from offramp.formats.recordings import SIZES, Recording
from offramp.messages.errors import InputError

#: Fewer finished requests than this say nothing of a tail.
LEAST_REQUESTS = 50
#: Each size's distribution rests on this share of the requests, or on `LEAST_REQUESTS`.
WINDOW_SHARE = 1 / 8
#: Stands for the size of requests whose log has none. Any task is smaller.
ANY_SIZE_KB = 1e9
MAX_NETWORKS = 64


def fit_recording(drives: Drives, origin: str) -> Recording:
    rows = drives.rows.with_columns(period_s=period_s())
    if (networks := rows["network"].n_unique()) > MAX_NETWORKS:
        raise InputError(
            f"{origin} names {networks} operators and bands, and the limit is {MAX_NETWORKS}."
            " Keep some with --only."
        )
    parts = []
    for (down,), one_way in rows.group_by("down"):
        if (finished := _finished(one_way).height) < LEAST_REQUESTS:
            which = ("downloads" if down else "uploads") if rows["down"].any() else drives.kind
            raise InputError(
                f"{origin} is too short to fit: it has {finished} {which} that finished, and"
                f" {LEAST_REQUESTS} are the least. Give more drives."
            )
        for own in one_way.partition_by("network"):
            # A network that was seldom seen borrows the others' dependence on size.
            enough = _finished(own).height >= 2 * LEAST_REQUESTS
            parts.append(_at_every_size(own, _finished(own if enough else one_way), drives.kind))
    rows = pl.concat(parts).sort("down", "network", "drive", maintain_order=True)
    known = [_known(drive, drives.kind) for drive in rows.partition_by("drive")]
    sinr_db = pl.col("sinr_db")
    rows = rows.hstack(pl.concat(known)).with_columns(
        sinr_db.fill_null(sinr_db.median()).fill_null(0.0)
    )
    return Recording(drives.kind, rows)


def _finished(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("delay_s").is_finite())


def _at_every_size(rows: pl.DataFrame, peers: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """Add `sizes_kb` and `times_s`. Between two of those sizes, time is linear in size."""
    size_kb, peer_kb = (t["size_kb"].fill_null(ANY_SIZE_KB).to_numpy() for t in (rows, peers))
    size_kb, peer_kb = size_kb.clip(1e-3), peer_kb.clip(1e-3)
    delay_s = rows["delay_s"].to_numpy()
    lost = np.isinf(delay_s)
    delay_s = np.where(lost, 1.0, delay_s)
    smallest_kb, largest_kb = np.quantile(peer_kb, [0.02, 0.98], method="nearest")

    if largest_kb < 1.5 * smallest_kb:
        knots_kb = np.full(SIZES - 1, np.median(peer_kb))
        if kind == "transfers":
            delay_s = delay_s * knots_kb[0] / size_kb
        times_s = np.tile(delay_s[:, None], SIZES - 1)
        empty_s = delay_s * (kind != "transfers")
    else:
        knots_kb = np.geomspace(smallest_kb, largest_kb, SIZES - 1)
        times_s = _map_quantiles(size_kb, delay_s, peer_kb, peers["delay_s"].to_numpy(), knots_kb)
        slope = (times_s[:, 1] - times_s[:, 0]) / (knots_kb[1] - knots_kb[0])
        empty_s = (times_s[:, 0] - slope * knots_kb[0]).clip(0)
    times_s = np.column_stack([empty_s, times_s])
    times_s[lost] = math.inf
    sizes_kb = np.tile(np.append(0.0, knots_kb), (len(rows), 1))
    return rows.with_columns(sizes_kb=pl.Series(sizes_kb), times_s=pl.Series(times_s))


def _map_quantiles(
    size_kb: Floats, delay_s: Floats, peer_kb: Floats, peer_s: Floats, knots_kb: Floats
) -> Floats:
    """(requests, knots). A request keeps its rank among those of its size at every other size.

    So each size has its own spread: a small transfer is bound by round trips, a large by rate.
    """
    from sklearn.linear_model import HuberRegressor  # slow to import

    def powers(kb: Floats) -> Floats:
        curved = len(np.unique(np.log(peer_kb).round())) > 2
        place = np.log(kb.clip(knots_kb[0] / 2, knots_kb[-1] * 2) / np.median(knots_kb))
        return np.column_stack([place, place**2 * curved])

    def log_s(seconds: Floats) -> Floats:
        return np.log(seconds.clip(1e-6))

    trend = HuberRegressor(max_iter=1000).fit(powers(peer_kb), log_s(peer_s)).predict
    own, theirs = log_s(delay_s) - trend(powers(size_kb)), log_s(peer_s) - trend(powers(peer_kb))
    nearest = abs(np.log(size_kb[:, None] / knots_kb)).argmin(axis=1)
    wanted = max(LEAST_REQUESTS, int(WINDOW_SHARE * len(theirs)))
    windows, rank = [], np.empty(len(own))
    for knot, knot_kb in enumerate(knots_kb):
        distance = abs(np.log(peer_kb / knot_kb))
        reach = max(np.sort(distance)[wanted - 1], np.log(knots_kb[1] / knots_kb[0]) / 2)
        window = np.sort(theirs[distance <= reach + 1e-9])
        windows.append((np.linspace(0, 1, len(window)), window))
        rank[nearest == knot] = np.interp(own[nearest == knot], *windows[-1][::-1])
    residuals = np.column_stack([np.interp(rank, *window) for window in windows])
    return np.maximum.accumulate(np.exp(residuals + trend(powers(knots_kb))), axis=1)


def _known(drive: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """What the sender of each request knew, from the replies that had come before it left."""
    row, sent_s = np.arange(drive.height), drive["time_s"].to_numpy()
    # The earliest reply to this request or to any later one.
    heard_s = np.minimum.accumulate((sent_s + drive["delay_s"].to_numpy())[::-1])[::-1]
    newest = np.minimum(np.searchsorted(heard_s, sent_s, "left"), row) - 1
    # A long transfer is no sign of a stall.
    unanswered_s = (sent_s - sent_s[newest + 1]) * (kind != "transfers")
    answered = np.where(newest < 0, 0, row - newest)
    return pl.DataFrame({"answered": answered, "unanswered_s": unanswered_s})
