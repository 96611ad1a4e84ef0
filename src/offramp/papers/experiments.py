"""`reproduce`: a published experiment, run again."""

from dataclasses import replace
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

from offramp.files.outputs import atomic_folder, claim
from offramp.messages.errors import InputError, suggest
from offramp.papers.sizes import Size
from offramp.report import PAGE_FILES
from offramp.report.page import Page, Part, provenance, write_page
from offramp.scenario.fingerprints import versions

_ROUTE_PREDICTION = {
    "kernel-height": "fgcnn_sizes:kernel_height",
    "convolution-layers": "fgcnn_sizes:convolution_layers",
    "recombination-layers": "fgcnn_sizes:recombination_layers",
    "hidden-layers": "fgcnn_sizes:hidden_layers",
    "removals": "fgcnn_sizes:removals",
    "predictors": "predictors:against_rivals",
}
_CROSSING = {
    "crowd-forecast": "crossing_forecasts:accuracy",
    "tuning-surface": "crossing_surface:surface",
    "offloading-map": "crossing_map:who_goes_where",
    "delay-by-vehicles": "crossing_delays:by_vehicles",
    "delay-over-time": "crossing_delays:over_time",
    "decision-times": "crossing_times:decision_times",
}
#: The function of each, under `papers`. It takes `size` and returns a Page.
EXPERIMENTS = {
    **_ROUTE_PREDICTION,
    **_CROSSING,
    "foresight": "foresight:against_rivals",
    "foresight-general": "foresight:in_unseen_worlds",
    "foresight-seeds": "foresight:over_training_seeds",
    "foresight-changes": "foresight:after_a_change",
    "foresight-ingredients": "foresight:ingredients",
}
_PAPERS = dict.fromkeys(
    _ROUTE_PREDICTION,
    '"Task-Offloading Strategy Based on Performance Prediction in Vehicular Edge Computing"',
) | dict.fromkeys(
    _CROSSING,
    'Wu et al., "Dynamics-Based Location Prediction and Neural Network Fine-Tuning for Task'
    ' Offloading in Vehicular Networks"',
)


def reproduce(
    experiment: str,
    *,
    full: bool = False,
    logs: Path | str | None = None,
    out: Path | str | None = None,
    force: bool = False,
) -> Page:
    """Run an experiment, at a quick size or the published one. `out` is a folder for its report.

    `logs` is a folder of EdgeCloudSim's logs, on which Figures 6 to 10 are then scored too.
    """
    if experiment not in EXPERIMENTS:
        raise InputError(
            f"There is no experiment '{experiment}'. {suggest(experiment, EXPERIMENTS)}"
        )
    with claim(out, force=force, inputs=[logs], holds=PAGE_FILES):
        page = run_experiment(experiment, Size.FULL if full else Size.QUICK, logs)
        page = replace(
            page, parts=[*page.parts, _provenance(experiment, full=full, logs=logs is not None)]
        )
        if out is not None:
            with atomic_folder(Path(out), force=force) as draft:
                write_page(page, draft)
    return page


def run_experiment(experiment: str, size: Size, logs: Path | str | None = None) -> Page:
    function = resolve_name(f"offramp.papers.{EXPERIMENTS[experiment]}")
    if logs is None:
        return function(size=size)
    if "logs" not in signature(function).parameters:
        raise InputError(f"{experiment} takes no --logs, which is for Figures 6 to 10. Drop it.")
    return function(size=size, logs=Path(logs))


def _provenance(experiment: str, *, full: bool, logs: bool) -> Part:
    options = " --full" * full + " --logs DIR" * logs
    text = f'The command is "offramp reproduce {experiment}{options}".'
    if not full:
        text += " This is the quick size, and --full gives the published one."
    if experiment in _PAPERS:
        text += f" Figure numbers and claims are those of {_PAPERS[experiment]}."
    return provenance(text, versions())
