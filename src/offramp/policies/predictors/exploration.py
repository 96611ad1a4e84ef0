"""Gathering a predictor's history: some tasks go at random, with odds of the run's own."""

from collections.abc import Sequence

import numpy as np

from offramp.arrays import Floats, Ints, Records
from offramp.arrays.kernels import inline
from offramp.arrays.streams import Stream, generator
from offramp.engine.replication import Replication
from offramp.models.observation import Option, Task
from offramp.policies.base import BasePolicy, BatchedPolicy, CompiledPolicy
from offramp.policies.choices import sample
from offramp.policies.predictors.dense import SCRATCH_SIZE, choose_dense
from offramp.policies.rollouts import record
from offramp.scenario.schema import Scenario

#: How alike an explorer's odds are. Lower values lean harder on single routes.
_EVENNESS = 2.0


def explore(
    replication: Replication, start_s: float, predictive: BasePolicy | None, share: float
) -> tuple[Records, Records]:
    """As `record`. Until `start_s` all tasks go at random, and then this `share` of them.

    The run-up is quick, so even a slow model can gather history from late in a run.
    """
    layout, rng = replication.layout, generator(replication.seed, Stream.TUNING)
    odds = rng.dirichlet(np.full(len(layout.routes), _EVENNESS), len(layout.applications))
    explorer = _BatchedExplorer if isinstance(predictive, BatchedPolicy) else _Explorer
    run_up = _Explorer(odds)
    run_up._reads = ()
    return record(replication, run_up, start_s, explorer(odds, predictive, share))


class _Exploring(BasePolicy):
    """`fleet` holds the share of tasks that go at random, then each application's odds."""

    def __init__(self, odds: Floats, others: BasePolicy | None = None, share: float = 1.0) -> None:
        self.others, self.fleet = others, np.append(share if others else 1.0, odds)
        self.name = others.name if others else "exploring"

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        if self.others:
            self.others.start(scenario, rng)
            self.weights = self.others.weights
            self.window_s = getattr(self.others, "window_s", 0.0)


class _Explorer(_Exploring, CompiledPolicy):
    scratch_size = SCRATCH_SIZE

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        if task.draw < self.fleet[0]:
            return _at_random(self.fleet, task, options)
        return choose_dense(self.weights, self.scratch, task, options)


class _BatchedExplorer(_Exploring, BatchedPolicy):
    others: BatchedPolicy

    def choose_many(self, tasks: Records, options: Records) -> Ints:
        choices = np.asarray(self.others.choose_many(tasks, options))
        for row in np.flatnonzero(tasks["draw"] < self.fleet[0]):
            choices[row] = _at_random(self.fleet, tasks[row], options[row])
        return choices


@inline
def _at_random(fleet: Floats, task: Task, options: Sequence[Option]) -> int:
    return sample(options, fleet[1 + task.application * len(options) :], task.draw / fleet[0])
