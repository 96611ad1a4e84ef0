"""Fit forecasters on some of the data, and score them on the rest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.forecast.calibration import Calibrated, calibrate
from offramp.forecast.cases import Case, crowd_cases, driving_window_s, vehicle_cases
from offramp.forecast.corridors import find_corridor, with_shape
from offramp.forecast.crowd import Lwr, Payne, PayneUpwind
from offramp.forecast.following import CarFollowing
from offramp.forecast.recording import Recording
from offramp.forecast.scene import ConstantVelocity, Corridor, Forecaster, Persistence
from offramp.formats.options import Movers
from offramp.formats.trace import Trace
from offramp.messages.errors import InputError, suggest
from offramp.messages.progress import notify, track

_BASELINES: dict[str, Forecaster] = {
    "constant-velocity": ConstantVelocity(),
    "persistence": Persistence(),
}
FORECASTERS: dict[Movers, dict[str, Forecaster]] = {
    "pedestrians": {"payne": Payne(), "lwr": Lwr(), "payne-upwind": PayneUpwind(), **_BASELINES},
    "vehicles": {"car-following": CarFollowing(), **_BASELINES},
}
UNITS = {"pedestrians": "people", "vehicles": "m"}
LONGEST_HORIZON_S = 60.0
LONGEST_CORRIDOR_M = 1000.0
_ONLY_BY_NAME = {"payne-upwind"}
_SECTION_M = 3.0
_CASE_EVERY_S = 0.25
_MOST_CASES_PER_RUN = 1000


@dataclass(frozen=True)
class Question:
    """What is forecast. The corridor and section are found in each run unless given."""

    horizon_s: float
    corridor: Corridor | None = None
    section_m: tuple[float, float] | None = None  # from and to, measured from the corridor's start
    known_inflow: bool = False

    def __post_init__(self) -> None:
        if not 0.01 <= self.horizon_s <= LONGEST_HORIZON_S:
            raise InputError(
                f"The horizon is {self.horizon_s:g} s. Give one from 0.01 to {LONGEST_HORIZON_S:g}."
            )
        if self.corridor and not (
            1 <= self.corridor.length_m <= LONGEST_CORRIDOR_M
            and 0.1 <= self.corridor.width_m <= 100
        ):
            raise InputError(
                f"The corridor is {self.corridor.length_m:g} m by {self.corridor.width_m:g} m. "
                f"It must be 1 to {LONGEST_CORRIDOR_M:g} m long and 0.1 to 100 m wide."
            )


@dataclass(frozen=True)
class Score:
    movers: str
    model: str
    fitted: Calibrated
    #: A row for each forecast scored: run, time_s (that it is for), truth, forecast, error, failed.
    forecasts: pl.DataFrame

    @property
    def rmse(self) -> float:
        return math.sqrt(np.mean(self.forecasts["error"].to_numpy() ** 2))

    def summary(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "movers": self.movers,
            "rmse": self.rmse,
            "unit": UNITS[self.movers],
            "bias": self.forecasts["error"].mean(),
            "mean_truth": self.forecasts["truth"].mean(),
            "forecasts": self.forecasts.height,
            "failed_pct": 100 * self.forecasts["failed"].sum() / self.forecasts.height,
            "constants": self.fitted.constants,
        }


@dataclass(frozen=True)
class ForecastScores:
    horizon_s: float
    #: By model. Beside a crowd's baselines, the vehicles' names end in `-vehicles`.
    models: dict[str, Score] = field(default_factory=dict)
    #: The corridor and the section of each run with a crowd.
    places: dict[str, tuple[Corridor, tuple[float, float]]] = field(default_factory=dict)
    #: The time over which vehicles' velocities are measured, for every model.
    window_s: float = 0.0

    def summary(self) -> dict[str, Any]:
        worst_first = sorted(self.models.values(), key=lambda score: -score.rmse)
        return {
            "horizon_s": self.horizon_s,
            "velocity_window_s": self.window_s,
            "models": {name: score.summary() for name, score in self.models.items()},
            "best": {score.movers: score.model for score in worst_first},
            "corridors": {
                run: asdict(corridor) | {"section_m": section_m}
                for run, (corridor, section_m) in self.places.items()
            },
        }


def score_forecasts(
    runs: Mapping[str, Trace],
    question: Question,
    *,
    fit: Mapping[str, Trace] | None = None,
    models: Sequence[str] = (),
) -> ForecastScores:
    """Fit on the runs in `fit` and score on `runs`; without `fit`, on each run's two halves.

    The baselines are always scored too. A kind of mover with nothing to score is left out,
    unless `models` names one of its own forecasters.
    """
    check_models(models)
    _check_held_out(runs, fit or {})
    named, faults = own_movers(models), []
    present = [m for m in FORECASTERS if any(getattr(run, m).ids for run in runs.values())]
    fitted_shares, scored_shares = ((0, 1), (0, 1)) if fit else ((0, 0.5), (0.5, 1))
    horizon_s, fit = question.horizon_s, fit or runs
    driven = (run for run in fit.values() if run.vehicles.ids)
    starts = ((run, _start_times_s(run, fitted_shares, horizon_s)) for run in driven)
    scores = ForecastScores(horizon_s, window_s=driving_window_s(starts, horizon_s))
    for movers in named or present:
        try:
            fitting = _cases(movers, fit, fitted_shares, question, scores)
            scoring = _cases(movers, runs, scored_shares, question, scores)
        except InputError as fault:
            if named:
                raise
            faults.append(fault)
            continue
        wanted = {*models, *_BASELINES} if models else FORECASTERS[movers].keys() - _ONLY_BY_NAME
        chosen = [name for name in FORECASTERS[movers] if name in wanted]
        cases = [case for run in fitting.values() for case in run]
        for name in track(chosen, f"Fitting to {movers}"):
            fitted = calibrate(FORECASTERS[movers][name], cases)
            forecasts = pl.concat(_forecasts(fitted, *run) for run in scoring.items())
            key = f"{name}-{movers}" if name in scores.models else name
            scores.models[key] = Score(movers, name, fitted, forecasts)
    if not scores.models:
        raise faults[0]
    for left_out in faults:
        notify(str(left_out))
    return scores


def own_movers(models: Sequence[str]) -> list[Movers]:
    """The kinds of mover that these forecasters are meant for. The baselines suit both."""
    return [m for m, known in FORECASTERS.items() if (known.keys() - _BASELINES) & set(models)]


def check_models(models: Sequence[str]) -> None:
    known = [*FORECASTERS["pedestrians"] | FORECASTERS["vehicles"]]
    for name in models:
        if name not in known:
            raise InputError(f"There is no forecaster '{name}'. {suggest(name, known)}")


def _check_held_out(runs: Mapping[str, Trace], fit: Mapping[str, Trace]) -> None:
    if not runs:
        raise InputError("There is nothing to score. Name at least one trace.")
    fitted_on = {_fingerprint(run): name for name, run in fit.items()}
    for name, run in runs.items():
        if twin := fitted_on.get(_fingerprint(run)):
            raise InputError(
                f"{name} would be scored after fitting on the same data ({twin}). Fit on other "
                "runs, or leave out --fit to fit on the first half and score on the second."
            )


def _fingerprint(run: Trace) -> int:
    return hash((run.vehicles.x_m.tobytes(), run.pedestrians.x_m.tobytes()))


def _cases(
    movers: str,
    runs: Mapping[str, Trace],
    shares: tuple[float, float],
    question: Question,
    scores: ForecastScores,
) -> dict[str, list[Case]]:
    """Each run's cases that begin and end between two shares of its length."""
    cases: dict[str, list[Case]] = {}
    horizon_s = question.horizon_s
    for name, run in runs.items():
        times_s = _start_times_s(run, shares, horizon_s)
        if movers == "vehicles":
            cases[name] = list(vehicle_cases(run, times_s, horizon_s, scores.window_s))
        elif place := _place(name, run, question):
            scores.places[name] = place
            cases[name] = list(crowd_cases(run, times_s, horizon_s, *place, question.known_inflow))
    if any(cases.values()):
        return {name: found for name, found in cases.items() if found}
    if not any(getattr(run, movers).ids for run in runs.values()):
        raise InputError(f"{', '.join(runs)}: there are no {movers}. Check --model and --movers.")
    part = {(0, 0.5): " in the first half", (0.5, 1): " in the second half"}.get(shares, "")
    where = " along a corridor" if movers == "pedestrians" else ""
    fix = "check --corridor" if movers == "pedestrians" else "give a longer trace"
    raise InputError(
        f"{', '.join(runs)}: no {movers} can be followed{where} for {horizon_s:g} s{part}. "
        f"Shorten --horizon-s, or {fix}."
    )


def _start_times_s(run: Trace, shares: tuple[float, float], horizon_s: float) -> Floats:
    """Times of samples, about four a second, from which the horizon stays within the shares."""
    from_s, to_s = run.start_s + np.array(shares) * (run.end_s - run.start_s)
    from_s = max(from_s, run.start_s + _CASE_EVERY_S - 1e-6)  # at first nobody has a velocity
    sampled_s = np.unique(np.append(run.vehicles.time_s, run.pedestrians.time_s))
    sampled_s = sampled_s[(sampled_s >= from_s) & (sampled_s + horizon_s <= to_s)]
    slots = (sampled_s - from_s + 1e-6) // _CASE_EVERY_S
    times_s = sampled_s[np.diff(slots, prepend=-1) > 0]
    return times_s[:: 1 + len(times_s) // _MOST_CASES_PER_RUN]


def _place(
    name: str, run: Trace, question: Question
) -> tuple[Corridor, tuple[float, float]] | None:
    walkers = Recording(run.pedestrians, run.period_s)
    corridor = question.corridor or find_corridor(walkers)
    if corridor is None or not run.pedestrians.ids:
        return None
    length_m = corridor.length_m
    half_m = min(_SECTION_M, length_m / 3) / 2
    usual_m = round(2 * length_m / 3 - half_m, 2), round(2 * length_m / 3 + half_m, 2)
    from_m, to_m = question.section_m or usual_m
    if not 0 <= from_m < to_m <= length_m + 1e-6:
        raise InputError(
            f"{name}: the section runs from {from_m:g} m to {to_m:g} m, but must run forwards "
            f"within the corridor's {length_m:.2f} m. Correct --section-m."
        )
    return with_shape(corridor, walkers), (from_m, to_m)


def _forecasts(fitted: Calibrated, run: str, cases: list[Case]) -> pl.DataFrame:
    answers, failed = fitted.answer(cases)
    time_s = np.repeat([c.time_s + c.horizon_s for c in cases], [c.size for c in cases])
    return pl.DataFrame({"run": run, "time_s": time_s, **answers._asdict(), "failed": failed})
