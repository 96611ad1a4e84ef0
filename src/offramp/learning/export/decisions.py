"""Each kind of model's own functions, called on traced values for all the options at once."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from offramp.learning.export import tracing as xp
from offramp.learning.export.graph import Output
from offramp.learning.export.ports import MEANINGS, TASKS, Ports
from offramp.models import foresight
from offramp.models.capacities import Nominal
from offramp.models.costs import UNJUDGED, ranked
from offramp.models.cycles import SAMPLING_KIND, unit_costs
from offramp.models.objective import Weights
from offramp.models.predictor import predicted_cost
from offramp.runtime.dispatcher import Assigner
from offramp.runtime.foresight import ForesightModel
from offramp.runtime.model import Model
from offramp.runtime.predictive import PredictiveModel


class Judged(NamedTuple):
    """As `Model.judge`, with each value (tasks, options)."""

    costs: xp.Value  # ranked
    outputs: Sequence[xp.Value]
    blind: xp.Value
    outside_training: xp.Value


def trace_assigner(assigner: Assigner) -> list[Output]:
    """The tasks of one call are one cycle's."""
    (stored, nominal, units), ports = assigner, Ports(len(assigner.units))
    doc = "Distance from each task of the cycle to each unit. Infinite if it is out of reach."
    distance_m = xp.argument("distance_m", [TASKS, len(units)], doc)
    sizes = (xp.argument(name, [TASKS], MEANINGS[name]) for name in ("upload_kb", "work_gi"))
    take = ports.take_drawn if stored.kind == SAMPLING_KIND else ports.take_least
    return take(unit_costs(stored.tensors, nominal, distance_m, *sizes), distance_m < np.inf)


def trace_decision(model: Model) -> list[Output]:
    ports = Ports(len(model.options))
    costs, outputs, *_ = judged(model, ports)
    if isinstance(model, ForesightModel):
        return ports.take_drawn(costs, ports.available, model.sharpness)
    on_time = "The chance of being on time. NaN for a route that the model never learned."
    median = "The median delay, if it finishes."
    return [
        *ports.take_least(costs, ports.available),
        Output("predicted_success", xp.op("Sigmoid", outputs[0]), ports.each, on_time),
        Output("predicted_delay_s", xp.exp(outputs[1]), ports.each, median),
    ]


def judged(model: Any, ports: Ports) -> Judged:
    return (_by_foresight if isinstance(model, ForesightModel) else _by_predictor)(model, ports)


def _by_foresight(model: ForesightModel, ports: Any) -> Judged:
    scales, slopes, options = model.network.scales, model.slopes, len(model.options)
    # The fleet's rate is a sum of some of the options' own, so one product gives it to them all.
    alone: list[Any] = [
        SimpleNamespace(route=route, recent_tasks=row[:, None])
        for route, row in zip(model.routes, np.eye(options), strict=True)
    ]
    tasks_per_s = ports.recent_tasks @ np.tile(foresight.fleet_tasks_per_s(alone), options)
    nominal = Nominal(*np.transpose(model.nominal))
    inputs = foresight.inputs(xp, ports, ports, scales, nominal, tasks_per_s, ports.price_s, 0.0)

    # The first input is the constant. Those without a weight are left out of the file.
    used = [place for place in range(1, len(inputs)) if slopes[:, :, place].any()]
    wide = [_for_each(inputs[place], options) for place in used]
    lows, highs = (np.repeat(ends[used], options) for ends in (foresight.LOWS, foresight.HIGHS))
    held = xp.maximum(xp.minimum(xp.concatenate(wide, axis=1), highs), lows)
    by_option = held.reshape(-1, len(used), options).transpose(2, 0, 1)
    product = by_option @ slopes[:, :, used].swapaxes(1, 2) + slopes[:, None, :, 0]
    by_head = product.transpose(2, 1, 0)
    heads = [by_head[head] for head in range(len(foresight.HEADS))]

    cost = partial(foresight.cost, xp, ports, ports, scales, heads, later_gi=0.0)
    costs = _by_application(model, ports, cost)
    costs = foresight.softened(costs, model.network.doubt_per_s, ports.telemetry_age_s)
    # A comparison swallows a NaN, and so may Min and Max, depending on the runtime.
    blind = ports.unknown_to(costs)
    outside = tasks_per_s > model.most_tasks_per_s
    for name, low, high in model.familiar:
        outside = outside | (ports[name] < low) | (ports[name] > high)
    return Judged(
        ranked(xp, xp.where(blind, UNJUDGED, costs), ports.available), heads, blind, outside
    )


def _by_predictor(model: PredictiveModel, ports: Ports) -> Judged:
    predictor, options = model.predictor, len(model.options)
    columns = [_for_each(ports[name], options) for name in predictor.features]
    values = xp.concatenate([column[:, :, None] for column in columns], axis=2)

    by_route = []
    for route, group in groupby(range(options), model.routes.__getitem__):
        own = values[:, places := list(group)]
        if its := predictor.routes.get(route):
            rows = own.reshape(-1, len(predictor.features)).astype(np.float32)
            outputs = its.outputs(its.scores_at_once(rows))
            by_route.append(outputs.astype(values.dtype).reshape(-1, len(places), 2))
        else:
            by_route.append(own[:, :, [0, 0]] * np.nan)
    outputs = xp.concatenate(by_route, axis=1)
    log_odds, log_delay = outputs[:, :, 0], outputs[:, :, 1]

    declines = np.array([route == "decline" for route in model.routes], float)
    known = log_odds, log_delay, ports["deadline_s"], ports["energy_j"], declines
    costs = _by_application(model, ports, lambda weights: predicted_cost(xp, weights, *known))
    costs = xp.where(xp.isnan(log_odds), UNJUDGED, costs)  # Min may swallow a NaN

    low, high, needed = model.familiar.transpose(2, 0, 1)
    blind = (xp.isnan(values).astype(np.float32) * needed).sum(axis=2) > 0
    outside = ((values < low) | (values > high)).sum(axis=2, dtype=np.float32) > 0
    return Judged(ranked(xp, costs, ports.available), (log_odds, log_delay), blind, outside)


def _by_application(model: Model, ports: Ports, cost: Callable[[Weights], xp.Value]) -> xp.Value:
    names = model.layout.applications if model.layout else ()
    return model.objective.by_application(xp, names, ports["application"], cost)


def _for_each(value: xp.Value, options: int) -> xp.Value:
    """A task's one column, repeated for each of its options."""
    return value if value.shape[1] == options else value * np.ones(options)
