"""Tuning `lyapunov` for some scenarios. This module is the catalogue's `Family` for it."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import numpy as np
from joblib import cpu_count

from offramp.arrays import Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, generator
from offramp.learning.search import POPULATION, search
from offramp.messages.errors import InputError
from offramp.messages.progress import track
from offramp.models.file import ModelFile
from offramp.models.layout import Layout
from offramp.policies.lyapunov.policy import Constants, Lyapunov
from offramp.policies.objectives import SMALL_COST, learned_layout, require_one_objective, root
from offramp.policies.rollouts import Episode, cut_episodes
from offramp.policies.training_range import TrainingRange, settings_beyond_layout
from offramp.scenario.fingerprints import versions
from offramp.scenario.schema import Scenario

#: The search simulates about this many tasks.
BUDGET_TASKS = 15_000_000
FEWEST_GENERATIONS, MOST_GENERATIONS, EPISODES_PER_GENERATION = 10, 40, 3
#: Each scenario gives episodes from this many seeds at most, and this many from each.
SEEDS, EPISODES_PER_SEED = 6, 3
#: A step of the search changes each constant's logarithm by this much, and a route's weight's by 1.
_STEPS = Constants(1.2, 1.2, 1.5, 1.2, 0.25, 0.12, 0.5, 1.2)


def check(name: str, scenario: Scenario) -> None:
    """It fits every scenario."""


def train(name: str, scenarios: Sequence[Scenario], budget_tasks: int = BUDGET_TASKS) -> ModelFile:
    require_one_objective(scenarios)
    layout = learned_layout(scenarios[0])
    routes = sorted({route for one in scenarios for route in one.options} - {"decline"})
    steps = np.array([*_STEPS, *[1.0] * len(routes)])
    first = np.array([*Constants(), *[1.0] * len(routes)])

    @cache
    def cut(point: int, number: int) -> list[Episode]:
        # A battery runs down over a whole run, which a short episode would hide.
        seed, whole = FIRST_TRAINING_SEED + point * SEEDS + number, scenarios[point].onboard.battery
        return cut_episodes(scenarios[point], seed, EPISODES_PER_SEED, whole=bool(whole))

    def episode(turn: int) -> Episode:
        number, point = divmod(turn, len(scenarios))
        return cut(point, number % SEEDS)[number // SEEDS % EPISODES_PER_SEED]

    def values_at(point: Floats) -> Floats:
        return first * np.exp((steps * point).clip(-15, 15))

    def cost(pair: tuple[Floats, Episode]) -> float:
        point, played = pair
        policy = Lyapunov(*_parts(values_at(point), routes), layout.objective)
        return played.cost(policy.start_with(played.scenario, played.layout.topology))

    def objective(generation: int, points: Sequence[Floats]) -> list[float]:
        episodes = [episode(generation * count + turn) for turn in range(count)]
        with ThreadPoolExecutor(cpu_count()) as threads:  # the loop frees the GIL
            costs = np.reshape(list(threads.map(cost, product(points, episodes))), (-1, count))
        return root(costs + SMALL_COST).mean(axis=1).tolist()

    if not (tasks := np.mean([len(episode(turn).requests) for turn in range(len(scenarios))])):
        raise InputError(f"{scenarios[0].name} has too few tasks to train on. Raise the load.")
    affordable = budget_tasks / (POPULATION * tasks)
    count = int(np.clip(affordable / (2 * FEWEST_GENERATIONS), 1, EPISODES_PER_GENERATION))
    generations = math.ceil(np.clip(affordable / count, FEWEST_GENERATIONS, MOST_GENERATIONS))
    rng = generator(FIRST_TRAINING_SEED, Stream.TUNING)
    found = search(objective, len(first), 1.0, track(range(generations), "Tuning lyapunov"), rng)
    metadata = {
        "routes": routes,
        "layout": layout.to_json(),
        "settings": settings_beyond_layout(scenarios),
        "simulated_tasks": int(generations * count * POPULATION * tasks),
        "provenance": {"scenario": scenarios[0].name, "versions": versions()},
    }
    return ModelFile(name, {"constants": values_at(found)}, metadata)


def load(model: ModelFile) -> Lyapunov:
    layout, values = model.metadata["layout"], model.tensors["constants"]
    trained = TrainingRange(layout, model.metadata["settings"])
    return Lyapunov(
        *_parts(values, model.metadata["routes"]), Layout.from_json(layout).objective, trained
    )


def _parts(values: Floats, routes: Sequence[str]) -> tuple[Constants, dict[str, float]]:
    listed, shared = values.tolist(), len(Constants._fields)
    return Constants(*listed[:shared]), dict(zip(routes, listed[shared:], strict=True))
