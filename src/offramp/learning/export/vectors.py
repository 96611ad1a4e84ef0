"""Test vectors: a made-up drive, troubles and all, with the Python client's answer to each call."""

import logging
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from offramp.learning.export.interface import (
    SIZES,
    TROUBLES,
    applications,
    callers_features,
    signatures,
    units_by_default,
)
from offramp.learning.export.records import Array, Record, View, numbers
from offramp.models.costs import UNJUDGED
from offramp.runtime import Client, Decision, Signal, Unit
from offramp.runtime.counters import logger
from offramp.runtime.model import Model
from offramp.runtime.predictive import PredictiveModel

DECISIONS = 1000
#: A choice this near to going another way is left out, since rounding may decide it.
_NEAR = 1e-4
#: The greatest usual value of a number, by the end of its name. Any other lies in [0, 1).
_USUAL = {"wait_s": 0.2, "price_s": 0.2, "backlog_s": 0.1, "age_s": 0.5, "_pct": 110, "_m": 300}
_USUAL |= {"_left_s": 5, "_mbps": 40, "_db": 30, "_server": 5, "_gi": 5, "vehicles": 2000}
_USUAL |= {"slowdown": 3, "crowding": 3}

#: A call's name, its time, and what is given and answered.
Line = tuple[str, float, Any, list[float]]


def vectors_text(model: Model, give_up_after_s: float) -> str:
    lines = [f"# {model.stored.name}. A line is a call, time_s, its given numbers, and its answer."]
    for name, (_, *sides) in signatures(model).items():
        taken, told = (" ".join(ascii(n)[1:-1] for n, _ in numbers(side)) for side in sides)
        lines.append(f"# {name} time_s {taken} -> {told}")
    logger.addFilter(quiet := logging.Filter("nothing"))  # the troubles are meant
    try:
        for name, time_s, given, answer in _Drive(model, give_up_after_s).lines():
            figures = (repr(float(one)).removesuffix(".0") for one in (time_s, *given, *answer))
            lines.append(" ".join([name, *figures]))
    finally:
        logger.removeFilter(quiet)
    return "\n".join(lines) + "\n"


class _Drive:
    def __init__(self, model: Model, give_up_after_s: float) -> None:
        self._model, self._signatures = model, signatures(model)
        self._rng, self._time_s, self._draw = np.random.default_rng(0), 1000.0, 0.0
        # In shadow mode a choice leaves no trace until it is taken, so a near tie can be dropped.
        self._client = Client(
            model.stored,
            layout=model.layout,
            **asdict(model.settings),
            shadow=True,
            give_up_after_s=give_up_after_s,
            clock=lambda: self._time_s,
            draw=lambda: self._draw,
        )
        self._sent: list[Decision] = []
        self._unreported: list[int] = []

    def lines(self) -> Iterator[Line]:
        for _ in range(DECISIONS):
            self._time_s += self._rng.choice([0.02, 0.2, 3, -5], p=[0.6, 0.365, 0.03, 0.005])
            if self._odds(0.5):
                yield self._hear()
            yield self._choose()
            while len(self._unreported) > self._rng.integers(8):
                ticket = self._unreported.pop(self._rng.integers(len(self._unreported)))
                for _ in range(self._rng.choice(3, p=[0.03, 0.95, 0.02])):
                    yield self._report(ticket)

    def _hear(self) -> Line:
        shape = self._signatures["hear"].given
        told = self._made_up(shape)
        units = range(len(shape.fields["units"].labels))  # type: ignore[union-attr]
        told |= {f"units.{n}.number": unit for n, unit in enumerate(self._rng.permutation(units))}
        for name in told:
            if name.startswith("recent_tasks."):
                told[name] = round(200 * told[name])
            elif name.endswith("accepting"):
                told[name] = not self._odds(0.02)
        name = str(self._rng.choice(list(told)))
        if self._odds(0.15):  # a number or a whole part is missing
            spoilt = ".".join(name.split(".")[: self._rng.integers(1, 4)])
            told |= {key: math.nan for key in told if key.startswith(spoilt)}
        elif self._odds(0.1) and name.endswith("wait_s"):
            told[name] = -1
        given = np.array(list(told.values()), float)
        message = _as_dict(View(shape, given))
        listed = message.pop("units", {}).values()
        message["units"] = {int(unit.pop("number")): unit for unit in listed if "number" in unit}
        return "hear", self._time_s, given, [self._client.hear(message)]

    def _choose(self) -> Line:
        model = self._model
        for _ in range(20):
            given = self._request()
            request = View(self._signatures["choose"].given, given)
            self._draw = request.draw
            decision = self._client.choose(**_arguments(model, request))
            if not self._is_close(decision):
                break
        trouble, unit = TROUBLES.index(decision.trouble or "none"), decision.unit
        answer = [decision.index, -1 if unit is None else unit, trouble]
        chances = decision.probabilities, decision.predicted_success, decision.predicted_delay_s
        each = [value for by_option in chances for value in by_option.values()]

        taken, ticket = decision.index if math.isnan(request.taken) else int(request.taken), 0
        if taken >= 0:
            decision.took(model.options[taken])
            if decision.success is None:
                self._sent.append(decision)
                self._unreported.append(ticket := len(self._sent))
        outside = bool(decision.outside_training)
        return "choose", self._time_s, given, [*answer, outside, ticket, *each]

    def _report(self, ticket: int) -> Line:
        decision, failed = self._sent[ticket - 1], self._odds(0.1)
        usual_s = decision.task.deadline_s if decision.task.deadline_s > 0 else 1.0
        delay_s = 1.3 * usual_s * self._rng.random() if self._odds(0.7) else None
        awaited = decision.success is None
        self._client.report(decision, failed=failed, delay_s=delay_s)
        given = [ticket, failed, math.nan if delay_s is None else delay_s]
        return "report", self._time_s, given, [awaited, awaited and bool(decision.success)]

    def _request(self) -> Any:
        model, rng, shape = self._model, self._rng, self._signatures["choose"].given
        asked, names = self._made_up(shape), applications(model)
        number = int(rng.integers(len(names))) if names else 0
        kind = model.applications[names[number] if names else None]
        asked["application"] = rng.choice([number, math.nan, len(names)], p=[0.95, 0.04, 0.01])
        for name in SIZES:
            usual = getattr(kind, name)
            size = self._feature(0, name) if math.isnan(usual) else usual * rng.lognormal(0, 0.7)
            asked[name] = rng.choice([size, math.nan, -1], p=[0.7, 0.295, 0.005])
            asked[name] = (
                size if math.isnan(usual + asked[name]) and self._odds(0.95) else asked[name]
            )
        room = len(shape.fields["units"].labels)  # type: ignore[union-attr]
        most = min(units_by_default(model) + 2, room)
        asked["unit_count"] = math.nan if self._odds(0.05) else rng.integers(most + 1)
        for place, unit in enumerate(rng.permutation(most)):
            asked[f"units.{place}.number"] = -1 if self._odds(0.02) else unit
        asked |= {
            k: math.nan for k in asked if k.startswith("units.") and int(k.split(".")[1]) >= most
        }
        for index, option in enumerate(model.options):
            asked[f"options.{option}.without"] = 1 if self._odds(0.1) else math.nan
            for name in callers_features(model):
                value = math.nan if self._odds(0.01) else self._feature(index, name)
                asked[f"options.{option}.features.{name}"] = value
        asked["taken"] = rng.integers(len(model.options)) if self._odds(0.05) else math.nan
        return np.array(list(asked.values()), float)

    def _made_up(self, shape: Record) -> dict[str, Any]:
        def most(name: str) -> float:
            return next((high for end, high in _USUAL.items() if name.endswith(end)), 1)

        return {
            name: round(most(name) * self._rng.random() + 1e-4, 4) for name, _ in numbers(shape)
        }

    def _feature(self, option: int, name: str) -> float:
        """From the range that the model was trained on, and a little beyond."""
        model = self._model
        if not (isinstance(model, PredictiveModel) and name in model.features):
            return 1.0
        low, high, _ = model.familiar[option, model.features.index(name)]
        share = 1.05 if self._odds(0.01) else self._rng.random()
        return low + (high - low) * share if math.isfinite(low) else 1.0

    def _is_close(self, decision: Decision) -> bool:
        model, ends = self._model, np.cumsum(list(decision.probabilities.values()))
        if (abs(ends - self._draw) < _NEAR).any():
            return True
        if decision.trouble or model.sharpness < math.inf:
            return False
        costs, outputs, _ = model.judge(decision.task, decision.options, decision._given)
        least = np.sort([cost for cost in costs if cost < UNJUDGED])[:2]
        edges = np.subtract.outer([output[0] for output in outputs], [0, model.least_log_odds])
        return bool((np.diff(least) < _NEAR).any() or (abs(edges) < _NEAR).any())

    def _odds(self, chance: float) -> bool:
        return bool(self._rng.random() < chance)


def _as_dict(view: View) -> dict[str, Any]:
    """Without what is left out."""
    keys = view.shape.labels if isinstance(view.shape, Array) else view.shape.fields
    items = {key: _as_dict(one) if isinstance(one := view[key], View) else one for key in keys}
    return {
        key: one for key, one in items.items() if (one if isinstance(one, dict) else one == one)
    }


def _arguments(model: Model, request: View) -> dict[str, Any]:
    """Those of `Client.choose` that mean the same."""
    told, names = _as_dict(request), applications(model)
    arguments: dict[str, Any] = {name: float(told[name]) for name in SIZES if name in told}
    if "application" in told:
        arguments["application"] = [*names, "an unknown one"][int(told["application"])]
    if "unit_count" in told:
        arguments["units"] = [
            Unit(int(unit.number), unit.distance_m, unit.coverage_left_s, Signal(*unit.signal))
            for unit in list(request.units)[: int(told["unit_count"])]
        ]
    return arguments | {
        "cell": Signal(*request.cell),
        "without": [option for option in model.options if request.options[option].without > 0],
        "features": {
            name: {option: request.options[option].features[name] for option in model.options}
            for name in callers_features(model)
        },
    }
