"""A scenario's own scale for what an assigning network sees."""

from offramp.arrays import Floats
from offramp.assignment.delay import Cycle, DelayModel
from offramp.models.cycles import Nominal, cycle_states
from offramp.scenario.schema import Scenario


def nominal_values(scenario: Scenario, model: DelayModel) -> Nominal:
    kinds, rule = scenario.applications.values(), model.rule
    upload_kb = sum(kind.upload_kb * kind.share_pct / 100 for kind in kinds) or 1.0
    work_gi = sum(kind.work_gi * kind.share_pct / 100 for kind in kinds) or 1.0
    utilisation_per_task = work_gi / (model.unit_gips * rule.cycle_s)
    return Nominal(upload_kb, work_gi, rule.arrival_range_m, utilisation_per_task)


def states_of(nominal: Nominal, cycle: Cycle) -> Floats:
    return cycle_states(nominal, cycle.distance_m, cycle.upload_kb, cycle.work_gi)
