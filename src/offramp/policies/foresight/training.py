"""Training foresight for some scenarios, and its model file."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, generator
from offramp.assignment.delay import only_assigns
from offramp.engine.replication import Replication
from offramp.engine.tally import Tally
from offramp.messages.errors import InputError
from offramp.messages.progress import track
from offramp.models.file import ModelFile
from offramp.models.foresight import Network, Scales
from offramp.models.observation import Fate
from offramp.policies.driver import simulate
from offramp.policies.foresight.live import Foresight
from offramp.policies.foresight.prices import priced_network
from offramp.policies.foresight.search import (
    first_network,
    generations_for,
    improve,
    score,
)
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

#: The search simulates about this many tasks.
BUDGET_TASKS = 40_000_000
FEWEST_GENERATIONS, EPISODES_PER_GENERATION, STEP = 10, 4, 0.7
#: Each scenario gives episodes from this many seeds at most, and this many from each.
SEEDS, EPISODES_PER_SEED = 12, 3
#: Prices that miss less than this share leave nothing for a search to gain.
GOOD_ENOUGH = 0.01


def check(name: str, scenario: Scenario) -> None:
    """It fits every scenario."""


def train(name: str, scenarios: Sequence[Scenario], budget_tasks: int = BUDGET_TASKS) -> ModelFile:
    require_one_objective(scenarios)
    course, layout = _Course(scenarios), learned_layout(scenarios[0])
    samples = [course.episode(point, 0) for point in range(len(scenarios))]
    scales, rates = _scales(scenarios[0], samples), [one.tasks_per_s for one in samples]

    search = partial(course.search, first_network(scales, scenarios), samples, budget_tasks)
    if all(only_assigns(one) and one.observations != "client" for one in scenarios):
        network = _priced_or_searched(course, priced_network(scales, layout.objective), search)
    else:
        network = search()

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

    def __init__(self, scenarios: Sequence[Scenario]) -> None:
        self._scenarios, self.simulated = scenarios, 0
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

        def episodes_of(generation: int) -> list[Episode]:
            return [next_episode() for _ in range(count)]

        # Large episodes vary less, so fewer of them will do.
        tasks = float(shares @ [len(one.requests) for one in samples])
        affordable = generations_for(budget_tasks, tasks, fewest=1) // FEWEST_GENERATIONS // 2
        count = int(np.clip(affordable, 1, EPISODES_PER_GENERATION))
        generations = generations_for(budget_tasks, count * tasks, fewest=FEWEST_GENERATIONS)
        rng = generator(FIRST_TRAINING_SEED, Stream.TUNING)
        steps = track(range(generations), "Training foresight")
        found, simulated = improve(first, episodes_of, steps, self._scenarios, STEP, rng)

        unseen = [one for point in range(len(samples)) for one in self._cut(point, SEEDS)]
        self.simulated += simulated + sum(len(one.requests) for one in (*samples, *unseen, *unseen))
        return (first, found)[score([first, found], unseen).mean(axis=1).argmin()]

    def trial(self, network: Network) -> Floats:
        """The share missed over a whole run of each scenario, or its [objective] in that unit."""
        missed = []
        for scenario in self._scenarios:
            replication = Replication(scenario, FIRST_TRAINING_SEED)
            simulate(replication, Foresight(network), tally := Tally(replication))
            tasks = max(tally.counts.sum(), 1)
            cost = in_misses(learned_layout(scenario).objective, tally.sums[0].cost / tasks)
            on_time = tally.counts[..., Fate.ON_TIME].sum() / tasks
            missed.append(cost if scenario.objective else 1 - on_time)
            self.simulated += int(tally.time_bins.tasks.sum())
        return np.array(missed)

    def _cut_anew(self, point: int, number: int) -> list[Episode]:
        seed = FIRST_TRAINING_SEED + point * (SEEDS + 1) + number
        return cut_episodes(self._scenarios[point], seed, EPISODES_PER_SEED)


def _priced_or_searched(course: _Course, priced: Network, search: Callable[[], Network]) -> Network:
    """Where a cycle's tasks only choose a unit, forecast prices may need no search at all."""
    missed = course.trial(priced)
    if missed.max() <= GOOD_ENOUGH:
        return priced
    searched = search()
    costs = root(np.array([missed, course.trial(searched)]) + SMALL_COST).sum(axis=1)
    return (priced, searched)[costs.argmin()]


def _scales(scenario: Scenario, samples: Sequence[Episode]) -> Scales:
    tasks = np.concatenate([one.requests for one in samples])
    if not len(tasks):
        raise InputError(f"{scenario.name} has too few tasks to train on. Raise the load.")
    means = (float(tasks[key].mean()) or 1.0 for key in Scales._fields[:4])
    tasks_per_s = float(np.mean([one.tasks_per_s for one in samples]))
    return Scales._make([*means, tasks_per_s])
