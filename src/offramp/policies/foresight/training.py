"""Training foresight for some scenarios, and its model file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, generator
from offramp.engine.replication import Replication
from offramp.engine.tally import Tally
from offramp.messages.errors import InputError
from offramp.models.file import ModelFile
from offramp.models.foresight import Network
from offramp.models.observation import Fate, route_names
from offramp.policies.driver import simulate
from offramp.policies.foresight.general import general_network
from offramp.policies.foresight.live import Foresight
from offramp.policies.foresight.prices import is_priced, priced_network
from offramp.policies.foresight.search import batches_for, effort, improve, score
from offramp.policies.foresight.tuning import Conditions, nominal_capacities
from offramp.policies.objectives import (
    SMALL_COST,
    in_misses,
    learned_layout,
    require_one_objective,
    root,
)
from offramp.policies.rollouts import Episode, cut_episodes
from offramp.policies.training_range import TrainingRange, settings_beyond_layout
from offramp.scenario.fingerprints import versions
from offramp.scenario.schema import Scenario

#: The search simulates about this many tasks, or fewer that take as long.
BUDGET_TASKS = 60_000_000
#: A small scenario needs no more batches than this.
MOST_BATCHES = 800
#: Each scenario gives episodes from this many seeds at most, and this many from each.
SEEDS, EPISODES_PER_SEED = 16, 4
#: Prices that miss less than this share leave nothing for a search to gain.
GOOD_ENOUGH = 0.01


def check(name: str, scenario: Scenario) -> None:
    """It fits every scenario."""


def train(
    name: str, scenarios: Sequence[Scenario], budget_tasks: int = BUDGET_TASKS, seed: int = 0
) -> ModelFile:
    """Without a budget, the network is foresight-general's."""
    require_one_objective(scenarios)
    course, layout = _Course(scenarios, seed), learned_layout(scenarios[0])
    samples = [course.episode(point, 0) for point in range(len(scenarios))]
    if not any(rates := [one.tasks_per_s for one in samples]):
        raise InputError(f"{scenarios[0].name} has too few tasks to train on. Raise the load.")

    first = _common_network(scenarios)
    search = partial(course.search, first, samples, budget_tasks)
    if not all(map(is_priced, scenarios)):
        network = search()
    else:
        network = priced_network(first.scales, layout.objective)
        network = _priced_or_searched(course, network, search) if budget_tasks else network

    metadata = {
        "routes": scenarios[0].options,
        "layout": layout.to_json(),
        "settings": settings_beyond_layout(scenarios),
        "trained_range": {
            "tasks_per_s": [min(rates), max(rates)],
            "capacities": [nominal_capacities(one) for one in scenarios],
            "telemetry_age_s": sorted({one.telemetry_age_s for one in scenarios}),
        },
        "simulated_tasks": course.simulated,
        "provenance": {"scenario": scenarios[0].name, "versions": versions()},
    }
    return network.to_model(metadata)


def load(model: ModelFile) -> Foresight:
    trained = model.metadata["trained_range"]
    known = [Conditions(each, trained["tasks_per_s"][1]) for each in trained["capacities"]]
    settings = TrainingRange(model.metadata["layout"], model.metadata.get("settings"))
    return Foresight(Network.from_model(model), known, trained=settings)


class _Course:
    """The episodes of some scenarios, cut when first needed, and a count of what was simulated."""

    def __init__(self, scenarios: Sequence[Scenario], seed: int) -> None:
        self._scenarios, self.simulated = scenarios, 0
        self._first_seed = FIRST_TRAINING_SEED + seed * len(scenarios) * (SEEDS + 1)
        self._cut = cache(self._cut_anew)

    def episode(self, point: int, number: int) -> Episode:
        return self._cut(point, number % SEEDS)[number // SEEDS % EPISODES_PER_SEED]

    def search(self, first: Network, samples: Sequence[Episode], budget_tasks: int) -> Network:
        # Scenarios with more to gain get more of the turns.
        shares = score([first], samples)[0].clip(SMALL_COST**0.5)
        shares /= shares.sum()
        turns = np.zeros(len(samples), int)

        def next_episode() -> Episode:
            point = int(((turns + 0.5) / shares).argmin())
            turns[point] += 1
            return self.episode(point, int(turns[point]))

        each = float(shares @ [effort(one) for one in samples])
        if not (batches := min(batches_for(budget_tasks, each), MOST_BATCHES)):
            return first
        rng, doing = generator(self._first_seed, Stream.TUNING), "Training foresight"
        found, simulated = improve(first, next_episode, batches, self._scenarios, rng, doing)

        unseen = [one for point in range(len(samples)) for one in self._cut(point, SEEDS)]
        self.simulated += simulated + sum(len(one.requests) for one in (*samples, *unseen, *unseen))
        return (first, found)[score([first, found], unseen).mean(axis=1).argmin()]

    def trial(self, network: Network) -> Floats:
        """The share missed over a whole run of each scenario, or its [objective] in that unit."""
        missed = []
        for scenario in self._scenarios:
            replication = Replication(scenario, self._first_seed)
            simulate(replication, Foresight(network), tally := Tally(replication))
            tasks = max(tally.counts.sum(), 1)
            cost = in_misses(learned_layout(scenario).objective, tally.sums[0].cost / tasks)
            on_time = tally.counts[..., Fate.ON_TIME].sum() / tasks
            missed.append(cost if scenario.objective else 1 - on_time)
            self.simulated += int(tally.time_bins.tasks.sum())
        return np.array(missed)

    def _cut_anew(self, point: int, number: int) -> list[Episode]:
        scenario, seed = self._scenarios[point], self._first_seed + point * (SEEDS + 1) + number
        # A battery runs down over a whole run, which a short episode would hide.
        return cut_episodes(scenario, seed, EPISODES_PER_SEED, whole=bool(scenario.onboard.battery))


def _priced_or_searched(course: _Course, priced: Network, search: Callable[[], Network]) -> Network:
    """Where a cycle's tasks only choose a unit, forecast prices may need no search at all."""
    missed = course.trial(priced)
    if missed.max() <= GOOD_ENOUGH:
        return priced
    searched = search()
    costs = root(np.array([missed, course.trial(searched)]) + SMALL_COST).sum(axis=1)
    return (priced, searched)[costs.argmin()]


def _common_network(scenarios: Sequence[Scenario]) -> Network:
    """foresight-general's for the first scenario, with each route's mean weights over them all."""
    networks = [general_network(scenario) for scenario in scenarios]
    routes = route_names(route for scenario in scenarios for route in scenario.options)

    def weights_of(route: str) -> Floats:
        pairs = zip(scenarios, networks, strict=True)
        met = [network for scenario, network in pairs if route in scenario.options] or networks
        return np.mean([one.weights[one.routes.index(route)] for one in met], axis=0)

    weights, acts = np.array([*map(weights_of, routes)]), any(one.acts for one in networks)
    slacks_s = {route: s for one in reversed(networks) for route, s in one.slacks_s.items()}
    return replace(networks[0], weights=weights, slacks_s=slacks_s, routes=routes, acts=acts)
