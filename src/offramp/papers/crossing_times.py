"""The second paper's running times, measured on this machine in the thick of the jam."""

import copy
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from offramp.arrays import Ints, Records
from offramp.assignment.delay import DelayModel
from offramp.assignment.demand import DemandModel
from offramp.engine.replication import Replication
from offramp.engine.snapshot import Snapshot
from offramp.forecast.crowd import Payne
from offramp.forecast.following import CarFollowing
from offramp.papers.crossing_runs import Bench
from offramp.papers.sizes import Size
from offramp.policies.base import BatchedPolicy
from offramp.policies.driver import simulate
from offramp.policies.planners import Optimal
from offramp.report.page import Page, Part

VEHICLES, JAM_S = 60, 14.0
#: What Wu et al. report, from MATLAB on a laptop with an i5-9300H.
PAPERS_MS = {"q-learning": 1769.2, "dqn": 5.3, "fine-tuned": 4.8, "optimal": None}
PAPERS_FORECAST_MS = 180.0


class _Witness(Optimal):
    """Keeps the last cycle and the last snapshot that it was shown."""

    tick_period_s = JAM_S

    def tick(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def choose_many(self, tasks: Records, options: Records) -> Ints:
        self.cycle = copy.deepcopy((tasks, options))
        return super().choose_many(tasks, options)


def decision_times(*, size: Size) -> Page:
    bench, witness, rng = Bench((VEHICLES,), JAM_S + 0.01), _Witness(), np.random.default_rng(0)
    scenario = bench.scenario(VEHICLES)
    simulate(Replication(scenario, 0), witness)
    snapshot, (tasks, options) = witness.snapshot, witness.cycle

    jobs: dict[str, tuple[Callable[[], object], float | None]] = {}
    policies = {name: bench.policy(name) for name in PAPERS_MS}
    for name, policy in policies.items():
        assert isinstance(policy, BatchedPolicy)
        policy.start(scenario, rng)
        decide = partial(policy.choose_many, tasks, options)
        jobs[f"deciding a cycle, {name}"] = decide, PAPERS_MS[name]
    demand = DemandModel(scenario, DelayModel(scenario), rng)
    scene = demand.scene(snapshot.vehicles, snapshot.pedestrians)
    jobs["a 1 s forecast, default"] = partial(CarFollowing().predict, scene, 1.0), None
    with_payne = partial(CarFollowing(crowd=Payne()).predict, scene, 1.0)
    jobs["a 1 s forecast, with Payne"] = with_payne, PAPERS_FORECAST_MS
    tune = partial(policies["fine-tuned"].tick, snapshot)
    jobs["one fine-tuning, forecast included"] = tune, None

    repeats = size.pick(tiny=2, quick=20, full=200)
    with threadpool_limits(1):  # as in a run
        times_ms = {name: _median_ms(job, repeats) for name, (job, _) in jobs.items()}
    rows = [
        {"Job": name, "Ours (ms)": times_ms[name], "The paper's (ms)": ms}
        for name, (_, ms) in jobs.items()
    ]
    finding = (
        f"fine-tuned decides a cycle of {len(tasks)} tasks in"
        f" {times_ms['deciding a cycle, fine-tuned']:.3f} ms, and the exact optimum takes"
        f" {times_ms['deciding a cycle, optimal']:.3f} ms."
    )
    text = (
        f"Medians of {repeats} calls, with {VEHICLES} vehicles at {JAM_S:g} s. The paper's times"
        " are from MATLAB on its own laptop and scenario."
    )
    return Page(
        "Decision times", finding, [Part("Times", text, tables={"times": pl.DataFrame(rows)})]
    )


def _median_ms(job: Callable[[], object], repeats: int) -> float:
    job()  # compiles
    return 1000 * float(np.median(timeit.repeat(job, number=1, repeat=repeats)))
