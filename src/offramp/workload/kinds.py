"""A scenario's workload for one seed, whatever its kind."""

from offramp.mobility.traffic import Traffic
from offramp.scenario.distributions import greatest
from offramp.scenario.replayed import ReplayedTasks
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import BernoulliTasks, PeriodicTasks, PoissonTasks
from offramp.workload.clocked import BernoulliWorkload, PeriodicWorkload
from offramp.workload.crowd import CrowdWorkload
from offramp.workload.poisson import PoissonWorkload
from offramp.workload.requests import Workload
from offramp.workload.slots import SlottedWorkload


def build_workload(scenario: Scenario, traffic: Traffic, seed: int) -> Workload:
    workload = _of_kind(scenario, traffic, seed)
    if scenario.slot_s and not isinstance(workload, BernoulliWorkload):
        return SlottedWorkload(workload, scenario.slot_s, scenario.duration_s)
    return workload


def _of_kind(scenario: Scenario, traffic: Traffic, seed: int) -> Workload:
    rule = scenario.workload
    if isinstance(rule, BernoulliTasks):
        return BernoulliWorkload(scenario, rule, traffic.vehicles, seed)
    if isinstance(rule, PeriodicTasks):
        return PeriodicWorkload(scenario, rule, traffic.vehicles, seed)
    if isinstance(rule, PoissonTasks):
        return PoissonWorkload(scenario, rule, traffic.vehicles, seed)
    if isinstance(rule, ReplayedTasks):
        from offramp.workload.replayed import ReplayedWorkload  # tables are slow to import

        return ReplayedWorkload(scenario, rule, traffic, seed)
    return CrowdWorkload(scenario, rule, traffic, seed)


def longest_deadline_s(scenario: Scenario) -> float:
    nominal_s = max(greatest(kind.deadline_s) for kind in scenario.applications.values())
    if not isinstance(scenario.workload, ReplayedTasks):
        return nominal_s
    from offramp.workload.replayed import task_table  # tables are slow to import

    listed_s = task_table(scenario, scenario.workload).rows["deadline_s"].drop_nulls().to_numpy()
    return float(listed_s.max(initial=nominal_s))
