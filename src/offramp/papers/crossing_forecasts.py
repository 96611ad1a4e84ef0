"""The second paper's Figures 3 and 4: Payne against LWR, on a simulated crowd.

The paper's own recording is not public. `offramp forecast --known-inflow` does the same on yours.
"""

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, generator
from offramp.forecast.flow import SpeedLaw, equilibrium, solve_payne, solve_payne_upwind
from offramp.forecast.scene import Corridor
from offramp.forecast.scoring import Question, Score, score_forecasts
from offramp.formats.trace import Trace
from offramp.mobility.crossing import simulate_crossing
from offramp.papers.crossing_runs import judged
from offramp.papers.sizes import Size
from offramp.papers.verdicts import in_words
from offramp.report.forecasts import forecast_figures
from offramp.report.page import Page, Part
from offramp.scenario.crossing import CrossingRoad

#: As in the paper, the corridor is 30 m long and people are counted at 25 m.
ROAD = CrossingRoad(kind="crossing", pedestrians=150)
CORRIDOR, SECTION_M = Corridor(250.0, -15.0, 250.0, 15.0, 6.0), (23.5, 26.5)
DRAWN_HORIZON_S = 4.0
SMALLEST_LEAD = 0.1  # people, of RMSE
CLAIMS = (("payne", "lwr"), ("payne", "constant-velocity"), ("lwr", "constant-velocity"))


def accuracy(*, size: Size) -> Page:
    horizons_s, fitted, seeds, states = size.pick(
        tiny=((DRAWN_HORIZON_S,), 1, 2, 5),
        quick=((DRAWN_HORIZON_S,), 2, 3, 100),
        full=((1.0, 2.0, 4.0, 8.0), 2, 5, 100),
    )
    fit, runs = _crowds(FIRST_TRAINING_SEED, fitted), _crowds(0, seeds)
    scores = {
        horizon_s: score_forecasts(
            runs, Question(horizon_s, CORRIDOR, SECTION_M, True), fit=fit, models=("payne", "lwr")
        ).models
        for horizon_s in horizons_s
    }
    errors = [
        {"Horizon (s)": s} | {name: x.rmse for name, x in own.items()} for s, own in scores.items()
    ]
    comparisons = len(CLAIMS) * len(horizons_s)
    claims = [
        {"Claim": f"{better} beats {worse}", "Horizon (s)": horizon_s}
        | judged(_by_run(own[worse]) - _by_run(own[better]), comparisons, SMALLEST_LEAD)
        for better, worse in CLAIMS
        for horizon_s, own in scores.items()
    ]
    drawn = scores[DRAWN_HORIZON_S]
    best, *others = sorted(drawn.values(), key=lambda score: score.rmse)
    rest = in_words(f"{score.rmse:.2f} for {score.model}" for score in others)
    finding = (
        f"Looking {DRAWN_HORIZON_S:g} s ahead, {best.model} errs least, with an RMSE of"
        f" {best.rmse:.2f} people against {rest}."
    )
    text = (
        f"The models are fitted on {len(fit)} simulated crowds of {ROAD.pedestrians} walkers and"
        f" scored on {seeds} more, with the inflow known. The figures look {DRAWN_HORIZON_S:g} s"
        " ahead, and the first table gives the RMSE in people. In the second, a lead is a fall in"
        f" RMSE, and the {comparisons} intervals hold together 95% of the time."
    )
    tables = {"rmse": pl.DataFrame(errors), "claims": pl.DataFrame(claims)}
    schemes = (
        f"Each scheme runs for 5 s from {states} random states with no empty cell, at the paper's"
        " step rule or its own. It fails if the density leaves its bounds."
    )
    return Page(
        "Forecasting a crowd (Figures 3 and 4)",
        finding,
        [
            Part(
                "Forecast against truth", text, forecast_figures([*drawn.values()], "crowd"), tables
            ),
            Part("The printed scheme", schemes, tables={"stability": _stability(states)}),
        ],
    )


def _crowds(first_seed: int, count: int) -> dict[str, Trace]:
    return {
        f"Seed {seed}": simulate_crossing(ROAD, 4, 60.0, generator(seed, Stream.MOBILITY))
        for seed in range(first_seed, first_seed + count)
    }


def _by_run(score: Score) -> Floats:
    rmse = (pl.col("error") ** 2).mean().sqrt()
    return score.forecasts.group_by("run").agg(rmse).sort("run")["error"].to_numpy()


def _stability(states: int) -> pl.DataFrame:
    law, rows = SpeedLaw(), []
    for relaxation_s in (0.2, 1.0, 5.0):
        failures = np.zeros(2, int)
        for seed in range(states):
            density = np.random.default_rng(seed).uniform(0.05, law.jam_per_m2, 60)
            speed_mps = np.array([equilibrium(law, k)[0] for k in density])
            ends = (
                solve_payne_upwind(law, relaxation_s, density, speed_mps, 5.0)[0],
                solve_payne(law, relaxation_s, np.ones(60), density, speed_mps, 5.0)[0],
            )
            failures += [
                not -1e-9 <= end.min() <= end.max() <= law.jam_per_m2 + 1e-9 for end in ends
            ]
        rows.append((relaxation_s, *failures.tolist()))
    headings = ["Relaxation (s)", "Failures of the printed scheme", "Failures of ours"]
    return pl.DataFrame(rows, headings, orient="row")
