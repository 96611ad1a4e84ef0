"""The second paper's Figure 5: PE over the trials E and the training steps F of a fine-tuning."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LogNorm

from offramp.arrays import Floats
from offramp.assignment.qlearning import Sampling
from offramp.messages.progress import track
from offramp.papers.crossing_runs import PE_MEANING, Bench, performance_evaluation
from offramp.papers.sizes import Size
from offramp.policies.tuned import Tuning
from offramp.report.figures import panels, plain_numbers
from offramp.report.page import Page, Part

VEHICLES, CYCLE_S = 60, 0.025
#: The simulated time charged for one trial and for one training step, at slowness 1.
TRIAL_S, STEP_S = 1e-4, 1e-3
_BANDWIDTHS_DECADES = (0.25, 0.35, 0.5, 0.7, 1.0)
_PE_SHOWN = (0.002, 1.0)
_PE_SHIFT = 0.01  # before taking logarithms, since PE dips below 0 where Q-learning is beaten
_HEADINGS = {
    "trials": "E",
    "steps": "F",
    "period_s": "Period (s)",
    "pe": "PE",
    "optimum_ratio": "× optimum",
}


class Grid(NamedTuple):
    trials: tuple[int, ...]
    steps: tuple[int, ...]
    slownesses: tuple[float, ...]
    seeds: int
    cycles: int = 500


def surface(*, size: Size) -> Page:
    grid = size.pick(
        tiny=Grid((1000, 30_000), (100, 300, 3000), (1.0,), seeds=1, cycles=200),
        quick=Grid((100, 1000, 10_000), (30, 300, 1000), (1.0,), seeds=2),
        full=Grid((30, 100, 300, 1000, 3000), (10, 30, 100, 300, 1000), (0.25, 1.0, 4.0), seeds=3),
    )
    measured, bests = _measure(grid), []
    height_in = 3.0 if len(grid.slownesses) > 1 else 4.5
    with panels(len(grid.slownesses), height_in=height_in, sharey=True) as (figure, every):
        for axes, slowness in zip(every, grid.slownesses, strict=True):
            cells = measured.filter(slowness=slowness)
            mesh, fit = _fit_and_draw(axes, cells)
            best = cells.sort("pe").row(0, named=True)
            papers = cells.filter(trials=1000, steps=300)["pe"].item()
            least = {
                "Measured E": best["trials"],
                "Measured F": best["steps"],
                "Its PE": best["pe"],
            }
            bests.append({"Cost": _cost(slowness), **fit, **least, "PE at 1,000, 300": papers})
            axes.set_title(_cost(slowness), fontsize=9)
        every[0].set_ylabel("Training steps F")
        plain_numbers(figure.colorbar(mesh, ax=every, label="Fitted PE", extend="both").ax.yaxis)
    usual = bests[grid.slownesses.index(1.0)]
    finding = (
        f"At {TRIAL_S * 1e3:g} ms a trial and {STEP_S * 1e3:g} ms a step, the fitted PE is least"
        f" with E = {usual['Fitted E']:,} trials and F = {usual['Fitted F']:,} steps"
        f" (R² {usual['R²']:.2f}, leaving out each pair in turn)."
    )
    text = (
        f"The first {grid.cycles} cycles of crossing, on {grid.seeds} seeds. A fine-tuning takes"
        " the simulated time of its trials and steps, so more of either makes the network staler."
        f" {PE_MEANING} Dots are measured pairs, and the star is the least of a local linear"
        " regression. The first table has the best pair, as fitted and as measured."
    )
    costs = pl.Series("Cost", map(_cost, measured["slowness"]))
    every_pair = measured.select(costs, *_HEADINGS).rename(_HEADINGS)
    tables = {"best-pairs": pl.DataFrame(bests), "pe": every_pair}
    part = Part("PE over E and F", text, {"pe-surface": figure}, tables)
    return Page("The best size of a fine-tuning (Figure 5)", finding, [part])


def local_linear(points: Floats, values: Floats, at: Floats, bandwidth: float) -> Floats:
    """At each row of `at`, the height of a plane fitted with Gaussian weights round it."""
    offsets = points - at[:, None]
    root_weights = np.exp(-0.25 * (offsets**2).sum(axis=2) / bandwidth**2)
    design = np.insert(offsets, 0, 1.0, axis=2) * root_weights[..., None]
    return (np.linalg.pinv(design)[:, 0] * root_weights) @ values


def _cost(slowness: float) -> str:
    return f"{slowness * TRIAL_S * 1e3:g} ms a trial, {slowness * STEP_S * 1e3:g} ms a step"


def _measure(grid: Grid) -> pl.DataFrame:
    bench, seeds, rows = Bench((VEHICLES,), grid.cycles * CYCLE_S), range(grid.seeds), []
    ends = [[bench.run(name, VEHICLES, seed) for seed in seeds] for name in ("q-learning", "dqn")]
    for slowness, trials, steps in track(
        list(product(grid.slownesses, grid.trials, grid.steps)), "Fine-tuning"
    ):
        cycles = math.ceil(slowness * (trials * TRIAL_S + steps * STEP_S) / CYCLE_S - 1e-9)
        tuning = Tuning(Sampling(trials), steps, cycles * CYCLE_S)
        runs = [bench.run(tuning, VEHICLES, seed) for seed in seeds]
        rows.append(
            {"slowness": slowness, "trials": trials, "steps": steps, "period_s": tuning.period_s}
            | {"pe": np.mean(list(map(performance_evaluation, runs, *ends)))}
            | {"optimum_ratio": np.mean([run.optimum_ratio for run in runs])}
        )
    return pl.DataFrame(rows)


def _fit_and_draw(axes: Axes, cells: pl.DataFrame) -> tuple[QuadMesh, dict[str, float]]:
    """PE spans decades, as E and F do, so the fit is in the logarithms of all three."""
    points = np.log10(cells.select("trials", "steps").to_numpy())
    values = np.log10(cells["pe"].to_numpy() + _PE_SHIFT)

    def left_out_error(bandwidth: float) -> float:
        others = ~np.eye(len(points), dtype=bool)
        guesses = [
            local_linear(points[kept], values[kept], points[~kept], bandwidth)[0] for kept in others
        ]
        return float(((guesses - values) ** 2).sum())

    bandwidth = min(_BANDWIDTHS_DECADES, key=left_out_error)
    grid = np.stack(np.meshgrid(*np.linspace(points.min(axis=0), points.max(axis=0), 41).T), axis=2)
    fitted = local_linear(points, values, grid.reshape(-1, 2), bandwidth)
    trials, steps = (
        int(float(f"{count:.2g}")) for count in 10 ** grid.reshape(-1, 2)[fitted.argmin()]
    )

    heights = (10 ** fitted.reshape(grid.shape[:2]) - _PE_SHIFT).clip(_PE_SHOWN[0])
    mesh = axes.pcolormesh(
        *10 ** np.moveaxis(grid, 2, 0), heights, norm=LogNorm(*_PE_SHOWN), rasterized=True
    )
    axes.plot(cells["trials"], cells["steps"], ".", color="white", markersize=3)
    axes.plot(
        trials, steps, "*", color="white", markeredgecolor="black", markersize=12, clip_on=False
    )
    axes.set(xscale="log", yscale="log", xlabel="Q-learning trials E")
    axes.set_yticks(cells["steps"].unique())
    plain_numbers(axes.xaxis)
    plain_numbers(axes.yaxis)
    r_squared = 1 - left_out_error(bandwidth) / (len(values) * values.var())
    return mesh, {"Fitted E": trials, "Fitted F": steps, "R²": r_squared}
