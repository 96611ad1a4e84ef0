"""foresight's network: what each option costs the whole fleet, in missed tasks.

    cost = sigmoid(miss) + delay + Σ size × exp(price), over upload, download and work

Each of the five heads is linear in the option's inputs, with weights for its route. `miss` is the
task's own risk. A price is what one typical task's use of a resource costs the tasks after it.
Other objectives put their `expected_cost` in place of the risk, in units of a typical miss.
Options are then drawn with odds exp(−sharpness × cost), so that vehicles do not herd.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.messages.errors import InputError
from offramp.models.costs import MOST_LOG, bounded_exp, chance
from offramp.models.file import ModelFile
from offramp.models.layout import Layout
from offramp.models.objective import Objective, Weights, expected_cost
from offramp.models.observation import ROUTE_NAMES, Option, Route, Task
from offramp.models.topology import Topology

KIND = "foresight"
HEADS = ("miss", "upload_price", "download_price", "work_price", "delay")
#: Delays count up to this many deadlines, and shares up to this many capacities.
_DEADLINES, _SHARE = 3.0, 2.0
#: For each of `inputs`: the most that it counts for, and the value at which it sways no head.
_RANGES = {
    "one": (math.inf, 0),
    "idle": (_DEADLINES, 1),
    "wait": (_DEADLINES, 0),
    "compute": (_DEADLINES, 0),
    "upload_delay": (_DEADLINES, 0),
    "download_delay": (_DEADLINES, 0),
    "upload_share": (_SHARE, 1),
    "download_share": (_SHARE, 1),
    "work_share": (_SHARE, 1),
    "utilisation": (math.inf, 0),
    "demand": (_SHARE, 1),
    "age": (_DEADLINES, 0),
    "leaving": (math.inf, 0),
    "forecast_price": (math.inf, 0),
    "own_delay": (_DEADLINES, 0),
    "own_missed": (math.inf, 0),
    "own_in_flight": (_DEADLINES, 0),
    "own_sends": (_DEADLINES, 0),
}
INPUTS = tuple(_RANGES)
LIMITS, _CENTRES = np.array(list(_RANGES.values())).T.copy()
#: By a scenario's `observations`, the inputs that the engine shows as 0.
_SILENT = {
    "client": ["upload_share", "download_share", "work_share", "demand", "age", "forecast_price"],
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
    tasks_per_s: float


def scales_from(numbers: Any) -> Scales:
    return Scales(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4])


def inputs(
    xp: Any, task: Task, option: Option, scales: Scales, tasks_per_s: Any, price_s: Any
) -> tuple[Any, ...]:
    """One option's `INPUTS`, all without units. Its heads are slopes @ minimum(inputs, LIMITS)."""
    # Scaled as the task's own transmission is, so that a size that was not foreseen sways nothing.
    size = xp.maximum(task.upload_kb / scales.upload_kb, LEAST_SIZE)
    return (
        1.0,
        option.idle_delay_s / task.deadline_s,
        (option.delay_s - option.idle_delay_s) / task.deadline_s,
        option.compute_s / task.deadline_s,
        option.upload_s / scales.deadline_s,
        option.download_s / scales.deadline_s,
        option.upload_share,
        option.download_share,
        option.work_share,
        option.utilisation_pct / 100,
        tasks_per_s / scales.tasks_per_s,
        task.telemetry_age_s / scales.deadline_s,
        xp.where(option.coverage_left_s < LEAVING * option.delay_s, 1.0, 0.0),
        price_s * size / task.deadline_s,
        option.own_delay_s / task.deadline_s,
        option.own_missed_share,
        option.own_in_flight / 4,
        option.own_recent_sends / 16,
    )


def cost(xp: Any, task: Task, option: Option, scales: Scales, heads: Any, weights: Weights) -> Any:
    miss, upload_price, download_price, work_price, delay = heads
    return (
        expected_cost(
            xp, weights, chance(xp, miss), option.delay_s, task.deadline_s, option.energy_j
        )
        + bounded_exp(xp, upload_price) * (task.upload_kb / scales.upload_kb)
        + bounded_exp(xp, download_price) * (task.download_kb / scales.download_kb)
        + bounded_exp(xp, work_price) * (task.work_gi / scales.work_gi)
        + delay
    )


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
        slopes[:, :, INPUTS.index("one")] -= slopes @ _CENTRES
        slopes[:, :, [INPUTS.index(name) for name in _SILENT.get(observations, ())]] = 0
        return slopes

    def to_model(self, metadata: Mapping[str, Any]) -> ModelFile:
        named = {"features": list(INPUTS), "network_routes": list(self.routes)}
        return ModelFile(KIND, self._tensors(), {**metadata, **named})

    def _tensors(self) -> dict[str, Floats]:
        return {
            "weights": self.weights.astype(np.float32),
            "sharpness": np.array([self.sharpness], np.float32),
            "scales": np.array(self.scales, np.float32),
        }

    @classmethod
    def from_model(cls, model: ModelFile) -> "Network":
        tensors = dict(model.tensors)
        if np.shape(tensors.get("scales", ())) == (6,):  # with a copy of the layout's objective
            tensors["scales"] = tensors["scales"][:5]
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        routes = tuple(model.metadata.get("network_routes", ()))
        expected = {
            "weights": (len(routes), len(HEADS), len(INPUTS)),
            "sharpness": (1,),
            "scales": (len(Scales._fields),),
        }
        if shapes != expected or model.metadata.get("features") != list(INPUTS):
            raise InputError("This foresight model has other inputs than ours. Train it again.")
        weights, sharpness, scales = (tensors[name].astype(float) for name in expected)
        objective = Layout.from_json(model.metadata["layout"]).objective
        return cls(weights, sharpness.item(), scales_from(scales.tolist()), routes, objective)
