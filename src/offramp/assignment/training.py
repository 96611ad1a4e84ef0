"""Teaching a network to assign tasks: from scratch, by imitation, or a little at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.assignment.delay import Cycle, DelayModel, delay_parts
from offramp.assignment.demand import DemandModel
from offramp.assignment.optimum import optimal_units
from offramp.assignment.qlearning import Sampling, best_units, explore
from offramp.learning.initial import layered_weights
from offramp.learning.tuning import BATCH_ROWS, tune
from offramp.messages.errors import InputError
from offramp.messages.progress import track
from offramp.mobility.motion import positions_at
from offramp.mobility.traffic import build_traffic
from offramp.models.cycles import Nominal, cycle_states
from offramp.models.networks import Weights, dense
from offramp.scenario.crossing import CrossingRoad
from offramp.scenario.schema import Scenario

HIDDEN = (64, 64)
_RUNS, _CYCLES_PER_RUN = 12, 50
_MOST_TASKS = 500_000
_ROUNDS, _CYCLES_PER_ROUND, _STEPS_PER_ROUND = 40, 20, 300
_IMITATION_ROUNDS, _IMITATION_STEPS = 10, 2000


class TrainingSample(NamedTuple):
    cycle: Cycle
    states: Floats  # what the network sees of each task


def sample_of(cycle: Cycle, nominal: Nominal) -> TrainingSample:
    states = cycle_states(nominal, cycle.distance_m, cycle.upload_kb, cycle.work_gi)
    return TrainingSample(cycle, states)


def gather_samples(
    scenarios: Sequence[Scenario], rng: np.random.Generator, *, crowds: bool
) -> list[TrainingSample]:
    """Cycles at random times of training runs, spread over the scenarios."""
    samples, runs = [], max(_RUNS, len(scenarios))
    for run in range(runs):
        scenario = scenarios[run % len(scenarios)]
        if not crowds and isinstance(scenario.mobility, CrossingRoad):
            road = scenario.mobility.model_copy(update={"pedestrians": 0})
            scenario = scenario.model_copy(update={"mobility": road})
        traffic, model = build_traffic(scenario, FIRST_TRAINING_SEED + run), DelayModel(scenario)
        demand, tasks = DemandModel(scenario, model, rng), 0
        for time_s in rng.uniform(0, scenario.duration_s, _CYCLES_PER_RUN):
            walkers = positions_at(traffic.pedestrians, time_s)
            scene = demand.scene(positions_at(traffic.vehicles, time_s), walkers)
            cycle = demand.cycle(scene if crowds else replace(scene, pedestrians=walkers[:0]))
            if len(cycle.work_gi):
                samples.append(sample_of(cycle, model.nominal))
            if (tasks := tasks + len(cycle.work_gi)) > _MOST_TASKS / runs:
                break
    if not samples:
        raise InputError(f"{scenarios[0].name}: no task is in reach of a unit. Raise the load.")
    return samples


def fine_tune(
    weights: Weights,
    samples: Sequence[TrainingSample],
    sampling: Sampling,
    steps: int,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Fill each cycle's Q table from the network, improve it by trials, and fit to it."""
    tables, tried, tasks = [], [], 0
    for cycle, states in samples:
        q, _, own = explore(cycle, dense(weights, states), sampling, rng)
        tables.append(q)
        tried.append(tasks + own)
        tasks += len(q)
    batches = rng.choice(np.concatenate(tried), (steps, BATCH_ROWS))
    inputs = np.concatenate([sample.states for sample in samples])
    return tune(weights, inputs, np.concatenate(tables), batches)


def best_stride(
    old: Weights, new: Weights, sample: TrainingSample, strides: Sequence[float]
) -> Weights:
    """Go each of these multiples of the way from `old` to `new`, and keep the least delay.

    Fitting Q is blind to how many tasks change units, so it may move a herd, or none at all.
    """

    def delay_s(weights: Weights) -> float:
        units = best_units(dense(weights, sample.states), sample.cycle.distance_m)
        return delay_parts(sample.cycle, units).sum()

    blends = ({key: old[key] + stride * (new[key] - old[key]) for key in old} for stride in strides)
    return min(blends, key=delay_s)


def learn_by_q(samples: Sequence[TrainingSample], rng: np.random.Generator) -> dict[str, Floats]:
    weights = _untrained(samples, rng)
    for _ in track(range(_ROUNDS), "Deep Q-learning"):
        some = [samples[number] for number in rng.integers(len(samples), size=_CYCLES_PER_ROUND)]
        weights = fine_tune(weights, some, Sampling(), _STEPS_PER_ROUND, rng)
    return weights


def learn_by_imitation(
    samples: Sequence[TrainingSample], rng: np.random.Generator
) -> dict[str, Floats]:
    """A classifier of the unit that the optimum gives a task."""
    states = np.concatenate([sample.states for sample in samples])
    units = np.concatenate([optimal_units(sample.cycle) for sample in samples])
    chosen = np.eye(len(samples[0].cycle.server_s))[units]
    weights = _untrained(samples, rng)
    for _ in track(range(_IMITATION_ROUNDS), "Imitating the optimum"):
        batches = rng.integers(len(states), size=(_IMITATION_STEPS, BATCH_ROWS))
        weights = tune(weights, states, chosen, batches, classify=True)
    return weights


def _untrained(samples: Sequence[TrainingSample], rng: np.random.Generator) -> dict[str, Floats]:
    cycle, states = samples[0]
    weights = layered_weights([states.shape[1], *HIDDEN], len(cycle.server_s), rng)
    # Training cannot correct the weights of an input that never varies, such as the size without
    # a crowd. Left random, they would scramble the choices as soon as it did.
    varies = np.ptp(np.concatenate([sample.states for sample in samples]), axis=0) > 0
    return weights | {"layer0.weight": weights["layer0.weight"] * varies[:, None]}
