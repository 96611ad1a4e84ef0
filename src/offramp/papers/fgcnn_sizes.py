"""The first paper's Figures 6 to 10: how each size and part of `fgcnn` bears on its predictions."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import polars as pl
from matplotlib.figure import Figure

from offramp.learning.fitting import Specification, fit_predictor
from offramp.learning.settings import Fgcnn
from offramp.messages.progress import notify
from offramp.models.history import History
from offramp.papers.verdicts import PREDICATES, verdict
from offramp.policies.predictors.training import Episodes, Schedule, as_history
from offramp.report.figures import draw_series, panels
from offramp.report.page import Page, Part
from offramp.scenario.loader import load_scenario
from offramp.study.statistics import Estimate, estimate
from offramp.study.store import remembered

#: On `ring`, the cloud by unit hardly ever fails, which leaves its AUC undefined.
PRESET = "ring-congested"
FLEETS = (600, 1000, 1400, 1800, 2200)
MEASURES = {"auc": "AUC", "log_loss": "Log loss", "delay_mae_s": "Delay error (s)"}

#: For each variant, a row of `MEASURES` for each seed.
Runs = Mapping[str, pl.DataFrame]


class Size(NamedTuple):
    seeds: int
    episodes: int
    tasks_per_episode: int
    max_checks: int


QUICK = Size(seeds=3, episodes=40, tasks_per_episode=1000, max_checks=1)
FULL = Size(seeds=3, episodes=100, tasks_per_episode=1500, max_checks=5)


class Study(NamedTuple):
    figure: int
    varied: str
    #: By label, how each network differs from the paper's.
    variants: Mapping[str, Mapping[str, Any]]
    #: The variant that the paper finds best, and its claim in words.
    favourite: str
    claim: str


def _sweep(setting: str, *values: int) -> dict[str, dict[str, int]]:
    return {str(value): {setting: value} for value in values}


STUDIES = {
    "kernel-height": Study(
        6,
        "Kernel height",
        _sweep("kernel_height", 2, 4, 6, 8, 10, 12, 14),
        "8",
        "a kernel height of 8 is best",
    ),
    "convolution-layers": Study(
        7,
        "Convolution layers",
        _sweep("convolution_layers", 1, 2, 3, 4),
        "4",
        "more convolution layers are better",
    ),
    "recombination-layers": Study(
        8,
        "Recombination layers",
        _sweep("recombination_layers", 0, 1, 2, 3, 4),
        "1",
        "one recombination layer is best",
    ),
    "hidden-layers": Study(
        9,
        "Hidden layers",
        _sweep("hidden_layers", 1, 2, 3, 4, 5, 6),
        "4",
        "four hidden layers are best",
    ),
    "removals": Study(
        10,
        "Part removed",
        {
            "none": {},
            "raw features": {"raw_features": False},
            "generated features": {"recombination_layers": 0},
            "recombination": {"recombine": False},
        },
        "none",
        "every part of the model helps",
    ),
}


def score(variant: Mapping[str, Any], seed: int, size: Size) -> dict[str, float]:
    """One network's figures on held-out episodes."""
    settings = Fgcnn(**variant, max_checks=size.max_checks).model_dump()

    def train() -> dict[str, float]:
        notify(f"Training fgcnn with {dict(variant) or 'the sizes of the paper'}, seed {seed}.")
        history = _history(seed, size.episodes, size.tasks_per_episode)
        predictor = fit_predictor(history, Specification("fgcnn", settings, seed))
        (card,) = predictor.card["routes"].values()
        return {name: card[name] for name in MEASURES}

    return remembered(train, "fgcnn sizes", settings, seed, size.episodes, size.tasks_per_episode)


@lru_cache(maxsize=FULL.seeds)  # every variant goes through all the seeds
def _history(seed: int, episodes: int, tasks_per_episode: int) -> History:
    """Seeds take the routes in turn: for the same work, that gives three times as many samples."""
    scenarios = [load_scenario(PRESET, {"vehicles": fleet}) for fleet in FLEETS]
    schedule = Schedule(0, episodes, tasks_per_episode)
    history = as_history(Episodes(scenarios, schedule, seed).gather(None))
    return history.of(history.routes[seed % len(history.routes)])


def _page(name: str, *, full: bool) -> Page:
    study, size = STUDIES[name], FULL if full else QUICK
    runs = {
        label: pl.DataFrame([score(variant, seed, size) for seed in range(size.seeds)])
        for label, variant in study.variants.items()
    }
    favourite = runs[study.favourite]["auc"]
    leads = {label: estimate(favourite - own["auc"]) for label, own in runs.items()}
    del leads[study.favourite]
    others = [estimate(runs[label]["auc"]).mean for label in leads]
    finding = (
        f"The paper finds that {study.claim}. Here that claim"
        f" {PREDICATES[verdict(leads.values())]}. The mean AUC is {estimate(favourite).mean:.4f}"
        f" for the paper's favourite, and {min(others):.4f} to {max(others):.4f} for the others."
    )
    method = (
        f"For each of {size.seeds} seeds, {size.episodes} episodes of {PRESET} with routes drawn at"
        " random, a quarter of them held out. Seeds take the three routes in turn, and intervals"
        " are 95% over seeds. The lead is the AUC of the paper's favourite"
        f" ({study.varied.lower()} = {study.favourite}) less the row's, seed by seed. The claim"
        " holds if every lead is surely above zero, and fails if any is surely below."
    )
    part = Part(
        study.varied, method, {name: _figure(study, runs)}, {name: _table(study, runs, leads)}
    )
    return Page(f"fgcnn: {study.varied.lower()} (Figure {study.figure})", finding, [part])


def _table(study: Study, runs: Runs, leads: Mapping[str, Estimate]) -> pl.DataFrame:
    rows = []
    for label, own in runs.items():
        lead = leads.get(label, [None] * 3)
        rows.append(
            {study.varied: label}
            | {heading: estimate(own[name]).mean for name, heading in MEASURES.items()}
            | dict(zip(("Lead in AUC", "95% low", "95% high"), lead, strict=True))
        )
    return pl.DataFrame(rows)


def _figure(study: Study, runs: Runs) -> Figure:
    """Routes differ far more than networks do, so each is drawn against the paper's favourite."""
    with panels(len(MEASURES), height_in=3.4) as (figure, axes):
        for panel, (name, heading) in zip(axes, MEASURES.items(), strict=True):
            changes = [estimate(own[name] - runs[study.favourite][name]) for own in runs.values()]
            panel.axhline(0, color="#888888", linewidth=0.8)
            draw_series(panel, 0, heading, list(runs), changes)
            panel.set(xlabel=study.varied, title=heading)
            if not study.favourite.isdigit():  # parts have no order, and long names
                panel.containers[-1][0].set_linestyle("none")
                panel.set_xticks(list(runs), list(runs), rotation=35, ha="right")
        axes[0].set_ylabel("Change from the favourite")
    return figure


kernel_height = partial(_page, "kernel-height")
convolution_layers = partial(_page, "convolution-layers")
recombination_layers = partial(_page, "recombination-layers")
hidden_layers = partial(_page, "hidden-layers")
removals = partial(_page, "removals")
