"""Short runs of the simulator, from which a predictor's history is gathered."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from offramp.arrays import Records
from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.engine.replication import Replication
from offramp.engine.scoring import scorer_of
from offramp.messages.errors import InputError
from offramp.messages.progress import track
from offramp.mobility.traffic import build_traffic
from offramp.models.features import FEATURES_UNDER, OBSERVABLE, observed_many
from offramp.models.observation import Fate, route_names
from offramp.policies.base import BasePolicy
from offramp.policies.objectives import in_misses, learned_layout
from offramp.policies.predictors.exploration import explore
from offramp.scenario.schema import Scenario
from offramp.workload.requests import BLOCK_S

MAX_SEED = 2**31 - 2  # so that a run, named by its seed, fits a 64-bit column
MAX_ROUNDS = 50
MAX_EPISODES = 10_000
#: The share of tasks that still go at random when a trained policy gathers history.
EXPLORATION = 0.15
#: The end of an episode is left out: with nothing arriving behind them, its tasks have it easy.
_TAIL = 0.1
#: A trial leaves out its start too, while the queues that exploring left behind drain.
_TRIAL_LEAD_IN = 0.3


@dataclass(frozen=True)
class Schedule:
    """How much is simulated. Predictors that are compared get the same."""

    #: Rounds under the trained policy, after the first, which only explores.
    rounds: int = 3
    #: Short runs in each round, spread over the scenarios.
    episodes: int = 30
    #: An episode lasts as long as the busiest scenario takes to send this many.
    tasks_per_episode: int = 4000
    #: If set, even a small network decides in batches of this window while it learns.
    window_s: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.rounds <= MAX_ROUNDS:
            raise InputError(f"The number of rounds is {self.rounds}. Give 0 to {MAX_ROUNDS}.")
        if not 1 <= self.episodes <= MAX_EPISODES:
            raise InputError(f"There are {self.episodes} episodes. Give 1 to {MAX_EPISODES:,}.")


class Episodes:
    """Short stretches from all over the scenarios' runs, each on a training seed of its own."""

    def __init__(self, scenarios: Sequence[Scenario], schedule: Schedule, seed: int) -> None:
        if not 0 <= seed <= MAX_SEED:
            raise InputError(f"The seed is {seed}. Give one from 0 to {MAX_SEED}.")
        self._scenarios, self._seed = scenarios, seed
        self._count = max(schedule.episodes, len(scenarios))
        self._length_s = schedule.tasks_per_episode / max(map(_tasks_per_s, scenarios))
        #: How many tasks have been recorded so far, trials included.
        self.tasks = 0

    def gather(self, policy: BasePolicy | None, round_number: int = 0) -> pl.DataFrame:
        """History under a predictive policy that explores a little, or else at random."""
        return pl.concat(self.each(policy, round_number))

    def each(self, policy: BasePolicy | None, round_number: int = 0) -> Iterator[pl.DataFrame]:
        """As `gather`, an episode at a time."""
        first = (1 + round_number) * self._count
        seen = {name for one in self._scenarios for name in FEATURES_UNDER[one.observations]}
        for run in track(range(first, first + self._count), "Collecting history"):
            rows = self._run(run, self._length_s, policy, EXPLORATION)
            yield rows.drop("cost", *set(OBSERVABLE) - seen)

    def trial(self, policy: BasePolicy) -> list[float]:
        """Each scenario's mean cost in missed tasks, on the same tasks for any policy."""
        count = len(self._scenarios)
        length_s = self._length_s * max(self._count / count / 2, 1)
        costs = []
        for run in track(range(count), "Trying the policy"):
            rows = self._run(run, length_s, policy, 0)
            settled = rows[int(_TRIAL_LEAD_IN * len(rows)) :]
            mean = float(np.sum(settled["cost"].to_numpy())) / max(len(settled), 1)
            costs.append(in_misses(learned_layout(self._scenarios[run]).objective, mean))
        return costs

    def _run(
        self, run: int, length_s: float, policy: BasePolicy | None, exploration: float
    ) -> pl.DataFrame:
        scenario = self._scenarios[run % len(self._scenarios)]
        seed = FIRST_TRAINING_SEED * (1 + self._seed) + run
        latest_s = max(scenario.duration_s - length_s, scenario.warmup_s)
        start_s = np.random.default_rng(seed).uniform(scenario.warmup_s, latest_s)
        end_s = min(start_s + length_s, scenario.duration_s)
        cut = scenario.model_copy(update={"duration_s": end_s})
        replication = Replication(cut, seed, traffic=build_traffic(scenario, seed))
        rows = _table(*explore(replication, start_s, policy, exploration), scenario)
        self.tasks += len(rows)
        kept = rows.filter(pl.col("time_s") < end_s - _TAIL * (end_s - start_s))
        return kept.select(pl.lit(seed, pl.Int64).alias("run"), pl.all())


def _table(seen: Records, outcomes: Records, scenario: Scenario) -> pl.DataFrame:
    ended = {
        "time_s": outcomes["time_s"],
        "route": pl.Series(route_names(scenario.options)).gather(outcomes["route"]),
        "success": outcomes["fate"] == Fate.ON_TIME,
        "delay_s": pl.Series(outcomes["delay_s"], nan_to_null=True),
        "cost": scorer_of(scenario)(outcomes),
    }
    values = observed_many(seen["task"], seen["option"][:, None], OBSERVABLE)[:, 0]
    return pl.DataFrame(ended | dict(zip(OBSERVABLE, values.T, strict=True)))


def _tasks_per_s(scenario: Scenario) -> float:
    """A rough rate, from a few blocks of the workload."""
    workload = Replication(scenario, FIRST_TRAINING_SEED).workload
    times_s = np.linspace(scenario.warmup_s, scenario.duration_s, 6)[1:-1]
    counts = [len(workload.block(math.floor(time_s / BLOCK_S))) for time_s in times_s]
    return max(sum(counts), 1) / len(counts) / BLOCK_S
