"""One policy, one scenario, one seed: simulated and summarised."""

import math
import sys
import time
from contextlib import closing, nullcontext
from functools import lru_cache
from typing import Any, TypeAlias

from threadpoolctl import ThreadpoolController

from offramp.engine.engine import Engine, Sink
from offramp.engine.replication import Replication
from offramp.engine.scoring import metric_scorers, scorer_of
from offramp.engine.tables import count_broadcasts
from offramp.engine.tally import Tally
from offramp.messages.errors import InputError
from offramp.messages.progress import meter
from offramp.models.observation import (
    DELAY_PARTS,
    FATE_NAMES,
    Fate,
    Outcome,
    route_key,
    route_names,
)
from offramp.policies.base import BasePolicy
from offramp.policies.driver import play
from offramp.scenario.schema import Scenario
from offramp.study.metrics import Metrics
from offramp.study.optimum import optimum_gauge
from offramp.study.watch import Watch

#: A flat record of one run. docs/reference/results.md lists the keys. NaN is undefined.
Summary: TypeAlias = dict[str, Any]
WATCHED = "watched"
#: What results and task records hold beside the measures, so that no metric may be called so.
_TAKEN = {"policy", "point", "seed", "seeds", "sees_more", "warnings", "tasks_per_s"}
_TAKEN |= {WATCHED, "missed_bound_pct", "missed_planned_pct"}
_TAKEN |= {*Outcome._fields, *Scenario.model_fields}


def dry_run(scenario: Scenario, seed: int = 0) -> Replication:
    """Raise now, before any training, what a scenario's files or sizes would raise in a run."""
    replication = Replication(scenario, seed)
    count_broadcasts(scenario)
    replication.workload.block(0)
    scorer_of(scenario)
    if names := metric_scorers(scenario):
        taken = {*_TAKEN, *_blank_summary(replication)}
        for name in (name for name in names if name in taken or name.endswith("_ci")):
            raise InputError(f"Results use the name '{name}'. Give the metric another.")
    return replication


def measures_of(replication: Replication) -> list[str]:
    """The keys of the numbers that a run of it is summarised in."""
    own = (key for key, value in _blank_summary(replication).items() if not isinstance(value, list))
    return [*own, *replication.scenario.metrics]


def _blank_summary(replication: Replication) -> Summary:
    with closing(Engine(replication)) as engine:
        gauge = optimum_gauge(engine)
    return _summarise(Tally(replication), replication.scenario) | (gauge.summary() if gauge else {})


def measure(
    replication: Replication,
    policy: BasePolicy,
    *sinks: Sink,
    progress: bool = False,
    watch: int = 0,
) -> Summary:
    """`sinks` are also lent every outcome. A `watch` of that many tasks goes under WATCHED."""
    scenario, seed, started_s = replication.scenario, replication.seed, time.perf_counter()
    engine = Engine(replication, tally := Tally(replication), metrics := Metrics(scenario), *sinks)
    if gauge := optimum_gauge(engine):
        engine.sinks.append(gauge)
    if watcher := watch and Watch(engine, watch):
        engine.sinks.append(watcher)
    watching = meter("Simulating", scenario.duration_s, lambda: engine.world.clock[0].now_s)
    # A sum that is split among threads would depend on their number.
    one_thread = _thread_pools(len(sys.modules)).limit(limits=1)
    with one_thread, watching if progress else nullcontext(), closing(engine):
        play(engine, policy)
    if not tally.counts.any():
        raise InputError(
            f"{scenario.name}: no vehicle sent a task after the warm-up (seed {seed})."
            " Lengthen the run, or raise the load."
        )
    summary = {"policy": policy.name, "seed": seed, **_summarise(tally, scenario)}
    summary |= metrics.summary(tally.active_vehicles)
    spent_s = replication.build_s + time.perf_counter() - started_s
    summary["tasks_per_s"] = float(tally.time_bins.tasks.sum() / spent_s)
    summary |= {WATCHED: watcher.record()} if watcher else {}
    return summary if gauge is None else summary | gauge.summary()


@lru_cache(maxsize=1)
def _thread_pools(_modules: int) -> ThreadpoolController:
    """Finding them takes as long as a short run, and only an import can add one."""
    return ThreadpoolController()


def _summarise(tally: Tally, scenario: Scenario) -> Summary:
    tasks, sums = int(tally.counts.sum()), tally.sums[0]
    by_fate, by_route = tally.counts.sum(axis=(0, 1)), tally.counts.sum(axis=(0, 2))
    finished = int(by_fate[Fate.ON_TIME] + by_fate[Fate.LATE])
    by_application = tally.counts.sum(axis=1)

    def pct(count: Any, of: Any = tasks) -> float:
        return float(100 * count / of) if of else math.nan

    return {
        "tasks": tasks,
        "active_vehicles": tally.active_vehicles,
        "missed_pct": pct(tasks - by_fate[Fate.ON_TIME]),
        "late_pct": pct(by_fate[Fate.LATE]),
        "dropped_pct": pct(tasks - finished),
        **{f"dropped_{FATE_NAMES[fate]}_pct": pct(by_fate[fate]) for fate in list(Fate)[2:]},
        **{
            key: float(sums[key] / finished) if finished else math.nan
            for key in ("delay_s", *DELAY_PARTS)
        },
        "delay_p95_s": tally.delay_percentile_s(95),
        "delay_p99_s": tally.delay_percentile_s(99),
        "energy_j": float(sums.energy_j / (tasks or math.nan)),
        "cost": float(sums.cost / (tasks or math.nan)),
        "fairness": tally.fairness,
        **{
            route_key(name): pct(by_route[route])
            for route, name in enumerate(route_names(scenario.options))
        },
        "missed_pct_by_application": [pct(row[1:].sum(), row.sum()) for row in by_application],
        "tasks_by_application": by_application.sum(axis=1).tolist(),
        "missed_by_route": tally.counts[:, :-1, 1:].sum(axis=(0, 2)).tolist(),
        "tasks_by_unit": tally.by_unit.tasks[1:].tolist(),
        "missed_by_unit": tally.by_unit.missed[1:].tolist(),
        "delay_counts": tally.delay_counts.tolist(),
        "tasks_by_spell": tally.time_bins.tasks.tolist(),
        "missed_by_spell": tally.time_bins.missed.tolist(),
    }
