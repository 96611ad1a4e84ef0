"""The inputs and outputs that all exported decisions share, and what each input means."""

from collections.abc import Callable

import numpy as np

from offramp.learning.export import tracing as xp
from offramp.learning.export.graph import Output, ancestry
from offramp.learning.export.tracing import Value, ints, op
from offramp.models.observation import Task

TASKS = "tasks"

MEANINGS = {
    "application": "The place of the task's application in the metadata's list, from 0.",
    "upload_kb": "Size of the request.",
    "download_kb": "Size of the result.",
    "work_gi": "Work, in billions of instructions.",
    "deadline_s": "A result that takes longer is late.",
    "draw": "A fresh uniform random number in [0, 1).",
    "speed_mps": "The vehicle's speed.",
    "telemetry_age_s": "Age of the broadcast in force.",
    "vehicles": "Vehicles on the road.",
    "edge_utilisation_pct": "Mean utilisation of all edge servers.",
    "wan_up_s": "Delay of this request from the unit to the cloud.",
    "wan_down_s": "Delay of its result from the cloud to the unit.",
    "cell_up_s": "Delay of this request over the cellular link.",
    "cell_down_s": "Delay of its result over the cellular link.",
    "available": "Whether the option can be taken.",
    "distance_m": "Distance to the unit.",
    "coverage_left_s": "Time until the vehicle leaves the unit's range.",
    "wlan_up_s": "Delay of this request over the unit's radio.",
    "wlan_down_s": "Delay of its result over the unit's radio.",
    "unit_utilisation_pct": "Utilisation of the unit's own servers.",
    "upload_s": "Estimated delay of the request over the whole route.",
    "compute_s": "Estimated time at the server.",
    "download_s": "Estimated delay of the result over the whole route.",
    "delay_s": "The sum of the estimates for upload, server and download.",
    "idle_delay_s": "The task's delay with no other traffic.",
    "energy_j": "What the vehicle would spend.",
    "utilisation_pct": "Mean utilisation of the servers that the route leads to.",
    "recent_tasks": "Tasks that the fleet sent by this route in the last second.",
    "upload_share": "Lately sent up the route's busiest link, as a share of its capacity.",
    "download_share": "Lately sent down the route's busiest link, as a share of its capacity.",
    "work_share": "Work lately sent to the servers, as a share of their capacity.",
    "price_s": "Forecast delay that a typical task at the unit costs the others. 0 off the edge.",
    "own_delay_s": "This client's recent mean delay.",
    "own_missed_share": "The share of this client's recent tasks that were missed.",
    "own_in_flight": "This client's tasks that are under way.",
    "own_recent_sends": "This client's recent sends, each fading with time.",
}


class Ports:
    """Stands in for a task and all its options. A file has the inputs that its outputs need."""

    def __init__(self, options: int, given: Callable[[str], Value] | None = None) -> None:
        """With `given`, which maps a name to its value, the file needs none of them."""
        self.each, self._given = (TASKS, options), given or self._argument
        mask = xp.argument("available", self.each, MEANINGS["available"], bool)
        self.available = given("available") if given else mask
        self._read: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        """An input: as a column if it is the task's, and otherwise (tasks, options)."""
        if name not in self._read:
            self._read[name] = self._given(name)
        return self._read[name]

    __getattr__ = __getitem__

    def unknown_to(self, value: Value) -> Value:
        """Where any input that `value` depends on is NaN."""
        needed = set(ancestry([value]))
        return xp.isnan(op("Sum", *(one for one in self._read.values() if one in needed)))

    def take_least(self, costs: Value, available: Value) -> list[Output]:
        chances = xp.where(available, op("Hardmax", -costs, axis=1), 0.0)
        return self._answer(chances, chances)

    def take_drawn(self, costs: Value, available: Value, sharpness: float = 1.0) -> list[Output]:
        """With odds exp(−sharpness × cost)."""
        behind = costs - op("ReduceMin", costs, axes=[1])
        chances = xp.where(available, op("Softmax", behind * -sharpness, axis=1), 0.0)
        # Single precision may round a draw up to 1, or the chances' sum down from it.
        passed = op("CumSum", chances, ints(1)) > self["draw"] * (1 - 1e-6)
        return self._answer(chances, passed.astype(np.float32))

    def _argument(self, name: str) -> Value:
        doc = MEANINGS.get(name, f"The training log's '{name}'. NaN if it is missing.")
        if name in Task._fields:
            return xp.argument(name, [TASKS], doc)[:, None]
        return xp.argument(name, self.each, doc)

    def _answer(self, chances: Value, marked: Value) -> list[Output]:
        """The first marked option. A blank column in front makes that −1 where there is none."""
        first = op("ArgMax", xp.pad(marked, [(0, 0), (1, 0)]), axis=1, keepdims=0)
        doc = "The index of the option to take, or -1 if none is available."
        return [
            Output("choice", first - 1, [TASKS], doc),
            Output("probabilities", chances, self.each, "The chance that each option had."),
        ]
