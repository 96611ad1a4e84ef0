"""Why tasks were missed at one point: the causes, the applications and the bottlenecks."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from offramp.report.bars import stacks
from offramp.report.charts import Chart, misses_axis
from offramp.report.comparison_figures import dots
from offramp.report.looks import CAUSES, cause_name, site_name
from offramp.report.page import Part
from offramp.report.point import Point, share
from offramp.report.tables import cell
from offramp.study.statistics import estimate

MOST_APPLICATIONS, MOST_BOTTLENECKS = 12, 3
#: A cause or a bottleneck with less of a policy's misses is left out of its sentences.
_WORTH_SAYING = 0.1
_HOW = {"down": "down", "refused": "refusing", "queue": "waiting", "slow": "too slow even if idle"}
_DID = {"down": "dropped {} in an outage", "refused": "refused {}", "queue": "held up {}"}
_METHOD = (
    "Bottlenecks come from a sample of the first seed's misses. Each is put down to the link or"
    " server on its route that was down, or else to the busiest of the kind that dropped it or"
    " made it wait."
)


def why_part(point: Point) -> Part:
    results = point.results
    causes = [key for key in CAUSES if any(row.get(key) for row in results.values())]
    figures = {"causes": _causes(point, causes)} if causes else {}
    if causes and len(point.scenario.applications) > 1:
        figures["applications"] = _applications(point)
    table = _bottlenecks(point)
    return Part(
        "Why tasks were missed",
        figures=figures,
        tables={"bottlenecks": table} if len(table) else {},
        footnotes=[_METHOD],
        terms={cause_name(key): CAUSES[key].meaning for key in causes},
        point=point.number,
        said={policy: _in_words(point, policy) for policy in results},
    )


def _bottlenecks(point: Point) -> pl.DataFrame:
    rows = [
        {
            "Policy": point.comparison.label(policy),
            "Bottleneck": f"{_name(point, one)}: {_HOW[one['how']]}",
            "Share of misses (%)": one["share_pct"],
            "Busy then (%)": math.nan if one["busy_pct"] is None else one["busy_pct"],
            "Most at": one["site"] and f"{site_name(one)} ({share(one['site_share_pct'] / 100)})",
        }
        for policy, run in point.watched.items()
        for nth, one in enumerate(run["bottlenecks"])
        if one["share_pct"] >= 1 and (nth < MOST_BOTTLENECKS or one["how"] == "down")
    ]
    table = pl.DataFrame(rows, infer_schema_length=None)
    return table if any(row["Most at"] for row in rows) else table.drop("Most at", strict=False)


def _causes(point: Point, causes: list[str]) -> Chart:
    rows = [point.results[policy] for policy in point.looks]
    return stacks(
        "Each policy's misses by cause. On the right is the share of tasks that it missed.",
        "Share of its misses (%)",
        [*point.keys],
        {cause_name(key): (CAUSES[key].colour, [row[key] for row in rows]) for key in causes},
        [f"{cell(row['missed_pct'])}%" for row in rows],
    )


def _applications(point: Point) -> Chart:
    names = [*point.scenario.applications]
    estimates = {
        policy: [*map(estimate, point.by_seed(policy, "missed_pct_by_application").T)]
        for policy in point.looks
    }
    means = np.nan_to_num([[one.mean for one in row] for row in estimates.values()])
    shown = sorted(np.argsort(-means.sum(axis=0), kind="stable")[:MOST_APPLICATIONS])
    series = [(look, [estimates[policy][n] for n in shown]) for policy, look in point.looks.items()]
    panel = dots(misses_axis("Missed (%)", means), [names[n] for n in shown], series)
    cut = f" These {len(shown)} are missed most." * (len(shown) < len(names))
    keys = {name: look._replace(dashes=None) for name, look in point.keys.items()}
    return Chart(f"The share of each application's tasks that was missed.{cut}", [panel], keys)


def _in_words(point: Point, policy: str) -> str:
    row = point.results[policy]
    if not (missed_pct := row["missed_pct"]):
        return "missed no task."
    first, *others = sorted(CAUSES, key=lambda key: -row.get(key, 0))
    named = [first, *(key for key in others if row.get(key, 0) >= _WORTH_SAYING * missed_pct)]
    causes = [f"{share(row[key] / missed_pct)} were {CAUSES[key].past}" for key in named]
    count = missed_pct * row["tasks"] / 100
    sentences = [
        f"missed {cell(missed_pct)}% of tasks, about {count:,.{int(count < 10)}f} in a run."
        f" Of those, {_listed(causes)}.",
        _worst_application(point, policy),
    ]
    sentences += _bottleneck_in_words(point, point.watched.get(policy, {}).get("bottlenecks", []))
    return " ".join(filter(None, sentences))


def _worst_application(point: Point, policy: str) -> str:
    if len(names := [*point.scenario.applications]) == 1:
        return ""
    missed_pct = np.nan_to_num(point.by_seed(policy, "missed_pct_by_application"))
    worst = int(missed_pct.mean(axis=0).argmax())
    text = f"The application {names[worst]} fared worst,"
    text += f" with {cell(missed_pct[:, worst].mean())}% missed"
    if not point.has("tasks_by_application"):
        return f"{text}."
    missed = (missed_pct * point.by_seed(policy, "tasks_by_application")).sum(axis=0)
    return f"{text}, which is {share(missed[worst] / missed.sum())} of its misses."


def _bottleneck_in_words(point: Point, culprits: Sequence[Mapping[str, Any]]) -> list[str]:
    by_resource, sentences = defaultdict(list), []
    for one in (one for one in culprits if one["how"] != "slow"):
        by_resource[one["name"]].append(one)
    shares_pct = {name: sum(one["share_pct"] for one in its) for name, its in by_resource.items()}
    if max(shares_pct.values(), default=0) >= 100 * _WORTH_SAYING:
        first, *others = by_resource[max(shares_pct, key=shares_pct.__getitem__)]
        did = [_DID[first["how"]].format(f"{share(first['share_pct'] / 100)} of its misses")]
        did[0] += "" if first["busy_pct"] is None else f" while {first['busy_pct']:.0f}% busy"
        did += [
            _DID[o["how"]].format(share(o["share_pct"] / 100))
            for o in others
            if o["share_pct"] >= 5
        ]
        most = "" if first["site_share_pct"] > 95 else ", most of all"
        place = "" if first["site"] is None else f"{most} at {site_name(first)}"
        sentences.append(
            f"The bottleneck was the {_name(point, first)}{place}, which {_listed(did)}."
        )
    return sentences + [
        f"{share(one['share_pct'] / 100).capitalize()} of its misses would have been late"
        f" on {one['name']} even with no wait."
        for one in culprits
        if one["how"] == "slow" and one["share_pct"] >= 100 * _WORTH_SAYING
    ]


def _name(point: Point, culprit: Mapping[str, Any]) -> str:
    return (
        f"route {culprit['name']}"
        if culprit["how"] == "slow"
        else point.resource_name(culprit["name"])
    )


def _listed(texts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))
