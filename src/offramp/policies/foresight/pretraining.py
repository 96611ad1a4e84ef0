"""Training foresight-general: `python -m offramp.policies.foresight.pretraining FILE [PAIRS]`.

Each trial moves one random world's weights, one way and the other. The better way is then passed
back to the matrix that gave those weights, so the noise does not grow with the matrix's size.
"""

import math
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from offramp.arrays import Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, generator
from offramp.files.outputs import claim
from offramp.messages.progress import track
from offramp.models.file import ModelFile, write_model
from offramp.models.foresight import STAGES, Network
from offramp.policies.foresight.general import NAME, TRAITS, Mapping, first_network, traits
from offramp.policies.foresight.search import (
    BATCH,
    COLUMNS,
    TERMS,
    Verdicts,
    costs_of,
    draw_move,
    learnable,
    moved,
    offered,
    schedule,
)
from offramp.policies.foresight.worlds import random_world
from offramp.policies.rollouts import Episode, cut_episodes
from offramp.policies.rules import LeastDelay
from offramp.scenario.fingerprints import versions
from offramp.scenario.loader import load_scenario

PAIRS, PAIRS_PER_WORLD, PROTOTYPES = 72_000, 150, 48
#: For `schedule`, at the start and at the end.
SPREAD, RATE = (0.45, 0.22), (0.016, 0.003)
#: An episode has at least this many tasks, or this many graphs.
TASKS, GRAPHS = 2000, 400
#: A world's load is set so that `least-delay` costs about this much, in this many tries.
LEAST_DELAY_COSTS, TRIES = (0.02, 0.7), 4
#: Rare traits learn faster than common ones, up to a limit that this sets.
_RIDGE = 0.1
#: How hard the matrix is pulled back to its start, so that what does not matter does not drift.
_PULL = 0.003
#: In steps. A fleet that reacts sharply to old news swings, so it starts calmer there.
_FIRST = {
    "aged": {("miss", "idle"): -1.0, ("miss", "wait"): -1.0},
    "stale": {("miss", "wait"): -2.5}
    | {(f"{stage}_price", f"{stage}_share"): -1.0 for stage in STAGES}
    | {(f"{stage}_price", f"{stage}_wait"): -1.0 for stage in STAGES},
    "aged_formula": {("miss", "wait"): -6.0, ("miss", "idle"): 1.5}
    | {(f"{stage}_price", f"{stage}_share"): -1.0 for stage in STAGES}
    | {(f"{stage}_price", f"{stage}_swamped"): 1.5 for stage in STAGES}
    | {(f"{stage}_price", "one"): -1.5 for stage in STAGES},
    "aged_capacity": {("delay", "one"): -1.0},
}


class World(NamedTuple):
    episodes: list[Episode]
    first: Network
    routes: list[str]
    traits: Floats
    columns: Floats
    small_cost: float  # below which a gain no longer counts in proportion


def pretrain(pairs: int = PAIRS) -> ModelFile:
    rng, count = generator(FIRST_TRAINING_SEED, Stream.TUNING), math.ceil(pairs / PAIRS_PER_WORLD)
    worlds = [loaded_world(number) for number in track(range(count), "Drawing worlds")]
    mapping, simulated = learn(first_mapping(worlds, rng), worlds, pairs, rng)
    tensors = {name: part.astype(np.float32) for name, part in mapping._asdict().items()}
    metadata = {
        "traits": list(TRAITS),
        "terms": [list(term) for term in TERMS],
        "worlds": count,
        "simulated_tasks": simulated,
        "provenance": {"versions": versions()},
    }
    return ModelFile(NAME, tensors, metadata)


def first_mapping(worlds: list[World], rng: np.random.Generator) -> Mapping:
    every = np.concatenate([world.traits for world in worlds])
    count = min(PROTOTYPES, len(worlds))
    prototypes = KMeans(count, random_state=rng.integers(2**31)).fit(every).cluster_centers_
    matrix = np.zeros((len(TRAITS) + count, COLUMNS))
    for trait, terms in _FIRST.items():
        matrix[TRAITS.index(trait), [TERMS.index(term) for term in terms]] = list(terms.values())
    return Mapping(prototypes, matrix)


def learn(
    first: Mapping, worlds: list[World], pairs: int, rng: np.random.Generator
) -> tuple[Mapping, int]:
    """With the mean of its matrix over the last quarter, and how many tasks were simulated."""
    features = [first.features(world.traits) for world in worlds]
    every = np.concatenate(features)
    whitening = np.linalg.inv(every.T @ every / len(every) + _RIDGE * np.eye(every.shape[1]))
    steps, verdicts = schedule(math.ceil(pairs / BATCH), SPREAD, RATE), Verdicts()
    matrix, total, simulated = first.matrix, np.zeros_like(first.matrix), 0
    averaged = math.ceil(len(steps) / 4)
    for batch, (size, pace) in enumerate(track(steps, f"Training {NAME}")):
        numbers, moves, trials = rng.integers(len(worlds), size=BATCH), [], []
        for number in numbers:
            episodes, network, routes, _, columns, _ = worlds[number]
            episode, point = episodes[rng.integers(2)], features[number] @ matrix * columns
            moves.append(move := size * draw_move(len(routes), columns, rng))
            trials += [(moved(network, routes, point + way), episode) for way in (move, -move)]
            simulated += 2 * len(episode.requests)
        small_costs = np.repeat([worlds[number].small_cost for number in numbers], 2)
        gains = verdicts(np.log(costs_of(trials) + small_costs))
        for number, move, gain in zip(numbers, moves, gains, strict=True):
            pushed = gain / len(move) * whitening @ (features[number].T @ move)
            matrix = matrix + pace * (pushed + _PULL * (first.matrix - matrix))
        total += matrix * (batch >= len(steps) - averaged)
    return first._replace(matrix=total / averaged), simulated


def loaded_episodes(seed: int) -> tuple[list[Episode], float]:
    """Two of a random world, and what the first costs under `least-delay`."""
    rng = generator(seed, Stream.TUNING)
    scenario = load_scenario(random_world(rng))
    wanted = np.exp(rng.uniform(*np.log(LEAST_DELAY_COSTS)))
    load = 1.0
    for turn in range(TRIES):
        scenario = scenario.model_copy(update={"load": load})
        episodes = cut_episodes(scenario, seed, 2, tasks=GRAPHS if scenario.graphs else TASKS)
        (rule := LeastDelay()).start(scenario, rng)
        cost = episodes[0].cost(rule)
        # Where delay and energy count, most of the cost remains at any load.
        if 0.6 < cost / wanted < 1.7 or scenario.objective:
            break
        load *= (1.6 if cost < wanted else 1 / 1.6) ** (0.7**turn)
    return episodes, cost


def loaded_world(number: int) -> World:
    episodes, cost = loaded_episodes(FIRST_TRAINING_SEED + number)
    scenario, layout = episodes[0].scenario, episodes[0].layout
    first = first_network(scenario, layout)
    described, small_cost = traits(scenario, layout, first.scales), 0.004 + 0.2 * cost
    return World(episodes, first, offered([scenario]), described, learnable([scenario]), small_cost)


def main(file: str, pairs: str | int = PAIRS) -> None:
    with claim(Path(file), force=True):
        write_model(pretrain(int(pairs)), Path(file), force=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
