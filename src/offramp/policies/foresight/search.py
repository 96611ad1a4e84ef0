"""Improving a network against the cost that it causes in episodes, by evolution strategies.

A move is a row for each route on offer: a number for each of `TERMS`, and then for the logarithms
of the sharpness and of the battery's price. It is counted in each term's own step.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

from offramp.arrays import Floats
from offramp.messages.progress import track
from offramp.models.foresight import HEADS, INPUTS, SILENT, STAGES, Network
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.objectives import SMALL_COST, root
from offramp.policies.rollouts import Episode
from offramp.scenario.schema import Scenario


class Term(NamedTuple):
    """A weight that is learned."""

    start: float
    step: float
    #: A step is then in its logarithm, which keeps its sign and is finer near 0.
    scales: bool = False


#: The start says that a task is missed if its estimated delay passes its deadline, and that a
#: resource's price climbs as its recent use nears its capacity, until it is swamped.
_PRIOR = {
    "miss": {
        "one": Term(0.8, 1),
        "idle": Term(20, 0.4, scales=True),  # and that of "wait" with it
        "wait": Term(17, 0.3, scales=True),
        "compute": Term(0, 1.5),
        "upload_delay": Term(0, 1.5),
        "contention": Term(1, 2),
        **{f"{stage}_share": Term(0, 0.8) for stage in STAGES},
        "utilisation": Term(0, 1),
        "urgency": Term(0, 0.5),
        "leaving": Term(3, 2),
        "later_work": Term(-4, 3),
        "own_delay": Term(0, 2),
        "own_missed": Term(3, 2),
        "own_in_flight": Term(0, 1.5),
    },
    **{
        f"{stage}_price": {
            "one": Term(-1.5, 0.6),
            f"{stage}_share": Term(2.5, 0.4, scales=True),
            f"{stage}_excess": Term(-2, 1.5),
            f"{stage}_wait": Term(1.2, 0.6, scales=True),
            f"{stage}_swamped": Term(-4, 2),
            "route_demand": Term(0, 0.6),
            "demand": Term(0.3, 0.6),
            "own_delay": Term(0, 1),
        }
        | ({"utilisation": Term(0, 1), "upload_swamped": Term(-2, 2)} if stage == "work" else {})
        for stage in STAGES
    },
    "delay": {
        "one": Term(0, 0.04),
        "idle": Term(0.03, 0.03),
        "wait": Term(0.02, 0.03),
        **{f"{stage}_size": Term(0, 0.025) for stage in STAGES},
        "urgency": Term(0, 0.025),
        "route_demand": Term(0, 0.05),
        "later_work": Term(0, 0.1),
        "own_sends": Term(0, 0.1),
    },
}
TERMS = [(head, name) for head, terms in _PRIOR.items() for name in terms]
STARTS, _STEPS, _SCALES = np.array([_PRIOR[head][name] for head, name in TERMS]).T
PLACES = np.array([(HEADS.index(head), INPUTS.index(name)) for head, name in TERMS]).T
_IDLE, _WAIT = (TERMS.index(("miss", name)) for name in ("idle", "wait"))
FIRST_SHARPNESS, FIRST_BATTERY_PRICE, _LOG_STEPS = 30.0, 5.0, np.array([0.7, 1.5])
COLUMNS = len(TERMS) + len(_LOG_STEPS)

#: Pairs of trials between two updates.
BATCH = 8
#: For `schedule`, at the start and at the end.
SPREAD, RATE = (0.35, 0.15), (0.12, 0.03)
#: Starting an episode takes as long as this many tasks.
_SETTING_UP = 1000
#: A pair's difference counts up to this many times the usual one, which is kept with this weight.
_OUTLIER, _KEPT = 2.5, 0.95


def offered(scenarios: Sequence[Scenario]) -> list[str]:
    """The routes that a move has rows for."""
    return sorted({route for one in scenarios for route in one.options} - {"decline"})


def moved(network: Network, routes: Sequence[str], move: Floats) -> Network:
    weights = network.weights.copy()
    rows = np.array([network.routes.index(route) for route in routes], int)
    steps, places = move[:, : len(TERMS)] * _STEPS, (rows[:, None], *PLACES)
    steps[:, _WAIT] += steps[:, _IDLE]
    weights[places] = weights[places] * np.exp(steps * _SCALES) + steps * (1 - _SCALES)
    logs = move[:, len(TERMS) :].sum(axis=0) / max(len(routes), 1) * _LOG_STEPS
    sharper, dearer = np.exp(logs.clip(-10, 10)).tolist()
    numbers = {"sharpness": network.sharpness * sharper}
    numbers["battery_price"] = network.battery_price * dearer
    return replace(network, weights=weights, **numbers)


def learnable(scenarios: Sequence[Scenario]) -> Floats:
    """For each column of a move, 0 if its input never varies in these scenarios, and else 1."""
    still = set(INPUTS).intersection(*(SILENT.get(one.observations, ()) for one in scenarios))
    if not any(scenario.graphs for scenario in scenarios):
        still.add("later_work")
    if not any(kind.download_kb for one in scenarios for kind in one.applications.values()):
        still.add("download_size")
    battery = any(scenario.onboard.battery for scenario in scenarios)
    return np.array([*(name not in still for _, name in TERMS), True, battery], float)


def draw_move(routes: int, columns: Floats, rng: np.random.Generator) -> Floats:
    """Half of its variance is common to all routes."""
    noise = rng.standard_normal((routes + 1, COLUMNS))
    return (noise[0] + noise[1:]) * columns / math.sqrt(2)


def costs_of(trials: Iterable[tuple[Network, Episode]]) -> Floats:
    """The loop frees the GIL, so threads run it at once."""
    with ThreadPoolExecutor(cpu_count()) as threads:
        return np.array(list(threads.map(_cost, trials)))


def score(networks: Sequence[Network], episodes: Sequence[Episode]) -> Floats:
    """(networks, episodes): lower is better."""
    costs = costs_of(product(networks, episodes)).reshape(len(networks), len(episodes))
    return root(costs + SMALL_COST)


def _cost(trial: tuple[Network, Episode]) -> float:
    network, episode = trial
    return episode.cost(Frozen(network).start_in(episode.scenario, episode.layout))


class Verdicts:
    """How much better each move was than its opposite, against what is usual."""

    def __init__(self) -> None:
        self._squares = self._count = 0.0

    def __call__(self, scores: Floats) -> Floats:
        """`scores` has each move's, followed by its opposite's."""
        gains = scores[1::2] - scores[::2]
        self._squares = _KEPT * self._squares + float(np.mean(gains**2))
        self._count = _KEPT * self._count + 1
        usual = math.sqrt(self._squares / self._count) or 1.0
        return np.clip(gains / usual, -_OUTLIER, _OUTLIER)


def schedule(
    batches: int, spread: tuple[float, float], rate: tuple[float, float]
) -> list[list[float]]:
    """For each batch, the size of its moves, and the share of a move that a usual gain keeps."""
    return np.geomspace((spread[0], rate[0]), (spread[1], rate[1]), batches).tolist()


def effort(episode: Episode) -> float:
    """Its tasks, counted in plain ones that take as long to simulate."""
    scenario = episode.scenario
    parts = max((len(graph.names) for graph in scenario.graphs.values()), default=0)
    return len(episode.requests) * max(1.0 if scenario.basic else 2.0, parts) + _SETTING_UP


def batches_for(budget_tasks: float, effort_each: float) -> int:
    return int(budget_tasks / (2 * BATCH * effort_each))


def improve(
    network: Network,
    next_episode: Callable[[], Episode],
    batches: int,
    scenarios: Sequence[Scenario],
    rng: np.random.Generator,
    doing: str | None = None,
) -> tuple[Network, int]:
    """The network that the search ends on, and how many tasks it simulated.

    With `doing`, it shows a progress bar of that name.
    """
    routes, columns, verdicts = offered(scenarios), learnable(scenarios), Verdicts()
    points, simulated = [np.zeros((len(routes), COLUMNS))], 0
    steps = schedule(batches, SPREAD, RATE)
    for size, pace in track(steps, doing) if doing and steps else steps:
        moves = np.array([size * draw_move(len(routes), columns, rng) for _ in range(BATCH)])
        episodes = [next_episode() for _ in moves]
        trials = [
            (moved(network, routes, points[-1] + sign * move), episode)
            for move, episode in zip(moves, episodes, strict=True)
            for sign in (1, -1)
        ]
        gains = verdicts(root(costs_of(trials) + SMALL_COST))
        points.append(points[-1] + pace * np.tensordot(gains, moves, 1))
        simulated += 2 * sum(len(episode.requests) for episode in episodes)
    # Noise makes the search wander round the best point, so its last stretch is averaged.
    return moved(network, routes, np.mean(points[-max(len(points) // 6, 1) :], axis=0)), simulated
