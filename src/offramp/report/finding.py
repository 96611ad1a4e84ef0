"""What a comparison shows, in a sentence and in paired differences."""

import math
from collections import defaultdict
from collections.abc import Container
from functools import partial
from itertools import chain, combinations, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import polars as pl

from offramp.report.tables import cell
from offramp.study.comparison import Comparison
from offramp.study.points import describe_points, rank
from offramp.study.statistics import Estimate

_Row = dict[str, Any]
#: With more policies that see more, each is set against only the next.
_MOST_SEERS = 6


def rankings(comparison: Comparison) -> dict[int, list[_Row]]:
    """The results at each point, best first.

    A policy with a failed run is left out, since the runs that it survived flatter it. So are
    those that see more, if any others remain.
    """
    sound = [row for row in comparison.results if row["policy"] not in comparison.failed_runs]
    fair = [row for row in sound if not row["sees_more"]] or sound
    by_point = defaultdict(list)
    for row in sorted(fair, key=lambda row: (row["point"], *_merit(comparison, [row]))):
        by_point[row["point"]].append(row)
    return dict(by_point)


def by_merit(comparison: Comparison) -> list[str]:
    """Every policy, from the best over the whole sweep. Those that are not ranked come last."""
    rows = defaultdict(list)
    for row in comparison.results:
        rows[row["policy"]].append(row)
    unranked = comparison.failed_runs, comparison.sees_more
    return sorted(
        rows, key=lambda p: (*(p in some for some in unranked), *_merit(comparison, rows[p]))
    )


def busiest_point(comparison: Comparison, among: Container[int] | None = None) -> int:
    """The point with the most tasks; of equals, the one where some policy misses most."""
    return max(
        (row for row in comparison.results if among is None or row["point"] in among),
        key=lambda row: (row["tasks"], row["missed_pct"], rank(comparison.points[row["point"]])),
    )["point"]


def finding(comparison: Comparison) -> str:
    """Who is best over the whole sweep, by how much, and where another is."""
    ranks = rankings(comparison)
    if not ranks:
        return "No policy is ranked, because each has runs that failed."
    by_policy = defaultdict(list)
    for row in chain(*ranks.values()):
        by_policy[row["policy"]].append(row)
    sentences = [
        _lead(comparison, *sorted(by_policy.values(), key=partial(_merit, comparison))[:2])
    ]
    if len(ranks) > 1 and len(by_policy) > 1:
        sentences += _winners(comparison, ranks)
    if comparison.sees_more.keys() - by_policy.keys() - comparison.failed_runs.keys():
        sentences.append("Policies that see more (†) are not ranked.")
    if comparison.failures:
        sentences.append("Policies with failed runs (‡) are not ranked.")
    return " ".join(sentences)


def _merit(comparison: Comparison, rows: list[_Row]) -> tuple[float, float, str]:
    """Of one policy's results. Less is better, and a measure that is undefined is worst."""
    ranked, delay_s = (_mean(rows, key) for key in (comparison.rank_by, "delay_s"))
    ranked *= -1 if comparison.higher_is_better else 1
    return _defined(ranked), _defined(delay_s), rows[0]["policy"]


def _mean(rows: list[_Row], key: str) -> float:
    return fmean(row[key] for row in rows)


def _defined(value: float) -> float:
    return math.inf if math.isnan(value) else value


def _behind(comparison: Comparison, rival: str, best: str, point: int | list[int]) -> Estimate:
    """By how much the rival is worse."""
    pair = (best, rival) if comparison.higher_is_better else (rival, best)
    return comparison.difference(*pair, point)


class _Words(NamedTuple):
    has: str
    unit: str
    lead: str
    wins: str
    gap: str


def _words(comparison: Comparison) -> _Words:
    key = comparison.rank_by
    if (key, comparison.higher_is_better) == ("missed_pct", False):
        fewer = "points fewer", "It misses fewest", "More missed (points)"
        return _Words("misses {}% of tasks", "%", *fewer)
    better, worse = ("more", "Less") if comparison.higher_is_better else ("less", "More")
    has = "has a mean cost of {}" if key == "cost" else f"has {key} = {{}}"
    return _Words(has, "", better, "It is best", f"{worse} {key}")


def _lead(comparison: Comparison, rows: list[_Row], rivals: list[_Row] | None = None) -> str:
    key, words = comparison.rank_by, _words(comparison)
    merit, delay_s, best = _merit(comparison, rows)
    if merit == math.inf:
        return f"No policy is ranked, because none has a {key} at every point."
    has = f"{best} {words.has.format(cell(_mean(rows, key)))}"
    if len(rows) > 1:
        least, most = (extreme(row[key] for row in rows) for extreme in (min, max))
        spread = f" ({cell(least)}{words.unit} to {cell(most)}{words.unit})" if least < most else ""
        has = f"Averaged over the {len(rows)} points, {has}{spread}"
    elif comparison.points[0]:
        has = f"At {comparison.describe_point(0)}, {has}"
    if not rivals:
        return f"{has}."
    rival_merit, rival_s, rival = _merit(comparison, rivals)
    if rival_merit == math.inf:
        return f"{has}. No other policy has a {key} at every point."
    if rival_merit == merit:
        delays = f" Their mean delays are {cell(delay_s)} s and {cell(rival_s)} s."
        return f"{has}, as does {rival}.{delays if rival_s < math.inf else ''}"
    gain, low, high = _behind(comparison, rival, best, [row["point"] for row in rows])
    lead = f"{has}, {cell(gain)} {words.lead} than the next best, {rival}"
    if math.isnan(low):
        why = "One seed gives" if len(comparison.seeds) == 1 else "Seeds that agree exactly give"
        return f"{lead}. {why} no interval."
    caution = "" if low > 0 else ", which is within noise"
    return f"{lead} (95% paired interval {cell(low)} to {cell(high)}){caution}."


def _winners(comparison: Comparison, ranks: dict[int, list[_Row]]) -> list[str]:
    wins, doubtful = defaultdict(list), []
    for point in sorted(ranks, key=lambda point: rank(comparison.points[point])):
        best, second, *_ = rows = ranks[point]
        top = _merit(comparison, [best])[0]
        level = sorted(row["policy"] for row in rows if _merit(comparison, [row])[0] == top)
        wins[" and ".join(level) + " tie" * (len(level) > 1)].append(point)
        if len(level) == 1 and _behind(comparison, second["policy"], level[0], point).low <= 0:
            doubtful.append(point)
    where = {who: describe_points(comparison.shown_points, points) for who, points in wins.items()}
    if len(wins) > 1:
        listed = "; ".join(f"{who} at {points}" for who, points in where.items())
        sentences = [f"The best policy changes: {listed}."]
    else:
        sentences = [f"{'They tie' if len(level) > 1 else _words(comparison).wins} at every point."]
    if doubtful:
        noisy = describe_points(comparison.shown_points, doubtful)
        sentences.append(f"The lead at {noisy} is within noise.")
    return sentences


def paired_differences(comparison: Comparison) -> pl.DataFrame:
    """At each point, how far each policy is behind the best one.

    Those that see more are set against it too, and against one another.
    """
    seers = defaultdict(list)
    for row in sorted(comparison.results, key=lambda row: _merit(comparison, [row])):
        if row["sees_more"] and row["policy"] not in comparison.failed_runs:
            seers[row["point"]].append(row["policy"])
    rows = []
    for point, ranked in rankings(comparison).items():
        best, *others = (row["policy"] for row in ranked)
        pairs = [(best, rival) for rival in (*others, *seers[point]) if rival != best]
        among = combinations if len(seers[point]) <= _MOST_SEERS else lambda some, _: pairwise(some)
        for policy, rival in dict.fromkeys([*pairs, *among(seers[point], 2)]):
            more, low, high = _behind(comparison, rival, policy, point)
            rows.append(
                point_cells(comparison, point)
                | {"Best": comparison.label(policy), "Rival": comparison.label(rival)}
                | {_words(comparison).gap: more, "95% low": low, "95% high": high}
            )
    return pl.DataFrame(rows)


def point_cells(comparison: Comparison, point: int) -> dict[str, str]:
    return {key: str(value) for key, value in comparison.shown_points[point].items()}
