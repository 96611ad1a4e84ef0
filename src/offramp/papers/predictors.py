"""The first paper's Figure 11: missed tasks against the number of vehicles, for each predictor."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from offramp.arrays import Floats
from offramp.engine.replication import Replication
from offramp.learning.fitting import Specification
from offramp.learning.settings import SETTINGS, Descent
from offramp.papers.curves import TRAINING_NOTE, Curve, draw_curves, training_summary
from offramp.papers.sizes import Size
from offramp.papers.trials import Design, Seeds, on_every_core
from offramp.papers.verdicts import PREDICATES, in_words, joint_estimate, ruled_out, sized_verdict
from offramp.policies.base import BatchedPolicy
from offramp.policies.catalogue import factory_for
from offramp.policies.predictors.episodes import Schedule
from offramp.policies.predictors.policy import predictive_policy
from offramp.policies.predictors.training import train_in_rounds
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
#: The ends of the paper's range, and where it says that its lead opens, grows and peaks.
FLEETS = (100, 800, 1500, 1800, 2200)
#: By how many percent the paper finds `fgcnn` to fail less. It does not say points or ratio.
CLAIMED_PCT = {"svm": 21.2, "mlp": 6.3, "dmnet": 2.1}
SMALLEST_POINTS = 0.5
COMPARISONS = len(PRESETS) * len(CLAIMED_PCT)

_BRIEF = {"steps_per_check": 5, "max_checks": 2}
#: How `fgcnn` is trained, in Figures 6 to 10 too. At the full size only validation stops it.
FGCNN: dict[Size, dict[str, Any]] = {
    Size.TINY: {"embedding": 2, "hidden_width": 8, "bins": 4, **_BRIEF},
    Size.QUICK: {"max_checks": 2},
    Size.FULL: {"max_checks": 1000},
}
_DENSE = {Size.TINY: _BRIEF, Size.QUICK: {}, Size.FULL: {"max_checks": 1000}}
_SVM = {Size.TINY: {"landmarks": 10}, Size.QUICK: {}, Size.FULL: {}}
_PARAMS = {"fgcnn": FGCNN, "dmnet": _DENSE, "mlp": _DENSE, "svm": _SVM}


class Scale(NamedTuple):
    #: For each of `PRESETS`.
    seeds: tuple[Seeds, Seeds]
    fleets: tuple[int, ...]
    #: How the runs differ from the presets' own.
    times: Mapping[str, float]
    schedule: Schedule


_schedule = partial(Schedule, window_s=BatchedPolicy.window_s)
SCALES = {
    Size.TINY: Scale(
        (Seeds(2, 2),) * 2, (100, 2200), {"duration_s": 22, "warmup_s": 20}, _schedule(0, 4, 600)
    ),
    Size.QUICK: Scale(
        (Seeds(2, 2),) * 2,
        (100, 1500, 2200),
        {"duration_s": 45, "warmup_s": 25},
        _schedule(0, 30, 1000),
    ),
    Size.FULL: Scale((Seeds(6, 24, 3),) * 2, FLEETS, {}, _schedule()),
}

#: For each policy, what `trial` gives on each seed.
Runs = Mapping[str, list[Mapping[str, Any]]]


def trial(preset: str, name: str, seed: int, size: Size) -> dict[str, Any]:
    """Misses for each fleet. Every seed trains anew, so intervals cover the luck of training."""
    _, fleets, times, schedule = SCALES[size]

    def run() -> dict[str, Any]:
        scenarios = [load_scenario(preset, {"vehicles": fleet, **times}) for fleet in fleets]
        if name in PREDICTORS:
            spec = Specification(name, _PARAMS[name][size], seed)
            predictor = train_in_rounds(scenarios, spec, schedule)
            policy, cards = (
                predictive_policy(predictor, schedule.window_s),
                predictor.card["routes"],
            )
        else:
            policy, cards = factory_for(name, scenarios).build(), {}
        return {
            "missed_pct": [measure(Replication(s, seed), policy)["missed_pct"] for s in scenarios],
            "curves": {route: card["validation_curve"] for route, card in cards.items()},
        }

    return remembered(run, "predictors", preset, name, seed, size.value)


def against_rivals(*, size: Size) -> Page:
    claims, parts = [], []
    for preset, seeds in zip(PRESETS, SCALES[size].seeds, strict=True):
        design = Design(seeds, SMALLEST_POINTS, COMPARISONS)
        runs, chosen = design.sample(partial(_runs, preset, PREDICTORS, size), _leads)
        runs = {**runs, **_runs(preset, RULES + EDGECLOUDSIMS, size, range(len(runs["fgcnn"])))}
        claims += [_claim(preset, runs, rival) for rival in CLAIMED_PCT]
        parts.append(_part(preset, runs, size, chosen))
    summary = Part(
        "Does fgcnn miss fewer tasks than its rivals?",
        "Its lead in points of tasks missed, averaged over the numbers of vehicles, with 95%"
        f" intervals that allow for the {COMPARISONS} comparisons. The paper does not say whether"
        " its own is in points or a share of the rival's misses, so each reading has a verdict.",
        tables={"claims": pl.DataFrame(claims)},
    )
    return Page("Predictors as policies (Figure 11)", _finding(claims), [summary, *parts])


def _runs(preset: str, names: tuple[str, ...], size: Size, seeds: range) -> Runs:
    jobs = list(product([preset], names, seeds, [size]))
    results = iter(on_every_core(trial, jobs, f"Running {in_words(names)} on {preset}"))
    return {name: [next(results) for _ in seeds] for name in names}


def _misses(runs: Runs, name: str) -> Floats:
    """(seeds, fleets), in percent."""
    return np.array([run["missed_pct"] for run in runs[name]])


def _leads(runs: Runs) -> dict[str, Floats]:
    own = _misses(runs, "fgcnn")
    return {rival: (_misses(runs, rival) - own).mean(axis=1) for rival in CLAIMED_PCT}


def _claim(preset: str, runs: Runs, rival: str) -> dict[str, Any]:
    lead = joint_estimate(_leads(runs)[rival], COMPARISONS)
    share_in_points = CLAIMED_PCT[rival] / 100 * float(_misses(runs, rival).mean())
    return {
        "Preset": preset,
        "Rival": rival,
        **ruled_out(lead),
        "Claim as points": CLAIMED_PCT[rival],
        "Verdict as points": sized_verdict(lead, CLAIMED_PCT[rival], SMALLEST_POINTS),
        "Claim as a share": share_in_points,
        "Verdict as a share": sized_verdict(lead, share_in_points, SMALLEST_POINTS),
    }


def _finding(claims: list[dict[str, Any]]) -> str:
    sentences = [f"The paper finds that fgcnn misses fewer tasks than {in_words(CLAIMED_PCT)}."]
    for preset, reading in product(PRESETS, ("points", "a share")):
        rivals: dict[str, list[str]] = {}
        for claim in claims:
            if claim["Preset"] == preset:
                rivals.setdefault(claim[f"Verdict as {reading}"], []).append(claim["Rival"])
        clauses = (f"against {in_words(who)} it {PREDICATES[what]}" for what, who in rivals.items())
        sentences.append(f"On {preset}, read as {reading}: {'; '.join(clauses)}.")
    return " ".join(sentences)


def _part(preset: str, runs: Runs, size: Size, seeds: str) -> Part:
    _, fleets, times, schedule = SCALES[size]
    scenario = load_scenario(preset, times)
    method = (
        f"Runs of {scenario.duration_s:g} s, the first {scenario.warmup_s:g} s not counted. {seeds}"
        f" Each seed trains its own predictors, all on {schedule.episodes} episodes and"
        f" {schedule.rounds} further rounds of as many, and all decide in windows of 25 ms. The"
        " rules see live telemetry. Whiskers are plain 95% intervals. The table gives the"
        f" percentage missed, by the number of vehicles. {TRAINING_NOTE}"
    )
    curves = {
        name: [
            Curve(name, route, losses, settings)
            for run in runs[name]
            for route, losses in run["curves"].items()
        ]
        for name in PREDICTORS
        if isinstance(settings := SETTINGS[name](**_PARAMS[name][size]), Descent)
    }
    figures = {
        preset: _figure(runs, fleets),
        f"{preset}-curves": draw_curves([curve for own in curves.values() for curve in own]),
    }
    training = [{"Network": name, **training_summary(own)} for name, own in curves.items()]
    tables = {preset: _table(runs, fleets), f"{preset}-training": pl.DataFrame(training)}
    return Part(f"Missed tasks on {preset}", method, figures, tables)


def _table(runs: Runs, fleets: tuple[int, ...]) -> pl.DataFrame:
    rows = []
    for name in runs:
        misses = _misses(runs, name)
        mean = estimate(misses.mean(axis=1))
        by_fleet = dict(zip(map(str, fleets), misses.mean(axis=0).tolist(), strict=True))
        rows.append({"Policy": name, **by_fleet, "Mean": mean.mean, "± 95%": mean.high - mean.mean})
    return pl.DataFrame(rows)


def _figure(runs: Runs, fleets: tuple[int, ...]) -> Figure:
    groups = {"Predictors": PREDICTORS, "Rules": RULES, "EdgeCloudSim's": EDGECLOUDSIMS}
    with panels(len(groups), height_in=4.4, sharey=True) as (figure, axes):
        for panel, (title, names) in zip(axes, groups.items(), strict=True):
            for number, name in enumerate(names):
                estimates = [estimate(column) for column in _misses(runs, name).T]
                draw_series(panel, number, name, fleets, estimates)
            panel.set(title=title, xlabel="Vehicles")
            panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16))
        axes[0].set_ylabel("Missed (%)")
        misses_scale(axes[0])
    return figure
