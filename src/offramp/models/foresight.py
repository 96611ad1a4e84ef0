"""foresight's network: what each option costs the whole fleet, in missed tasks.

    cost = sigmoid(miss) + delay + Σ size × exp(price), over upload, download and work

Each of the five heads is linear in the option's inputs, with weights for its route. An input counts
only within its range, and some signals have two ranges, which bends the line. `miss` is the task's
own risk. A price is what one typical task's use of a resource costs the tasks after it. Other
objectives put their `expected_cost` in place of the risk, in units of a typical miss. Options are
then drawn with odds exp(−sharpness × cost), so that vehicles do not herd.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.messages.errors import InputError
from offramp.models.capacities import Nominal, nominal_routes
from offramp.models.costs import MOST_LOG, bounded_exp, chance
from offramp.models.file import ModelFile
from offramp.models.layout import Layout
from offramp.models.objective import Objective, Weights, expected_cost
from offramp.models.observation import ROUTE_NAMES, Option, Route, Task
from offramp.models.topology import Topology

KIND = "foresight"
HEADS = ("miss", "upload_price", "download_price", "work_price", "delay")
STAGES = ("upload", "download", "work")
#: Delays count up to this many deadlines, shares up to this many capacities, and sizes up to this
#: many typical ones.
_DEADLINES, _SHARE, _SIZE = 3.0, 2.0, 4.0
#: For each of `inputs`: the least and the most that it counts for, and where it sways no head.
_RANGES = {
    "one": (0, 1, 0),
    "idle": (0, _DEADLINES, 1),
    "wait": (-math.inf, _DEADLINES, 0),
    "compute": (0, _DEADLINES, 0),
    "upload_delay": (0, _DEADLINES, 0),
    "download_delay": (0, _DEADLINES, 0),
    **{f"{stage}_share": (0, _SHARE, 1) for stage in STAGES},
    "utilisation": (0, math.inf, 0),
    "demand": (0, _SHARE, 1),
    "age": (0, _DEADLINES, 0),
    "leaving": (0, 1, 0),
    "forecast_price": (-math.inf, math.inf, 0),
    "own_delay": (0, _DEADLINES, 0),
    "own_missed": (0, math.inf, 0),
    "own_in_flight": (0, _DEADLINES, 0),
    "own_sends": (0, _DEADLINES, 0),
    **{f"{stage}_wait": (-0.3, 1.5, 0) for stage in STAGES},
    # A resource that is lost to everyone is free to use.
    **{f"{stage}_swamped": (0.8, 1.8, 0.8) for stage in STAGES},
    **{f"{stage}_excess": (1, _SHARE, 1) for stage in STAGES},
    **{f"{stage}_size": (0, _SIZE, 1) for stage in STAGES},
    "urgency": (0, _SIZE, 1),
    "contention": (0, 1, 0),
    "route_demand": (0, _SHARE, 1),
    "later_work": (0, _DEADLINES, 0),
}
INPUTS = tuple(_RANGES)
LOWS, HIGHS, _CENTRES = np.array(list(_RANGES.values())).T.copy()
#: By a scenario's `observations`, the inputs that the engine shows as 0.
SILENT = {
    "client": [
        *(f"{stage}_{what}" for stage in STAGES for what in ("share", "excess")),
        *("demand", "age", "forecast_price", "contention", "route_demand"),
    ],
    "broadcast": [name for name in INPUTS if name.startswith("own_")],
}
#: A vehicle is leaving if its coverage ends within this many times the estimated delay.
LEAVING = 1.2
#: A unit's price is for a typical upload, and scales with a task's own down to this share.
LEAST_SIZE = 0.1


class Scales(NamedTuple):
    """What is typical of the scenarios that a model was trained for."""

    upload_kb: float
    download_kb: float
    work_gi: float
    deadline_s: float
    tasks_per_s: float  # at which the input `demand` is 1


def inputs(
    xp: Any,
    task: Task,
    option: Option,
    scales: Scales,
    nominal: Nominal,
    tasks_per_s: Any,
    price_s: Any,
    later_gi: Any,
) -> tuple[Any, ...]:
    """One option's `INPUTS`, all without units. Its heads are slopes @ clip(inputs, LOWS, HIGHS).

    `later_gi` is the work on a subtask's path that is left to later decisions.
    """
    own, usual = 1 / task.deadline_s, 1 / scales.deadline_s
    upload_kb, download_kb, work_gi = task.upload_kb, task.download_kb, task.work_gi
    upload_s, download_s, compute_s = option.upload_s, option.download_s, option.compute_s
    up_share, down_share, work_share = option.upload_share, option.download_share, option.work_share
    up_s, down_s, s_per_kb, s_per_gi, s_per_task, per_slack = nominal
    up_wait_s = upload_s - up_s - upload_kb * s_per_kb
    down_wait_s = download_s - down_s - download_kb * s_per_kb
    work_wait_s = compute_s - work_gi * s_per_gi
    size, compute = upload_kb / scales.upload_kb, compute_s * own
    return (
        1.0,
        option.idle_delay_s * own,
        (option.delay_s - option.idle_delay_s) * own,
        compute,
        upload_s * usual,
        download_s * usual,
        up_share,
        down_share,
        work_share,
        option.utilisation_pct * 0.01,
        tasks_per_s / scales.tasks_per_s,
        task.telemetry_age_s * usual,
        xp.where(option.coverage_left_s < LEAVING * option.delay_s, 1.0, 0.0),
        # Scaled as the task's own transmission is, so that an unforeseen size sways nothing.
        price_s * xp.maximum(size, LEAST_SIZE) * own,
        option.own_delay_s * own,
        option.own_missed_share,
        option.own_in_flight * 0.25,
        option.own_recent_sends * 0.0625,
        up_wait_s * per_slack,
        down_wait_s * per_slack,
        work_wait_s * per_slack,
        up_wait_s * usual,
        down_wait_s * usual,
        work_wait_s * usual,
        up_share,
        down_share,
        work_share,
        size,
        download_kb / scales.download_kb,
        (work_gi - later_gi) / scales.work_gi,
        scales.deadline_s * own,
        compute * work_share,
        option.recent_tasks * s_per_task,
        later_gi * s_per_gi * own,
    )


def tolls(xp: Any, task: Task, scales: Scales, heads: Any, later_gi: Any) -> tuple[Any, ...]:
    """What a task's upload, download and work cost the tasks after it."""
    return (
        bounded_exp(xp, heads[1]) * (task.upload_kb / scales.upload_kb),
        bounded_exp(xp, heads[2]) * (task.download_kb / scales.download_kb),
        bounded_exp(xp, heads[3]) * ((task.work_gi - later_gi) / scales.work_gi),
    )


def cost(
    xp: Any, task: Task, option: Option, scales: Scales, heads: Any, weights: Weights, later_gi: Any
) -> Any:
    upload, download, work = tolls(xp, task, scales, heads, later_gi)
    risk = chance(xp, heads[0])
    own = expected_cost(xp, weights, risk, option.delay_s, task.deadline_s, option.energy_j)
    return own + upload + download + work + heads[4]


def softened(costs: Any, doubt_per_s: float, age_s: Any) -> Any:
    """Differences of cost count for less as the telemetry ages, since a forecast is less sure."""
    if doubt_per_s > 0:
        doubt = doubt_per_s * age_s
        return costs / (1 + doubt * doubt * doubt)
    return costs


def fleet_tasks_per_s(options: Sequence[Option]) -> float:
    """What all routes were sent in the last second. Edge options stand together and count once."""
    total = 0.0
    for index in range(len(options)):
        if index == 0 or options[index].route != options[index - 1].route:
            total += options[index].recent_tasks
    return total


@dataclass(frozen=True)
class Network:
    weights: Floats  # (routes, HEADS, INPUTS)
    sharpness: float
    scales: Scales
    routes: tuple[str, ...] = ROUTE_NAMES
    objective: Objective = field(default_factory=Objective)  # a model's is that of its layout
    #: By route, how long a typical task could wait on it and be on time. By default, a deadline.
    slacks_s: Mapping[str, float] = field(default_factory=dict)
    doubt_per_s: float = 0.0
    #: Whether it chooses the quantities of [actions], and minds a battery.
    acts: bool = False
    #: What it costs to draw a whole charge from a battery that is all but empty.
    battery_price: float = 0.0

    def for_topology(self, topology: Topology) -> "Network":
        """With weights by its route codes. A route that has none gets the mean of the others'."""
        known, mean = dict(zip(self.routes, self.weights, strict=True)), self.weights.mean(axis=0)
        weights = np.array([known.get(route, mean) for route in topology.route_names])
        # Only a route through a unit can lose its result when the vehicle leaves.
        unmoved = [not topology.uses_unit(route) for route in topology.route_names]
        weights[unmoved, :, INPUTS.index("leaving")] = 0
        # To decline is a sure miss that uses nothing.
        weights[Route.DECLINE] = 0
        weights[Route.DECLINE, :-1, INPUTS.index("one")] = MOST_LOG * np.array([1, -1, -1, -1])
        return replace(self, weights=weights, routes=topology.route_names)

    def slopes(self, topology: Topology, observations: str = "both") -> Floats:
        """(options, HEADS, INPUTS): the weights, with the inputs' centres taken into "one"."""
        codes = [offer.code for offer in topology.numbered_offers]
        slopes = self.for_topology(topology).weights[codes]
        silent = [INPUTS.index(name) for name in SILENT.get(observations, ())]
        centres = _CENTRES.copy()
        centres[silent] -= np.maximum(LOWS[silent], 0)
        slopes[:, :, INPUTS.index("one")] -= slopes @ centres
        slopes[:, :, silent] = 0
        return slopes

    def nominal(self, topology: Topology) -> list[Nominal]:
        """Of each option."""
        by_route = nominal_routes(topology, self.scales[:3])
        return [
            by_route[route]._replace(per_slack=1 / self.slacks_s.get(route, self.scales.deadline_s))
            for route in (offer.route for offer in topology.offers)
        ]

    def to_model(self, metadata: Mapping[str, Any]) -> ModelFile:
        named: dict[str, Any] = {
            "features": list(INPUTS),
            "network_routes": list(self.routes),
            "acts": self.acts,
        }
        named["slacks_s"] = dict(self.slacks_s)
        tensors = {
            "weights": self.weights.astype(np.float32),
            "scales": np.array(self.scales, np.float32),
            **{name: np.array([getattr(self, name)], np.float32) for name in _NUMBERS},
        }
        return ModelFile(KIND, tensors, {**metadata, **named})

    @classmethod
    def from_model(cls, model: ModelFile) -> "Network":
        """An input that the file does not name has no weight."""
        tensors = {"doubt_per_s": np.zeros(1), "battery_price": np.zeros(1), **model.tensors}
        if np.shape(tensors.get("scales", ())) == (6,):  # with a copy of the layout's objective
            tensors["scales"] = tensors["scales"][:5]
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        routes = tuple(model.metadata.get("network_routes", ()))
        named = model.metadata.get("features", ())
        expected = {
            "weights": (len(routes), len(HEADS), len(named)),
            "scales": (len(Scales._fields),),
            **dict.fromkeys(_NUMBERS, (1,)),
        }
        if shapes != expected or not set(named) <= set(INPUTS):
            raise InputError("This foresight model has other inputs than ours. Train it again.")
        weights = np.zeros((len(routes), len(HEADS), len(INPUTS)))
        weights[:, :, [INPUTS.index(name) for name in named]] = tensors["weights"]
        return cls(
            weights,
            scales=Scales(*tensors["scales"].tolist()),
            routes=routes,
            objective=Layout.from_json(model.metadata["layout"]).objective,
            slacks_s=model.metadata.get("slacks_s", {}),
            acts=bool(model.metadata.get("acts")),
            **{name: tensors[name].item() for name in _NUMBERS},
        )


_NUMBERS = ("sharpness", "doubt_per_s", "battery_price")
