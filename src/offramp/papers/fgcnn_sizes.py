"""The first paper's Figures 6 to 10: how each size and part of `fgcnn` bears on its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from offramp.arrays import Floats
from offramp.formats.logs.reader import read_logs
from offramp.formats.options import LogOptions
from offramp.learning.card import MEASURES, assess
from offramp.learning.descent import placed, scores
from offramp.learning.fitting import Prepared, fit_prepared, prepare
from offramp.learning.settings import Fgcnn
from offramp.messages.errors import InputError
from offramp.models import networks
from offramp.models.history import History
from offramp.papers.curves import TRAINING_NOTE, Curve, draw_curves, training_summary
from offramp.papers.predictors import FGCNN, FLEETS
from offramp.papers.sizes import Size
from offramp.papers.trials import Design, Seeds, on_every_core
from offramp.papers.verdicts import PREDICATES, joint_estimate, ruled_out, sized_verdict, weakest
from offramp.policies.predictors.episodes import Episodes, Schedule
from offramp.policies.predictors.training import as_history
from offramp.report.figures import draw_series, panels
from offramp.report.page import Page, Part
from offramp.scenario.fingerprints import file_digest
from offramp.scenario.loader import load_scenario
from offramp.study.statistics import estimate
from offramp.study.store import remembered

#: On `ring`, the cloud by unit hardly ever fails, which leaves its AUC undefined.
PRESET = "ring-congested"
#: The paper's text gives no sizes of effect, so these leads in AUC stand for its claims. Each is
#: about a fifteenth of what the AUC lacks of 1 on that history.
SMALLEST_SIMULATED, SMALLEST_LOGGED = 0.001, 0.005
#: Logs are held out in stretches of this many consecutive tasks.
STRETCH_ROWS = 2000

#: EdgeCloudSim's logs, each with its digest, or none for our own simulator.
Logs = tuple[tuple[Path, str], ...]
#: For each variant, what `score` gives on each seed.
Runs = Mapping[str, Sequence[Mapping[str, Any]]]


class Scale(NamedTuple):
    simulated: Seeds
    logged: Seeds
    episodes: int
    tasks_per_episode: int


SCALES = {
    Size.TINY: Scale(Seeds(2, 2), Seeds(2, 2), episodes=10, tasks_per_episode=300),
    Size.QUICK: Scale(Seeds(3, 3), Seeds(3, 3), episodes=40, tasks_per_episode=1000),
    Size.FULL: Scale(Seeds(12, 90, 6), Seeds(12, 90, 6), episodes=200, tasks_per_episode=4000),
}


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


COMPARISONS = sum(len(study.variants) - 1 for study in STUDIES.values())


def score(settings: Fgcnn, logs: Logs, seed: int, size: Size) -> dict[str, Any]:
    """One network's figures on held-out rows, and its validation curve."""

    def train() -> dict[str, Any]:
        prepared, test = _rows(logs, seed, size)
        model, curve = fit_prepared("fgcnn", settings, prepared, seed, "Training fgcnn")
        weights = placed(
            {key: model.tensors[key] for key in model.tensors.keys() - prepared.tensors}
        )
        card = assess(
            replace(model, scorer=lambda _, bins: scores(networks.fgcnn, weights, bins)), test
        )
        return {"route": test.routes[0], "curve": curve} | {name: card[name] for name in MEASURES}

    source = [(path.name, digest) for path, digest in logs]
    return remembered(train, "fgcnn sizes", settings.model_dump(), source, seed, size.value)


@lru_cache(maxsize=1)
def _rows(logs: Logs, seed: int, size: Size) -> tuple[Prepared, History]:
    """Seeds take the routes in turn, and each draws its own runs to validate on and to score on."""
    history = _logged(logs) if logs else _simulated(seed, SCALES[size])
    history = history.of(history.routes[seed % len(history.routes)])
    runs = np.random.default_rng(seed).permutation(np.unique(history.run))
    if len(runs) < 4:
        raise InputError(f"These logs are too short. Give at least {4 * STRETCH_ROWS:,} tasks.")
    shares = np.split(runs, [round(0.6 * len(runs)), round(0.75 * len(runs))])
    training, validation, test = (history[np.isin(history.run, share)] for share in shares)
    return prepare("fgcnn", _settings({}, size), training, validation), test


def _simulated(seed: int, scale: Scale) -> History:
    scenarios = [load_scenario(PRESET, {"vehicles": fleet}) for fleet in FLEETS]
    schedule = Schedule(0, scale.episodes, scale.tasks_per_episode)
    return as_history(Episodes(scenarios, schedule, seed).gather(None))


@lru_cache(maxsize=1)
def _logged(logs: Logs) -> History:
    history = read_logs([path for path, _ in logs], LogOptions()).history
    return replace(history, run=np.arange(len(history)) // STRETCH_ROWS)


def _settings(variant: Mapping[str, Any], size: Size) -> Fgcnn:
    return Fgcnn(**FGCNN[size], **variant)


def _score_variants(study: Study, logs: Logs, seed: int, size: Size) -> list[dict[str, Any]]:
    return [score(_settings(one, size), logs, seed, size) for one in study.variants.values()]


def _runs(study: Study, logs: Logs, size: Size, seeds: range) -> Runs:
    jobs = [(study, logs, seed, size) for seed in seeds]
    by_seed = on_every_core(_score_variants, jobs, "Training each variant, seed by seed")
    return dict(zip(study.variants, zip(*by_seed, strict=True), strict=True))


def _column(runs: Runs, label: str, measure: str) -> Floats:
    return np.array([run[measure] for run in runs[label]], float)


def _leads(study: Study, runs: Runs) -> dict[str, Floats]:
    favourite = _column(runs, study.favourite, "auc")
    others = (label for label in runs if label != study.favourite)
    return {label: favourite - _column(runs, label, "auc") for label in others}


def _page(name: str, *, size: Size, logs: Path | None = None) -> Page:
    study = STUDIES[name]
    sources = [(), _logs_in(logs)] if logs else [()]
    parts, findings = zip(*(_part(name, source, size) for source in sources), strict=True)
    finding = " ".join([f"The paper finds that {study.claim}.", *findings])
    return Page(f"fgcnn: {study.varied.lower()} (Figure {study.figure})", finding, list(parts))


def _logs_in(folder: Path) -> Logs:
    paths = sorted(path for path in folder.glob("*learnerOutputFile*") if path.is_file())
    if not (logs := tuple((path, file_digest(path)) for path in paths)):
        raise InputError(
            f"{folder} is not a folder of EdgeCloudSim's logs, which have names such as"
            " 600_learnerOutputFile.cvs. Give the folder that holds them."
        )
    _logged(logs)  # a fault in them shows before any training
    return logs


def _part(name: str, logs: Logs, size: Size) -> tuple[Part, str]:
    """The section on one history, and its finding."""
    study, scale = STUDIES[name], SCALES[size]
    if logs:
        where, key = "EdgeCloudSim's logs", f"{name}-logs"
        design = Design(scale.logged, SMALLEST_LOGGED, COMPARISONS)
        rows = f"The logs are cut into stretches of {STRETCH_ROWS:,} tasks"
    else:
        where, key = PRESET, name
        design = Design(scale.simulated, SMALLEST_SIMULATED, COMPARISONS)
        rows = f"Each seed gathers {scale.episodes} episodes with routes drawn at random"
    runs, seeds = design.sample(partial(_runs, study, logs, size), partial(_leads, study))
    leads = {label: joint_estimate(own, COMPARISONS) for label, own in _leads(study, runs).items()}
    verdicts = {
        label: sized_verdict(lead, design.smallest, design.smallest)
        for label, lead in leads.items()
    }
    curves = {
        label: [Curve(label, run["route"], run["curve"], _settings({}, size)) for run in own]
        for label, own in runs.items()
    }
    table = [
        {study.varied: label}
        | {heading: estimate(_column(runs, label, one)).mean for one, heading in MEASURES.items()}
        | dict(training_summary(curves[label]))
        | (ruled_out(leads[label]) | {"Verdict": verdicts[label]} if label in leads else {})
        for label in runs
    ]
    method = (
        f"{rows}, of which 60% train, 15% validate and 25% score. Seeds take the routes in turn."
        f" {seeds} The lead is the AUC of the paper's favourite ({study.varied.lower()} ="
        f" {study.favourite}) less the row's, seed by seed. It is judged against {design.smallest},"
        f" with 95% intervals that allow for the {COMPARISONS} comparisons of Figures 6 to 10."
        f" {TRAINING_NOTE}"
    )
    figures = {
        key: _figure(study, runs),
        f"{key}-curves": draw_curves([one for own in curves.values() for one in own], study.varied),
    }
    part = Part(f"On {where}", method, figures, {key: pl.DataFrame(table)})
    return part, f"On {where}, that claim {PREDICATES[weakest(verdicts.values())]}."


def _figure(study: Study, runs: Runs) -> Figure:
    """Routes differ far more than networks do, so each is drawn against the paper's favourite."""
    with panels(len(MEASURES), height_in=3.4) as (figure, axes):
        for panel, (name, heading) in zip(axes, MEASURES.items(), strict=True):
            favourite = _column(runs, study.favourite, name)
            changes = [
                joint_estimate(_column(runs, label, name) - favourite, COMPARISONS)
                for label in runs
            ]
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
