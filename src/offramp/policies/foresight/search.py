"""Improving a network against the cost that it causes in episodes."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
from joblib import cpu_count

from offramp.arrays import Floats
from offramp.learning.search import POPULATION, search
from offramp.models.foresight import HEADS, INPUTS, Network, Scales
from offramp.models.observation import route_names
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.objectives import SMALL_COST, learned_layout, root
from offramp.policies.rollouts import Episode
from offramp.scenario.schema import Scenario

Prior = dict[str, dict[str, tuple[float, float]]]

#: The weights that the search moves: where each starts, and the size of a step. The start says
#: that a task is missed if its estimated delay passes its deadline, and that a resource's price
#: climbs steeply as its recent use nears its capacity.
PRIOR: Prior = {
    "miss": {
        "one": (0, 1),
        "idle": (7, 2),
        "wait": (4, 2),
        "compute": (0, 1),
        "leaving": (3, 1.5),
        "own_delay": (0, 2),
        "own_missed": (6, 2),
        "own_in_flight": (1, 1),
    },
    **{
        f"{resource}_price": {
            "one": (-0.5, 0.6),
            f"{resource}_share": (6, 1.5),
            delay: (0, 1),
            "demand": (0, 0.8),
            "age": (0, 0.5),
        }
        for resource, delay in [
            ("upload", "upload_delay"),
            ("download", "download_delay"),
            ("work", "utilisation"),
        ]
    },
    "delay": {
        "one": (0, 0.03),
        "idle": (0.03, 0.02),
        "wait": (0.01, 0.03),
        "own_sends": (0, 0.03),
    },
}
#: A fleet that reacts that sharply to old news swings. It starts calmer, and leans on the load.
AGED_PRIOR: Prior = PRIOR | {
    "miss": PRIOR["miss"] | {"wait": (1.5, 1.5)},
    **{
        f"{resource}_price": PRIOR[f"{resource}_price"]
        | {"one": (-1.3, 0.6), f"{resource}_share": (2, 1), "demand": (1, 0.8)}
        for resource in ("upload", "download", "work")
    },
}
FIRST_SHARPNESS, AGED_SHARPNESS, SHARPNESS_STEP = 60.0, 30.0, 0.4
MOST_GENERATIONS = 80


def first_network(scales: Scales, scenarios: Sequence[Scenario]) -> Network:
    prior, unused = _prior(scenarios), _unused(scenarios)
    routes = route_names(route for scenario in scenarios for route in scenario.options)
    weights = np.zeros((len(routes), len(HEADS), len(INPUTS)))
    for head, terms in prior.items():
        for name, (start, _) in terms.items():
            weights[:, HEADS.index(head), INPUTS.index(name)] = start * (name not in unused)
    sharpness = FIRST_SHARPNESS if prior is PRIOR else AGED_SHARPNESS
    return Network(weights, sharpness, scales, routes, learned_layout(scenarios[0]).objective)


def score(networks: Sequence[Network], episodes: Sequence[Episode]) -> Floats:
    """(networks, episodes): lower is better. The loop frees the GIL, so threads run it at once."""
    with ThreadPoolExecutor(cpu_count()) as threads:
        costs = list(threads.map(_cost, product(networks, episodes)))
    return root(np.reshape(costs, (len(networks), len(episodes))) + SMALL_COST)


def _cost(pair: tuple[Network, Episode]) -> float:
    network, episode = pair
    return episode.cost(Frozen(network).start_in(episode.layout))


def improve(
    network: Network,
    episodes_of: Callable[[int], Sequence[Episode]],
    generations: Iterable[int],
    scenarios: Sequence[Scenario],
    step: float,
    rng: np.random.Generator,
) -> tuple[Network, int]:
    """The network that the search ends on, and how many tasks it simulated."""
    directions, simulated = _directions(network, scenarios), 0

    def moved(point: Floats) -> Network:
        weights = network.weights + np.tensordot(point[1:], directions, 1)
        sharpness = network.sharpness * math.exp(np.clip(SHARPNESS_STEP * point[0], -10, 10))
        return replace(network, weights=weights, sharpness=sharpness)

    def objective(generation: int, points: Sequence[Floats]) -> list[float]:
        nonlocal simulated
        episodes = episodes_of(generation)
        simulated += POPULATION * sum(len(episode.requests) for episode in episodes)
        return score([moved(point) for point in points], episodes).mean(axis=1).tolist()

    return moved(search(objective, 1 + len(directions), step, generations, rng)), simulated


def generations_for(budget_tasks: int, tasks_each: float, fewest: int) -> int:
    """How many generations a budget buys, when each candidate meets `tasks_each` tasks."""
    return int(np.clip(budget_tasks / (POPULATION * max(tasks_each, 1)), fewest, MOST_GENERATIONS))


def _prior(scenarios: Sequence[Scenario]) -> Prior:
    aged = all(one.telemetry_age_s > 0 and one.observations != "client" for one in scenarios)
    return AGED_PRIOR if aged else PRIOR


def _unused(scenarios: Sequence[Scenario]) -> set[str]:
    """Inputs that never vary in these scenarios, so that nothing can be learned of them."""
    observations = {scenario.observations for scenario in scenarios}
    own = {name for name in INPUTS if name.startswith("own_")}
    if observations == {"client"}:
        unused = set(INPUTS) - own - {"one", "idle", "compute", "leaving"}
    else:
        unused = {"age", *own} if observations == {"broadcast"} else {"age"}
    if len({scenario.telemetry_age_s for scenario in scenarios}) > 1:
        unused.discard("age")
    return unused


def _directions(network: Network, scenarios: Sequence[Scenario]) -> Floats:
    """Steps in the weights: for each one of the prior, all routes' together and each one's own."""
    offered = {name for one in scenarios for name in one.options} - {"decline"}
    routes = sorted(map(network.routes.index, offered))
    groups = [routes, *([route] for route in routes if len(routes) > 1)]
    directions, unused = [], _unused(scenarios)
    for (head, terms), group in product(_prior(scenarios).items(), groups):
        for name, (_, step) in terms.items():
            if name not in unused:
                direction = np.zeros(network.weights.shape)
                direction[group, HEADS.index(head), INPUTS.index(name)] = step
                directions.append(direction)
    return np.array(directions)
