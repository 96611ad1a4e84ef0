"""Prices for units, from a forecast of where the tasks of a coming cycle will be sent from.

Vehicles that all see the same old queues would all turn to the same unit. With these prices, each
one's own cheapest unit is the one that a planner would give it.
"""

import numpy as np
from scipy.special import softmax

from offramp.arrays import Bools, Floats, Ints, Records
from offramp.assignment.delay import Cycle, DelayModel, only_assigns
from offramp.assignment.optimum import optimal_units, unit_prices_s
from offramp.engine.snapshot import Snapshot
from offramp.forecast.scene import ConstantVelocity, Scene
from offramp.models.foresight import HEADS, INPUTS, LEAST_SIZE, Network, Scales, softened
from offramp.models.objective import Objective
from offramp.models.observation import Route
from offramp.policies.foresight.crowd_effect import CrowdEffect
from offramp.scenario.schema import Scenario

#: A unit's odds fall by e with each 1/SHARPNESS of a deadline in delay and price.
SHARPNESS = 2500.0
#: With telemetry this old, the odds fall half as fast, since the forecast is less sure.
DOUBTED_S = 1.15
BALANCING_ROUNDS = 25
#: The price of a unit that is down.
PROHIBITIVE_S = 1e3

_DELAY, _PRICE = HEADS.index("delay"), INPUTS.index("forecast_price")


def priced_network(scales: Scales, objective: Objective) -> Network:
    """The network that weighs an option by its idle delay and its price alone."""
    weights = np.zeros((len(Route), len(HEADS), len(INPUTS)))
    weights[:, _DELAY, [INPUTS.index("idle"), _PRICE]] = 1
    return Network(weights, SHARPNESS, scales, objective=objective, doubt_per_s=1 / DOUBTED_S)


def is_priced(scenario: Scenario) -> bool:
    """Whether forecast prices can decide its tasks."""
    return only_assigns(scenario) and scenario.observations != "client"


def needs_prices(network: Network) -> bool:
    return bool(network.weights[Route.EDGE, _DELAY, _PRICE])


class Pricer:
    """Knows the units, but is never told the scenario's rule for tasks."""

    def __init__(self, model: DelayModel, network: Network) -> None:
        self._model, self._crowds = model, CrowdEffect(model.wrap_m)
        self._network = network

    def prices_s(
        self, snapshot: Snapshot, heard: Records, tasks_per_s: float, horizon_s: float
    ) -> Floats:
        """For the cycle `horizon_s` after the snapshot was taken."""
        up = snapshot.units["wlan"]["rate_mbps"] > 0
        prices_s: Floats = np.zeros(len(up))
        age_s = snapshot.time_s - snapshot.taken_s
        if len(heard) and len(snapshot.vehicles):
            cycle = self._foresee(snapshot, heard, tasks_per_s, horizon_s, up)
            prices_s = self._balance(cycle, age_s) if len(cycle.upload_kb) else prices_s
        return np.where(up, prices_s - prices_s[up].min(initial=PROHIBITIVE_S), PROHIBITIVE_S)

    def _foresee(
        self, snapshot: Snapshot, heard: Records, tasks_per_s: float, horizon_s: float, up: Bools
    ) -> Cycle:
        now = Scene(snapshot.vehicles, snapshot.pedestrians, wrap_m=self._model.wrap_m)
        later = ConstantVelocity().predict(now, horizon_s)
        demand = self._demand(now.vehicles["mover"], heard, tasks_per_s)
        tasks, upload_kb = self._crowds.forecast(now, demand, later).T

        distance_m = self._model.distances_m(later.vehicles["x_m"], later.vehicles["y_m"])
        distance_m[:, ~up] = np.inf
        tasks *= distance_m.min(axis=1) < np.inf
        whole = np.diff(np.round(np.cumsum(tasks)), prepend=0).astype(int)
        senders = np.repeat(np.arange(len(tasks)), whole)
        work_gi = np.full(len(senders), heard["work_gi"].mean())
        return self._model.cycle_at(distance_m[senders], upload_kb[senders], work_gi)

    def _demand(self, present: Ints, heard: Records, tasks_per_s: float) -> Floats:
        """(vehicles, 2): each one's tasks in a cycle, and their mean size."""
        vehicle, bins = heard["vehicle"].astype(int), int(present.max()) + 1
        tasks = np.bincount(vehicle, minlength=bins)[present]
        total_kb = np.bincount(vehicle, heard["upload_kb"], bins)[present]
        mean_kb = np.where(tasks, total_kb / np.maximum(tasks, 1), heard["upload_kb"].mean())
        cycles = len(heard) / tasks_per_s / self._model.rule.cycle_s
        return np.column_stack([tasks / cycles, mean_kb])

    def _balance(self, cycle: Cycle, age_s: float) -> Floats:
        """Prices at which vehicles that draw their units give each its optimal mean load."""
        units, network = optimal_units(cycle), self._network
        spread_s = network.scales.deadline_s / softened(
            network.sharpness, network.doubt_per_s, age_s
        )
        sizes = np.maximum(cycle.upload_kb / network.scales.upload_kb, LEAST_SIZE)[:, None]
        prices_s = unit_prices_s(cycle, units) / sizes.mean()
        wanted = np.bincount(units, minlength=len(prices_s))
        own_s = cycle.transmission_s + cycle.computation_s
        for _ in range(BALANCING_ROUNDS):  # Sinkhorn's scaling; the half keeps idle units finite
            drawn = softmax(-(own_s + sizes * prices_s) / spread_s, axis=1).sum(axis=0)
            prices_s += spread_s / sizes.mean() * np.log((drawn + 0.5) / (wanted + 0.5))
        return prices_s
