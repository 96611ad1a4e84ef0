"""`forecast`: fit forecasters to a user's trajectories, and score them on held-out data."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from offramp.files.outputs import atomic_folder, claim
from offramp.forecast.runs import read_runs
from offramp.forecast.scene import Corridor
from offramp.forecast.scoring import (
    ForecastScores,
    Question,
    check_models,
    own_movers,
    score_forecasts,
)
from offramp.formats.options import Movers, TraceOptions
from offramp.report import PAGE_FILES


def score_forecasters(
    traces: Sequence[Path | str] | Path | str,
    *,
    horizon_s: float,
    fit: Sequence[Path | str] | Path | str = (),
    models: Sequence[str] = (),
    options: TraceOptions | None = None,
    movers: Movers | None = None,
    paired: bool = False,
    corridor: Corridor | None = None,
    section_m: tuple[float, float] | None = None,
    known_inflow: bool = False,
    out: Path | str | None = None,
    force: bool = False,
) -> ForecastScores:
    """Fit on `fit` and score on `traces`; without `fit`, on the two halves of each trace.

    `out` is a folder for the report, its figures and every forecast.
    """
    question = Question(horizon_s, corridor, section_m, known_inflow)
    check_models(models)
    if movers is None and len(meant := own_movers(models)) == 1:
        movers = meant[0]
    traces, fit = ([paths] if isinstance(paths, str | Path) else paths for paths in (traces, fit))
    with claim(out, force=force, inputs=[*traces, *fit], holds=[*PAGE_FILES, "forecasts.parquet"]):
        runs, fitting = (
            read_runs(paths, options, movers=movers, paired=paired) for paths in (traces, fit)
        )
        scores = score_forecasts(runs, question, fit=fitting, models=models)
        if out is not None:
            _save(scores, Path(out), force=force)
    return scores


def _save(scores: ForecastScores, out: Path, *, force: bool) -> None:
    from offramp.report.forecasts import forecast_page  # Matplotlib is slow to import
    from offramp.report.page import write_page

    rows = (
        score.forecasts.select(pl.all(), movers=pl.lit(score.movers), model=pl.lit(score.model))
        for score in scores.models.values()
    )
    with atomic_folder(out, force=force) as draft:
        write_page(forecast_page(scores), draft)
        pl.concat(rows).write_parquet(draft / "forecasts.parquet")
