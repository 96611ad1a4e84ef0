"""foresight as it runs: the network decides, while prices or tuning keep it up to date."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offramp.assignment.delay import DelayModel, only_assigns
from offramp.engine.snapshot import Snapshot
from offramp.models.foresight import Network
from offramp.models.observation import Outcome
from offramp.policies.base import Swap, UnfitError
from offramp.policies.foresight.frozen import Frozen, flatten
from offramp.policies.foresight.general import general_network
from offramp.policies.foresight.outcome_buffer import between, empty_log, note
from offramp.policies.foresight.prices import Pricer, is_priced, needs_prices, priced_network
from offramp.policies.foresight.tuning import Conditions, Tuner
from offramp.policies.levels import unused_backlog
from offramp.policies.objectives import objective_cautions
from offramp.policies.training_range import TrainingRange
from offramp.scenario.schema import Scenario

WATCH_PERIOD_S = 4.0
#: Units are priced anew after this many cycles, and the work is charged one cycle.
CYCLES_PER_PRICING = 4
#: Until it has heard of any task it has no prices, and keeps only this share of its sharpness.
UNINFORMED = 0.02


class Foresight(Frozen):
    """`known` are the worlds that the network was trained for. With none, it is never tuned.

    Without `forecasts`, units are priced for the scene as it was seen.
    """

    def __init__(
        self,
        network: Network,
        known: Sequence[Conditions] = (),
        *,
        forecasts: bool = True,
        trained: TrainingRange | None = None,
    ) -> None:
        super().__init__(network)
        self._known, self._forecasts, self._trained = known, forecasts, trained

    def check(self, scenario: Scenario) -> None:
        if needs_prices(self.network) and not only_assigns(scenario):
            raise UnfitError(
                f"this model prices units for cycles of tasks. Train one for {scenario.name}."
            )
        if self._trained:
            self._trained.check(self.name, scenario)

    def cautions(self, scenario: Scenario) -> list[str]:
        if not (trained := self._trained):
            return []
        new = [route for route in scenario.options if route not in (*trained.routes, "decline")]
        untrained = [f"It never met {route}, and judges it by untrained weights." for route in new]
        unlike = objective_cautions(self.network.objective, scenario)
        if scenario.offered_ranges and not self.network.acts:
            unlike.append("It was trained without [actions], and leaves them all nominal.")
        return untrained + trained.cautions(scenario) + unlike + unused_backlog(scenario)

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        super().start(scenario, rng)
        # News reaches the log at decisions, so the last broadcast's may not be there yet.
        self._lag_s = scenario.telemetry_period_s if scenario.telemetry_age_s else 0.0
        self._pricer = self._tuner = self.tick_period_s = None
        if scenario.observations == "client":
            return
        self.fleet = empty_log()
        if needs_prices(self.network):
            model = DelayModel(scenario)
            self._pricer, self._cycle_s = Pricer(model, self.network), model.rule.cycle_s
            self.tick_period_s = CYCLES_PER_PRICING * self._cycle_s
        elif self._known:
            self._tuner = Tuner(
                scenario, self.network.for_topology(self.layout.topology), self._known, rng
            )
            self.tick_period_s = WATCH_PERIOD_S

    def overhear(self, outcome: Outcome) -> None:
        note(self.fleet, outcome)

    def tick(self, snapshot: Snapshot) -> Swap | None:
        heard_s = snapshot.taken_s - self._lag_s
        if self._pricer:
            return self._price(self._pricer, snapshot, heard_s)
        recent = between(self.fleet, "heard_s", heard_s - WATCH_PERIOD_S, heard_s)
        if self._tuner and (ready_s := self._tuner.consider(snapshot, *recent)):
            return Swap(ready_s, flatten(self._tuner.network, self.scenario, self.layout))
        return None

    def _price(self, pricer: Pricer, snapshot: Snapshot, heard_s: float) -> Swap:
        # Two whole cycles, so long ago that even their slow tasks have been heard of.
        until_s = (round(heard_s / self._cycle_s) - 2.5) * self._cycle_s
        recent = between(self.fleet, "time_s", until_s - 2 * self._cycle_s, until_s)
        # Prices are for the middle of the time during which they will hold.
        live_s = snapshot.time_s + self._cycle_s
        horizon_s = live_s + CYCLES_PER_PRICING * self._cycle_s / 2 - snapshot.taken_s
        prices_s = pricer.prices_s(snapshot, *recent, horizon_s if self._forecasts else 0.0)
        network = self.network
        if network.doubt_per_s and not recent[1]:
            network = replace(network, sharpness=network.sharpness * UNINFORMED)
        return Swap(live_s, flatten(network, self.scenario, self.layout, prices_s))


class General(Foresight):
    """foresight-general, whose network is made for each scenario as a run starts."""

    def __init__(self) -> None:
        self._known, self._forecasts = (), True

    def check(self, scenario: Scenario) -> None:
        """It fits every scenario."""

    def cautions(self, scenario: Scenario) -> list[str]:
        return unused_backlog(scenario)

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.network = general_network(scenario)
        if is_priced(scenario):
            self.network = priced_network(self.network.scales, self.network.objective)
        super().start(scenario, rng)

    def overhears_in(self, scenario: Scenario) -> bool:
        return is_priced(scenario)
