"""Vehicles that each keep one application, and when they are sending."""

import numpy as np

from offramp.arrays import Index, Record, Records, record_type, records
from offramp.arrays.kernels import inline
from offramp.mobility.motion import Motion, is_present
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import GeneratedTasks
from offramp.workload.requests import QUANTITIES, draw_applications, nominal

_NOMINAL = ("interval_s", *QUANTITIES, "active_s", "idle_s")
KIND = record_type(**dict.fromkeys(_NOMINAL, float))
SENDER = record_type(vehicle=Index, application=Index, start_s=float)


def list_kinds(scenario: Scenario) -> Records:
    columns = {key: nominal(scenario, key) for key in _NOMINAL}
    return records(len(scenario.applications), KIND, **columns)


def draw_senders(
    scenario: Scenario, rule: GeneratedTasks, fleet: int, rng: np.random.Generator
) -> Records:
    return records(
        fleet,
        SENDER,
        vehicle=np.arange(fleet),
        application=draw_applications(scenario, fleet, rng),
        start_s=rng.uniform(rule.earliest_start_s, rule.latest_start_s, fleet),
    )


@inline
def sending(motion: Motion, kind: Record, sender: Record, time_s: float) -> bool:
    since_s = time_s - sender.start_s
    if since_s > kind.active_s:
        period_s = kind.active_s + kind.idle_s
        since_s -= period_s * np.floor(since_s / period_s)
    return 0 <= since_s <= kind.active_s and is_present(motion, sender.vehicle, time_s)
