"""Running the engine to gather history: what each task saw, where it went, and how it ended."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from offramp.arrays import Floats, Ints, Records
from offramp.compiled import inline, lean_kernel
from offramp.engine.building import option_routes
from offramp.engine.engine import Engine
from offramp.engine.loop import advance
from offramp.engine.state import NONE, Status, World
from offramp.mobility.traffic import Traffic
from offramp.models.features import OBSERVABLE, observed, observed_many
from offramp.models.observation import ROUTE_NAMES, Fate, Option, Task
from offramp.policies.base import BasePolicy, BatchedPolicy
from offramp.policies.batched_driver import drive_batched
from offramp.policies.dense import SCRATCH_SIZE, choose_dense
from offramp.policies.picking import sample
from offramp.scenario.schema import Scenario
from offramp.streams import Stream, generator

#: How alike the explorer's odds are. Lower values lean harder on single routes.
_EVENNESS = 2.0


class _Explorer(NamedTuple):
    #: (applications, options): how this episode's random choices lean.
    odds: Floats
    #: The share of tasks that go at random. A dense predictor's flat array sends the rest.
    exploration: float
    weights: Floats
    scratch: Floats
    #: (tasks, observable): what each task saw of the option it took, from `first_id` on.
    seen: Floats
    first_id: int


def run_episode(
    scenario: Scenario,
    seed: int,
    traffic: Traffic,
    start_s: float,
    policy: BasePolicy | None,
    exploration: float,
) -> pl.DataFrame:
    """The history of the tasks from `start_s` to the scenario's end, under a predictive `policy`.

    Until then, and throughout without a policy, routes are drawn with odds of the episode's own.
    That is quick, so even a slow model can gather history from late in a run.
    """
    ended: list[Records] = []
    engine = Engine(
        scenario, seed, lambda rows: ended.append(rows[rows.time_s >= start_s]), traffic=traffic
    )
    random = generator(seed, Stream.TUNING)
    evenness = np.full(len(option_routes(scenario)), _EVENNESS)
    explorer = _Explorer(
        random.dirichlet(evenness, len(scenario.applications)),
        1.0,
        np.zeros(0, np.float32),
        np.zeros(SCRATCH_SIZE, np.float32),
        np.zeros((0, len(OBSERVABLE)), np.float32),
        0,
    )
    started: list[bool] = []
    engine.call_at(start_s, lambda: started.append(True))
    while not started and engine.attend(_explore(engine.world, explorer)):
        pass

    explorer = explorer._replace(first_id=int(engine.world.clock[0].tasks_begun))
    if policy:
        policy.start(scenario, random)
        explorer = explorer._replace(exploration=float(exploration))
    if isinstance(policy, BatchedPolicy):
        recorder = _Recorder(policy, explorer)
        drive_batched(engine, recorder)
        explorer = recorder.explorer
    else:
        explorer = explorer._replace(weights=policy.weights) if policy else explorer
        while engine.attend(_explore(engine.world, explorer := _with_room(explorer, engine))):
            pass
    return _history(np.concatenate(ended), explorer)


def _with_room(explorer: _Explorer, engine: Engine) -> _Explorer:
    """Room in `seen` for all the requests that the engine has loaded."""
    clock = engine.world.clock[0]
    loaded = clock.tasks_begun + len(engine.world.requests) - clock.next_request
    return _grown(explorer, loaded - explorer.first_id)


def _grown(explorer: _Explorer, rows: int) -> _Explorer:
    if rows <= len(explorer.seen):
        return explorer
    return explorer._replace(seen=np.pad(explorer.seen, ((0, rows), (0, 0))))


@lean_kernel
def _explore(world: World, explorer: _Explorer) -> int:
    """Decide tasks until the engine needs Python, and return its status."""
    task, options = world.task[0], world.options
    answering, choice = False, NONE
    while True:
        status = advance(world, answering, choice)
        if status != Status.DECIDE:
            return status
        answering, choice = True, _choose(explorer, task, options)
        row = task.id - explorer.first_id
        if row < len(explorer.seen):
            values = observed(task, options[choice])
            for column in range(len(values)):
                explorer.seen[row, column] = values[column]


@inline
def _choose(explorer: _Explorer, task: Task, options: Sequence[Option]) -> int:
    if task.draw < explorer.exploration:
        return sample(options, explorer.odds[task.application], task.draw / explorer.exploration)
    return choose_dense(explorer.weights, explorer.scratch, task, options)


class _Recorder(BatchedPolicy):
    """`_explore` for a batched policy."""

    def __init__(self, policy: BatchedPolicy, explorer: _Explorer) -> None:
        self.policy, self.explorer = policy, explorer
        self.name, self.window_s = policy.name, policy.window_s

    def choose_many(self, tasks: Records, options: Records) -> Ints:
        choices = self.policy.choose_many(tasks, options)
        for row in np.flatnonzero(tasks["draw"] < self.explorer.exploration):
            odds, draw = self.explorer.odds[tasks["application"][row]], tasks["draw"][row]
            choices[row] = sample(options[row], odds, draw / self.explorer.exploration)
        rows = tasks["id"] - self.explorer.first_id
        self.explorer = _grown(self.explorer, rows[-1] + 1)
        taken = np.take_along_axis(np.asarray(options), choices[:, None], axis=1)
        self.explorer.seen[rows] = observed_many(tasks, taken, OBSERVABLE)[:, 0]
        return choices


def _history(outcomes: Records, explorer: _Explorer) -> pl.DataFrame:
    """One row for each task that had an option, in order of creation."""
    outcomes = outcomes[outcomes["route"] >= 0]
    outcomes = outcomes[np.argsort(outcomes["id"])]
    ended = {
        "time_s": outcomes["time_s"],
        "route": pl.Series(ROUTE_NAMES).gather(outcomes["route"]),
        "success": outcomes["fate"] == Fate.ON_TIME,
        "delay_s": pl.Series(outcomes["delay_s"], nan_to_null=True),
        "energy_j": outcomes["energy_j"],
    }
    seen = explorer.seen[outcomes["id"] - explorer.first_id]
    return pl.DataFrame(ended | dict(zip(OBSERVABLE, seen.T, strict=True)))
