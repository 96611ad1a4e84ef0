"""foresight's network: what each option costs the whole fleet, in missed tasks.

    cost = sigmoid(miss) + delay + Σ size × exp(price), over upload, download and work

Each of the five heads is linear in the option's inputs, with weights for its route. `miss` is the
task's own risk. A price is what one typical task's use of a resource costs the tasks after it.
Options are then drawn with odds exp(−sharpness × cost), so that vehicles do not herd.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.messages.errors import InputError
from offramp.models.file import ModelFile
from offramp.models.observation import ROUTE_NAMES, Option, Task
from offramp.models.topology import Topology

KIND = "foresight"
HEADS = ("miss", "upload_price", "download_price", "work_price", "delay")
INPUTS = (
    "one",
    "idle",
    "wait",
    "compute",
    "upload_delay",
    "download_delay",
    "upload_share",
    "download_share",
    "work_share",
    "utilisation",
    "demand",
    "age",
    "leaving",
    "forecast_price",
    "own_delay",
    "own_missed",
    "own_in_flight",
    "own_sends",
)
#: Delays count up to this many deadlines, and shares up to this many capacities.
MOST_DEADLINES, MOST_SHARE = 3.0, 2.0
#: A vehicle is leaving if its coverage ends within this many times the estimated delay.
LEAVING = 1.2
#: A unit's price is for a typical upload, and scales with a task's own down to this share.
LEAST_SIZE = 0.1
#: Keeps exp finite.
MOST_LOG = 30.0


class Scales(NamedTuple):
    """What is typical of the scenarios that a model was trained for."""

    upload_kb: float
    download_kb: float
    work_gi: float
    deadline_s: float
    tasks_per_s: float
    misses_per_j: float


def inputs(
    task: Task, option: Option, scales: Scales, tasks_per_s: float, price_s: float
) -> tuple[float, ...]:
    """One option's `INPUTS`, all without units. The engine compiles this very function."""
    per_deadline, per_typical = 1 / task.deadline_s, 1 / scales.deadline_s
    return (
        1.0,
        min(option.idle_delay_s * per_deadline, MOST_DEADLINES) - 1,
        min((option.delay_s - option.idle_delay_s) * per_deadline, MOST_DEADLINES),
        min(option.compute_s * per_deadline, MOST_DEADLINES),
        min(option.upload_s * per_typical, MOST_DEADLINES),
        min(option.download_s * per_typical, MOST_DEADLINES),
        min(option.upload_share, MOST_SHARE) - 1,
        min(option.download_share, MOST_SHARE) - 1,
        min(option.work_share, MOST_SHARE) - 1,
        option.utilisation_pct / 100,
        min(tasks_per_s / scales.tasks_per_s, MOST_SHARE) - 1,
        min(task.telemetry_age_s * per_typical, MOST_DEADLINES),
        1.0 if option.coverage_left_s < LEAVING * option.delay_s else 0.0,
        price_s * per_deadline,
        min(option.own_delay_s * per_deadline, MOST_DEADLINES),
        option.own_missed_share,
        min(option.own_in_flight / 4, MOST_DEADLINES),
        min(option.own_recent_sends / 16, MOST_DEADLINES),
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

    def for_topology(self, topology: Topology) -> "Network":
        """With weights by its route codes. A route that has none gets the mean of the others'."""
        known, mean = dict(zip(self.routes, self.weights, strict=True)), self.weights.mean(axis=0)
        weights = np.array([known.get(route, mean) for route in topology.route_names])
        # Only a route through a unit can lose its result when the vehicle leaves.
        unmoved = [not topology.uses_unit(route) for route in topology.route_names]
        weights[unmoved, :, INPUTS.index("leaving")] = 0
        return replace(self, weights=weights, routes=topology.route_names)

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
        shapes = {name: tensor.shape for name, tensor in model.tensors.items()}
        routes = tuple(model.metadata.get("network_routes", ()))
        expected = {
            "weights": (len(routes), len(HEADS), len(INPUTS)),
            "sharpness": (1,),
            "scales": (len(Scales._fields),),
        }
        if shapes != expected or model.metadata.get("features") != list(INPUTS):
            raise InputError("This foresight model has other inputs than ours. Train it again.")
        weights, sharpness, scales = (model.tensors[name].astype(float) for name in expected)
        return cls(weights, sharpness.item(), Scales(*scales.tolist()), routes)
