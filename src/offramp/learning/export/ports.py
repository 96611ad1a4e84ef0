"""The inputs and outputs that all exported decisions share, and what each input means."""

import numpy as np

from offramp.learning.export.graph import BOOL, INT64, Graph, Value, ints
from offramp.models.observation import Task

TASKS = "tasks"
#: Scores of an available option that cannot be judged, and of one that is not available.
UNJUDGED, MASKED = -1e30, -3e38

MEANINGS = {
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
    def __init__(self, graph: Graph, options: int) -> None:
        self.graph, self.options = graph, options
        self._read: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        """An input: as a column if it is the task's, and otherwise (tasks, options)."""
        if name not in self._read:
            doc = MEANINGS.get(name, f"The training log's '{name}'. NaN if it is missing.")
            if name in Task._fields:
                self._read[name] = self.graph.input(name, [TASKS], doc).op("Unsqueeze", ints(1))
            else:
                self._read[name] = self.graph.input(name, [TASKS, self.options], doc)
        return self._read[name]

    def unknown(self) -> Value:
        """Where any input that has been read so far is NaN."""
        return self.graph.op("Sum", *self._read.values()).op("IsNaN")

    def available(self) -> Value:
        return self.graph.input("available", [TASKS, self.options], MEANINGS["available"], BOOL)

    def take_best(self, scores: Value, available: Value) -> None:
        best = _ranked(scores, available).op("Hardmax", axis=1)
        chances = available.where(best, 0.0)
        self._answer(chances, chances)

    def take_drawn(self, log_odds: Value, available: Value) -> None:
        chances = available.where(_ranked(log_odds, available).op("Softmax", axis=1), 0.0)
        # Single precision may round a draw up to 1, or the chances' sum down from it.
        passed = chances.op("CumSum", np.int64(1)) > self["draw"] * (1 - 1e-6)
        self._answer(chances, passed.as_float())

    def _answer(self, chances: Value, marked: Value) -> None:
        """The first marked option. A blank column in front makes that −1 where there is none."""
        first = marked.op("Pad", ints(0, 1, 0, 0)).op("ArgMax", axis=1, keepdims=0)
        doc = "The index of the option to take, or -1 if none is available."
        self.graph.output("choice", first - np.int64(1), [TASKS], doc, INT64)
        doc = "The chance that each option had."
        self.graph.output("probabilities", chances, [TASKS, self.options], doc)


def _ranked(scores: Value, available: Value) -> Value:
    return available.where((scores > UNJUDGED).where(scores, UNJUDGED), MASKED)
