"""Training ppo on the vector environment's runs.

A task slows those that come after it. So a decision is judged by its own task's reward and by
those of the fleet's next tasks, discounted by the time between them.
"""

import math
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.arrays.streams import FIRST_TRAINING_SEED, Stream, check_evaluation_seed, generator
from offramp.engine.replication import Replication
from offramp.learning.ppo import Learner, Samples
from offramp.learning.settings import Ppo
from offramp.messages.progress import track
from offramp.models.actions import QUANTITIES
from offramp.models.file import ModelFile
from offramp.models.networks import Array
from offramp.policies.agent_inputs import view_for
from offramp.policies.base import UnfitError
from offramp.policies.objectives import learned_layout, require_one_objective
from offramp.policies.ppo.experience import Experience, Steps, estimate_advantages
from offramp.policies.ppo.network import KIND, WIDTH, flatten
from offramp.policies.training_range import settings_beyond_layout
from offramp.scenario.fingerprints import versions
from offramp.scenario.schema import Scenario
from offramp.workload.kinds import longest_deadline_s
from offramp.workload.requests import BLOCK_S

#: A rollout has this many steps over all its copies, and at most this many copies.
ROLLOUT, MOST_COPIES = 2**16, 64
#: The most steps that may be waiting for their rewards, over all copies.
MOST_WAITING = 2**20
#: Each seed of training has this many of the scenario's seeds to itself.
_SEEDS_EACH = 2**24
#: The weight of each rollout in the running means of rewards and of their spread.
_RECENCY = 0.2


def train_ppo(scenarios: Sequence[Scenario], settings: Ppo, seed: int = 0) -> ModelFile:
    check_evaluation_seed(seed)
    require_one_objective(scenarios)
    first, view, ranges = scenarios[0], view_for(scenarios[0]), scenarios[0].offered_ranges
    for other in scenarios:
        alike = other.option_routes == first.option_routes and other.actions == first.actions
        if not alike or view_for(other).extras != view.extras:
            raise UnfitError("One ppo network trains on one set of options, actions and radios.")
    rng = generator(FIRST_TRAINING_SEED + seed, Stream.TUNING)
    copies, waiting = _sizes(scenarios)
    length, routes = ROLLOUT // copies, np.array([*map(first.options.index, first.option_routes)])
    first_seed = FIRST_TRAINING_SEED + seed * _SEEDS_EACH
    nominal = dict(zip(QUANTITIES, first.nominal_action, strict=True))
    places = np.array([np.interp(nominal[k], ends, (0.25, 0.75)) for k, ends in ranges.items()])

    def learner_for(observations: Floats) -> Learner:
        tasks, options = np.hsplit(observations, [len(view.of_task)])
        fields = tasks, options.reshape(-1, len(view.of_option))
        return Learner(settings, fields, routes, places, (len(scenarios), WIDTH), rng)

    def play(learner: Learner) -> None:
        actor = learner.actor()
        experience.fill(flatten(actor, routes), np.exp(actor["log_spreads"]), rng)

    curve = []
    with closing(
        Experience(scenarios, copies, length + waiting, first_seed, settings.short_share)
    ) as experience:
        # An untrained actor chooses evenly whatever it sees, and so finds the inputs' ranges.
        play(learner_for(np.zeros((1, len(view.names)), "f")))
        learner = learner_for(experience.steps.observations.reshape(-1, len(view.names)))
        affordable = settings.runs * (1 + waiting / length) / max(experience.runs_ended, 1)
        rollouts = math.ceil(min(settings.steps / ROLLOUT, affordable))
        judge = _Judge(scenarios, experience.worlds, settings)
        for rollout in track(range(rollouts), "Training ppo"):
            play(learner)
            samples = judge.samples(experience, learner, length)
            for _ in range(settings.epochs):
                learner.improve(_batches(samples, settings, rng), 1 - rollout / rollouts)
            curve.append(judge.costs)
            experience.forget(length)

    metadata = {
        "routes": first.options,
        "fields": {"task": list(view.of_task), "option": list(view.of_option)},
        "actions": ranges,
        "layout": learned_layout(first).to_json(),
        "settings": settings_beyond_layout(scenarios),
        "training": settings.model_dump() | {"seed": seed},
        "cost_curve": curve,
        "simulated_tasks": (rollouts * length + waiting) * copies,
        "provenance": {"scenario": first.name, "versions": versions()},
    }
    return ModelFile(KIND, learner.actor(), metadata)


class _Judge:
    """Works out advantages. Each scenario has its own scale, so that light loads count too."""

    def __init__(self, scenarios: Sequence[Scenario], worlds: Ints, settings: Ppo) -> None:
        deadlines_s = np.array([one.mean_deadline_s for one in scenarios], "f")[worlds]
        self._horizons_s = settings.horizon * deadlines_s
        self._traces_s = settings.trace * deadlines_s
        self._worlds, self._seen = worlds, 0
        self._means, self._spreads = np.zeros((2, len(worlds)), "f")
        #: By scenario, the mean cost of a step in the last rollout.
        self.costs: list[float] = []

    def samples(self, experience: Experience, learner: Learner, length: int) -> Samples:
        """Of the first `length` steps."""
        tables: Sequence[Array] = experience.steps
        steps = Steps(*(table[: length + 1] for table in tables))
        # A task that is still under way is past its deadline, and counts as the worst that ended.
        worst = np.nan_to_num(np.fmin.reduce(experience.steps.rewards))
        rewards = np.where(np.isnan(steps.rewards), worst, steps.rewards)
        means, worlds = self._pooled(rewards), np.tile(self._worlds, (length + 1, 1))
        self.costs = [float(f"{-mean:.4g}") for mean in means[: self._worlds.max() + 1]]

        self._seen += 1
        recency = max(_RECENCY, 1 / self._seen)
        self._means += recency * (means - self._means)
        discounts = np.exp(-steps.gaps_s / self._horizons_s)
        # Rewards are centred, and scaled so that their discounted sum varies by about 1.
        tasks = 1 / (1 - self._pooled(discounts) ** 2).clip(1e-6)
        spreads = np.sqrt(self._pooled((rewards - means) ** 2) * tasks)
        self._spreads += recency * (spreads - self._spreads)
        rewards = (rewards - self._means) / (self._spreads + 1e-12)

        values = learner.values(_joined(steps.observations), worlds.ravel()).reshape(worlds.shape)
        decays, advantages = np.exp(-steps.gaps_s / self._traces_s), np.empty_like(rewards)
        estimate_advantages(rewards, values, discounts, decays, advantages)
        centred = advantages - self._pooled(advantages)
        standard = centred / (np.sqrt(self._pooled(centred**2)) + 1e-12)
        columns = *steps[:2], worlds, *steps[2:5], standard, advantages + values
        return Samples._make(_joined(column[:length]) for column in columns)

    def _pooled(self, table: Floats) -> Floats:
        """For each copy, the mean over all the steps of its scenario."""
        worlds = self._worlds
        return (np.bincount(worlds, table.mean(axis=0)) / np.bincount(worlds))[worlds].astype("f")


def _sizes(scenarios: Sequence[Scenario]) -> tuple[int, int]:
    """How many copies to run, and the steps that one takes during its longest deadline."""
    waiting = 1 + math.ceil(max(map(_steps_in_a_deadline, scenarios)))
    fewest = 2 ** (len(scenarios) - 1).bit_length()
    if waiting * fewest > MOST_WAITING or fewest > ROLLOUT // 64:
        raise UnfitError(
            f"ppo cannot wait for {waiting:,} tasks in each of {len(scenarios)} scenarios. Train"
            " it on a smaller fleet, or on fewer points."
        )
    affordable = 2 ** max((2 * ROLLOUT // waiting).bit_length() - 1, 0)
    return max(min(affordable, MOST_COPIES), fewest), waiting


def _steps_in_a_deadline(scenario: Scenario) -> float:
    """With a margin for bursts. The load is sampled at three times."""
    workload = Replication(scenario, FIRST_TRAINING_SEED).workload
    blocks = scenario.duration_s / BLOCK_S
    span_s, most = 1.25 * longest_deadline_s(scenario), 0
    for number in {int(blocks * share) for share in (0.1, 0.5, 0.9)}:
        times_s = workload.block(number)["time_s"]
        later = np.searchsorted(times_s, times_s + span_s, "right") - np.arange(len(times_s))
        most = max(most, later.max(initial=0))
    most *= max((int((~one.subtasks.pinned).sum()) for one in scenario.graphs.values()), default=1)
    return most * max(span_s / BLOCK_S, 1) if scenario.duration_s > BLOCK_S else most


def _joined(table: Array) -> Array:
    return table.reshape(len(table) * table.shape[1], *table.shape[2:])


def _batches(samples: Samples, settings: Ppo, rng: np.random.Generator) -> Samples:
    batches = ROLLOUT // settings.batch_rows
    rows = rng.permutation(ROLLOUT)[: batches * settings.batch_rows].reshape(batches, -1)
    return Samples._make(column.take(rows, axis=0) for column in samples)
