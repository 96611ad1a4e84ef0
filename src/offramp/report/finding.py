"""What a comparison shows, in a sentence and in paired differences."""

import math
from collections import defaultdict
from itertools import chain
from statistics import fmean
from typing import Any

import polars as pl

from offramp.report.tables import cell
from offramp.study.comparison import Comparison
from offramp.study.points import describe_points, rank

_Row = dict[str, Any]


def rankings(comparison: Comparison) -> dict[int, list[_Row]]:
    """The results at each point, best first.

    A policy with a failed run is left out, since the runs that it survived flatter it. So are
    those that see more, if any others remain.
    """
    sound = [row for row in comparison.results if row["policy"] not in comparison.failed_runs]
    fair = [row for row in sound if not row["sees_more"]] or sound
    by_point = defaultdict(list)
    for row in sorted(fair, key=lambda row: (row["point"], *_merit([row]))):
        by_point[row["point"]].append(row)
    return dict(by_point)


def busiest_point(comparison: Comparison) -> int:
    """The point with the most tasks; of equals, the one where some policy misses most."""
    return max(
        comparison.results,
        key=lambda row: (row["tasks"], row["missed_pct"], rank(comparison.points[row["point"]])),
    )["point"]


def finding(comparison: Comparison) -> str:
    """Who misses fewest over the whole sweep, by how much, and where another does."""
    ranks = rankings(comparison)
    if not ranks:
        return "No policy is ranked, because each has runs that failed."
    by_policy = defaultdict(list)
    for row in chain(*ranks.values()):
        by_policy[row["policy"]].append(row)
    sentences = [_lead(comparison, *sorted(by_policy.values(), key=_merit)[:2])]
    if len(ranks) > 1 and len(by_policy) > 1:
        sentences += _winners(comparison, ranks)
    if comparison.sees_more.keys() - by_policy.keys() - comparison.failed_runs.keys():
        sentences.append("Policies that see more (†) are not ranked.")
    if comparison.failures:
        sentences.append("Policies with failed runs (‡) are not ranked.")
    return " ".join(sentences)


def _merit(rows: list[_Row]) -> tuple[float, float, str]:
    """Of one policy's results. Less is better."""
    delay_s = fmean(row["delay_s"] for row in rows)
    missed_pct = fmean(row["missed_pct"] for row in rows)
    return missed_pct, math.inf if math.isnan(delay_s) else delay_s, rows[0]["policy"]


def _lead(comparison: Comparison, rows: list[_Row], rivals: list[_Row] | None = None) -> str:
    missed_pct, delay_s, best = _merit(rows)
    misses = f"{best} misses {cell(missed_pct)}% of tasks"
    if len(rows) > 1:
        least, most = (extreme(row["missed_pct"] for row in rows) for extreme in (min, max))
        spread = f" ({cell(least)}% to {cell(most)}%)" if least < most else ""
        misses = f"Averaged over the {len(rows)} points, {misses}{spread}"
    elif comparison.points[0]:
        misses = f"At {comparison.describe_point(0)}, {misses}"
    if not rivals:
        return f"{misses}."
    rival_pct, rival_s, rival = _merit(rivals)
    if rival_pct == missed_pct:
        delays = f" Their mean delays are {cell(delay_s)} s and {cell(rival_s)} s."
        return f"{misses}, as does {rival}.{delays if rival_s < math.inf else ''}"
    gain, low, high = comparison.difference(rival, best, [row["point"] for row in rows])
    lead = f"{misses}, {cell(gain)} points fewer than the next best, {rival}"
    if math.isnan(low):
        why = "One seed gives" if len(comparison.seeds) == 1 else "Seeds that agree exactly give"
        return f"{lead}. {why} no interval."
    caution = "" if low > 0 else ", which is within noise"
    return f"{lead} (95% paired interval {cell(low)} to {cell(high)}){caution}."


def _winners(comparison: Comparison, ranks: dict[int, list[_Row]]) -> list[str]:
    wins, doubtful = defaultdict(list), []
    for point in sorted(ranks, key=lambda point: rank(comparison.points[point])):
        best, second, *_ = rows = ranks[point]
        level = sorted(row["policy"] for row in rows if row["missed_pct"] == best["missed_pct"])
        wins[" and ".join(level) + " tie" * (len(level) > 1)].append(point)
        if len(level) == 1 and comparison.difference(second["policy"], level[0], point).low <= 0:
            doubtful.append(point)
    where = {who: describe_points(comparison.points, points) for who, points in wins.items()}
    if len(wins) > 1:
        listed = "; ".join(f"{who} at {points}" for who, points in where.items())
        sentences = [f"The best policy changes: {listed}."]
    else:
        sentences = [f"{'They tie' if len(level) > 1 else 'It misses fewest'} at every point."]
    if doubtful:
        noisy = describe_points(comparison.points, doubtful)
        sentences.append(f"The lead at {noisy} is within noise.")
    return sentences


def paired_differences(comparison: Comparison) -> pl.DataFrame:
    """At each point, how many more tasks each policy misses than the best one."""
    rows = []
    for point, (best, *others) in rankings(comparison).items():
        for rival in others:
            more, low, high = comparison.difference(rival["policy"], best["policy"], point)
            rows.append(
                point_cells(comparison, point)
                | {"Best": best["policy"], "Rival": rival["policy"], "More missed (points)": more}
                | {"95% low": low, "95% high": high}
            )
    return pl.DataFrame(rows)


def point_cells(comparison: Comparison, point: int) -> dict[str, str]:
    return {key: str(value) for key, value in comparison.points[point].items()}
