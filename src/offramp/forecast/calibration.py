"""Fitting a forecaster's constants to cases, within their physical ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from offramp.arrays import Bools, Floats
from offramp.forecast.cases import Answers, Case, CrowdCase
from offramp.forecast.scene import Forecaster, Persistence

# Beyond these, more cases cost time and hardly move the fit.
_MOST_CASES = 250
_MOST_MOVERS = 20_000
_TRIALS_PER_CONSTANT = 20
_BLURS_M = np.geomspace(0.02, 5, 30)  # all are tried, because the error has several dips
# Moving a constant across its whole range must cut the squared error by about this share. Free
# flow says nothing about jams, and without a price the fit would ruin them for a trifle.
_PRICE_OF_CHANGE = 0.3


@dataclass(frozen=True)
class Calibrated:
    """A forecaster, and how uncertain its positions are taken to be when people are counted."""

    model: Forecaster
    blur_m: float = 0.0

    @property
    def constants(self) -> dict[str, float]:
        own = {name: getattr(self.model, name) for name in self.model.ranges}
        return own | ({"blur_m": self.blur_m} if self.blur_m else {})

    def answer(self, cases: Sequence[Case]) -> tuple[Answers, Bools]:
        """The answers to all cases, and where the model failed and persistence stood in."""
        forecasts, failed = zip(*(_forecast(self.model, case) for case in cases), strict=True)
        sizes = [case.size for case in cases]
        return _answers(cases, forecasts, self.blur_m), np.repeat(failed, sizes)


def calibrate(model: Forecaster, cases: Sequence[Case]) -> Calibrated:
    """Fit the model to where everyone went, and then the blur to the counts."""
    movers = sum(len(case.scene.vehicles) + len(case.scene.pedestrians) for case in cases)
    cases = cases[:: 1 + int(max(len(cases) / _MOST_CASES, movers / _MOST_MOVERS))]
    if model.ranges:
        model = _fit_constants(model, cases)
    if not isinstance(cases[0], CrowdCase) or isinstance(model, Persistence):
        return Calibrated(model)
    forecasts = [_forecast(model, case)[0] for case in cases]
    squares = [np.sum(_answers(cases, forecasts, blur_m).error ** 2) for blur_m in _BLURS_M]
    return Calibrated(model, float(_BLURS_M[np.argmin(squares)]))


def _fit_constants(model: Any, cases: Sequence[Case]) -> Forecaster:
    """A search without derivatives, which starts from the model's own constants."""
    low, high = np.array(list(model.ranges.values())).T
    start = ([getattr(model, name) for name in model.ranges] - low) / (high - low)

    def at(shares: Floats) -> Forecaster:
        values = low + shares.clip(0, 1) * (high - low)
        return replace(model, **dict(zip(model.ranges, values.tolist(), strict=True)))

    def cost(shares: Floats) -> float:
        trial = at(shares)
        misses_m = np.concatenate([case.misses_m(_forecast(trial, case)[0]) for case in cases])
        return (misses_m**2).sum() * (1 + _PRICE_OF_CHANGE * ((shares - start) ** 2).sum())

    limits = {"maxfev": _TRIALS_PER_CONSTANT * len(start), "final_tr_radius": 0.003}
    bounds = [(0, 1)] * len(start)
    options = limits | {"initial_tr_radius": 0.1}
    return at(minimize(cost, start, method="COBYQA", bounds=bounds, options=options).x)


def _forecast(model: Forecaster, case: Case) -> tuple[Floats, bool]:
    forecast = case.forecast(model)
    if np.isnan(forecast).any():
        return case.forecast(Persistence()), True
    return forecast, False


def _answers(cases: Sequence[Case], forecasts: Sequence[Floats], blur_m: float) -> Answers:
    each = (case.answer(forecast, blur_m) for case, forecast in zip(cases, forecasts, strict=True))
    return Answers(*map(np.concatenate, zip(*each, strict=True)))
