"""The first paper's Figure 11: missed tasks against the number of vehicles, for each predictor."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from offramp.arrays import Floats
from offramp.engine.replication import Replication
from offramp.learning.fitting import Specification
from offramp.messages.progress import notify, track
from offramp.models.predictor import KINDS
from offramp.papers.verdicts import PREDICATES, in_words, judged
from offramp.policies.base import BatchedPolicy
from offramp.policies.catalogue import factory_for
from offramp.policies.predictors.policy import predictive_policy
from offramp.policies.predictors.training import Schedule, train_in_rounds
from offramp.report.figures import draw_series, misses_scale, panels
from offramp.report.page import Page, Part
from offramp.scenario.loader import load_scenario
from offramp.study.statistics import estimate
from offramp.study.store import remembered
from offramp.study.summary import measure

PRESETS = ("ring", "ring-congested")
PREDICTORS = ("fgcnn", "dmnet", "mlp", "svm")
RULES = ("least-delay", "random", "edge", "cloud-rsu", "cloud-cell")
EDGECLOUDSIMS = ("moving-average", "bandit", "game")
#: By how many percent the paper finds `fgcnn` to fail less. It does not say points or ratio.
CLAIMED_PCT = {"svm": 21.2, "mlp": 6.3, "dmnet": 2.1}


class Size(NamedTuple):
    seeds: int
    fleets: tuple[int, ...]
    duration_s: float
    warmup_s: float
    rounds: int
    tasks_per_episode: int
    fgcnn_checks: int


QUICK = Size(2, (100, 1400, 2200), 45, 25, rounds=0, tasks_per_episode=1000, fgcnn_checks=2)
FULL = Size(6, (100, 1000, 1400, 1800, 2200), 55, 25, 1, 1500, fgcnn_checks=4)

#: For each policy, the percentage of tasks missed: (seeds, fleets).
Misses = dict[str, Floats]


def missed_pct(preset: str, name: str, seed: int, size: Size) -> list[float]:
    """At each fleet size. Every seed trains anew, so that intervals cover the luck of training."""

    def run() -> list[float]:
        whole = [load_scenario(preset, {"vehicles": fleet}) for fleet in size.fleets]
        if name in KINDS:
            notify(f"Training {name} for {preset}, seed {seed}.")
            params = {"max_checks": size.fgcnn_checks} if name == "fgcnn" else {}
            schedule = Schedule(
                size.rounds,
                tasks_per_episode=size.tasks_per_episode,
                window_s=BatchedPolicy.window_s,
            )
            predictor = train_in_rounds(whole, Specification(name, params, seed), schedule)
            policy = predictive_policy(predictor, schedule.window_s)
        else:
            policy = factory_for(name, whole).build()
        times = {"duration_s": size.duration_s, "warmup_s": size.warmup_s}
        short = track([load_scenario(scenario, times) for scenario in whole], f"Running {name}")
        return [measure(Replication(scenario, seed), policy)["missed_pct"] for scenario in short]

    return remembered(run, "predictors", preset, name, seed, size[1:])


def against_rivals(*, full: bool) -> Page:
    size, claims, parts = FULL if full else QUICK, [], []
    for preset in PRESETS:
        misses = {
            name: np.array([missed_pct(preset, name, seed, size) for seed in range(size.seeds)])
            for name in (*PREDICTORS, *RULES, *EDGECLOUDSIMS)
        }
        claims += [_claim(preset, misses, rival) for rival in CLAIMED_PCT]
        parts.append(_part(preset, misses, size))
    table = pl.DataFrame(claims)
    summary = Part(
        "Does fgcnn miss fewer tasks than its rivals?",
        "Its lead in the share of tasks missed, averaged over the numbers of vehicles. The paper"
        " does not say whether its own is in points or a share of the rival's misses.",
        tables={"claims": table},
    )
    return Page("Predictors as policies (Figure 11)", _finding(table), [summary, *parts])


def _finding(claims: pl.DataFrame) -> str:
    presets_where = defaultdict(list)
    for preset in PRESETS:
        verdicts = claims.filter(Preset=pl.lit(preset)).group_by("Verdict", maintain_order=True)
        clauses = [
            PREDICATES[found]
            + (f" against {in_words(rows['Rival'])}" if len(rows) < len(CLAIMED_PCT) else "")
            for (found,), rows in verdicts
        ]
        presets_where[", and ".join(clauses)].append(preset)
    ours = (f"On {in_words(where)}, that claim {what}." for what, where in presets_where.items())
    theirs = f"The paper finds that fgcnn misses fewer tasks than {in_words(CLAIMED_PCT)}."
    return " ".join([theirs, *ours])


def _part(preset: str, misses: Misses, size: Size) -> Part:
    method = (
        f"Runs of {size.duration_s:g} s, the first {size.warmup_s:g} s not counted. Each of"
        f" {size.seeds} seeds trains its own predictors, all with the same episodes and rounds, and"
        " all decide in windows of 25 ms. The rules see live telemetry. Whiskers are 95% intervals."
        " The table gives the percentage missed, by the number of vehicles."
    )
    figures, tables = {preset: _figure(misses, size)}, {preset: _table(misses, size)}
    return Part(f"Missed tasks on {preset}", method, figures, tables)


def _claim(preset: str, misses: Misses, rival: str) -> dict[str, Any]:
    lead = estimate((misses[rival] - misses["fgcnn"]).mean(axis=1))
    return {
        "Preset": preset,
        "Rival": rival,
        "The paper's lead (%)": CLAIMED_PCT[rival],
        "Lead (% of rival's)": 100 * lead.mean / (misses[rival].mean() or np.nan),
        **judged(lead, "points"),
    }


def _table(misses: Misses, size: Size) -> pl.DataFrame:
    rows = []
    for name, runs in misses.items():
        mean = estimate(runs.mean(axis=1))
        by_fleet = dict(zip(map(str, size.fleets), runs.mean(axis=0).tolist(), strict=True))
        rows.append({"Policy": name, **by_fleet, "Mean": mean.mean, "± 95%": mean.high - mean.mean})
    return pl.DataFrame(rows)


def _figure(misses: Misses, size: Size) -> Figure:
    groups = {"Predictors": PREDICTORS, "Rules": RULES, "EdgeCloudSim's": EDGECLOUDSIMS}
    with panels(len(groups), height_in=4.4, sharey=True) as (figure, axes):
        for panel, (title, names) in zip(axes, groups.items(), strict=True):
            for number, name in enumerate(names):
                estimates = [estimate(column) for column in misses[name].T]
                draw_series(panel, number, name, size.fleets, estimates)
            panel.set(title=title, xlabel="Vehicles")
            panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16))
        axes[0].set_ylabel("Missed (%)")
        misses_scale(axes[0])
    return figure
