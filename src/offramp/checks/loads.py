"""What a scenario's tasks ask of its servers and links, on average."""

from dataclasses import dataclass

import numpy as np

from offramp.checks.parts import helper_warnings, least_makespan_s
from offramp.engine.wiring import topology_of
from offramp.models.topology import KB_PER_MBIT, NONE, Amount, Select, Step, Topology, When
from offramp.scenario.replayed import ReplayedTasks
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import Application
from offramp.workload.requests import BLOCK_S, Workload

_BLOCKS = 30  # of a longer run, this many are drawn, evenly spread


@dataclass(frozen=True)
class Demand:
    tasks_per_s: float
    work_gips: float
    upload_mbps: float
    download_mbps: float

    @property
    def mean_kb(self) -> tuple[float, float]:
        """A task's input and its output."""
        kb_per_mbps = KB_PER_MBIT / (self.tasks_per_s or 1)
        return self.upload_mbps * kb_per_mbps, self.download_mbps * kb_per_mbps


def measure_demand(scenario: Scenario, workload: Workload) -> Demand:
    """The rates after the warm-up."""
    first, last = scenario.warmup_s // BLOCK_S, np.ceil(scenario.duration_s / BLOCK_S) - 1
    totals, span_s = np.zeros(4), 0.0
    for number in np.unique(np.linspace(first, last, _BLOCKS).round().astype(int)).tolist():
        from_s = max(number * BLOCK_S, scenario.warmup_s)
        until_s = min((number + 1) * BLOCK_S, scenario.duration_s)
        tasks = workload.block(number)
        tasks = tasks[(tasks.time_s >= from_s) & (tasks.time_s < until_s)]
        mbit = (kb.sum() / KB_PER_MBIT for kb in (tasks.upload_kb, tasks.download_kb))
        totals += len(tasks), tasks.work_gi.sum(), *mbit
        span_s += until_s - from_s
    return Demand(*(totals / span_s).tolist())


def pools_gips(topology: Topology) -> dict[str, float]:
    """The capacity of each pool of servers that an option leads to. All the units' count as one."""
    kinds = topology.resources
    used = (s.resource for s in topology.steps if s.select == Select.NEXT_SERVER)
    return {name: kinds[name].capacity for name in (kinds[one].part_of or one for one in used)}


def demand_warnings(scenario: Scenario, demand: Demand) -> list[str]:
    warnings, topology = [], topology_of(scenario)
    if not demand.tasks_per_s:
        warnings.append(
            "Few tasks or none are created after the warm-up. Raise load or duration_s."
        )
    for name in sorted(scenario.tiers.keys() - scenario.options):
        warnings.append(f"No task can go to the tier {name}. Add it to options.")
    warnings += helper_warnings(scenario)
    supply_gips = sum(pools_gips(topology).values())
    if demand.work_gips > supply_gips and not {"local", "v2v"} & {*scenario.options}:
        warnings.append(
            f"Tasks bring {demand.work_gips:,.0f} GIPS of work and the servers can do "
            f"{supply_gips:,.0f}, so every policy will miss many."
        )
    nominal = {} if isinstance(scenario.workload, ReplayedTasks) else scenario.applications
    for name, application in nominal.items():
        least_s = _least_delay_s(topology, application)
        if application.graph:
            least_s = least_makespan_s(scenario, topology, application.graph.load())
        if least_s > application.deadline_s:
            warnings.append(
                f"A typical {name} task needs {least_s:.3g} s by its quickest route with nothing "
                f"in its way, and its deadline is {application.deadline_s:g} s."
            )
    return warnings


def _least_delay_s(topology: Topology, task: Application) -> float:
    def idle_s(step: Step) -> float:
        if step.amount == Amount.WORK:
            return task.work_gi / topology.fastest(step.resource)
        link = topology.resources[step.resource]
        size_kb = task.upload_kb if step.amount == Amount.INPUT else task.download_kb
        size_kb *= link.replay == NONE  # a measured link may beat its bandwidth
        return size_kb * link.s_per_kb + link.propagation_s if step.when == When.ALWAYS else 0.0

    return min((sum(map(idle_s, plan)) for plan in topology.plans.values() if plan), default=0)
