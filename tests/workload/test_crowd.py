import numpy as np
import pytest

from offramp.arrays import records
from offramp.messages.errors import InputError
from offramp.mobility.motion import POSITION, positions_at
from offramp.mobility.traffic import build_traffic
from offramp.scenario.crossing import CrowdTasks
from offramp.scenario.loader import load_scenario
from offramp.workload.crowd import pedestrians_near
from offramp.workload.kinds import build_workload


def workload(**settings):
    scenario = load_scenario("crossing", settings)
    traffic = build_traffic(scenario, 0)
    return build_workload(scenario, traffic, 0), traffic


@pytest.mark.parametrize("wrap_m", [0.0, 100.0, 500.0])
def test_pedestrians_are_counted_as_by_comparing_every_pair(wrap_m):
    rng = np.random.default_rng(0)
    cars, people = (
        records(n, POSITION, x_m=rng.uniform(-700, 700, n), y_m=rng.uniform(-50, 50, n))
        for n in (40, 300)
    )
    dx_m = cars.x_m[:, None] - people.x_m
    if wrap_m:
        dx_m = (dx_m + wrap_m / 2) % wrap_m - wrap_m / 2
    near = (np.hypot(dx_m, cars.y_m[:, None] - people.y_m) <= 60) & (abs(people.y_m) <= 30)
    rule = CrowdTasks(kind="crowd", roadside_m=30.0)
    assert np.array_equal(pedestrians_near(rule, cars, people, wrap_m), near.sum(axis=1))


def test_tasks_grow_in_number_and_size_with_the_crowd_nearby():
    tasks, traffic = workload()
    requests, rule = tasks.block(0), CrowdTasks(kind="crowd", roadside_m=10.0)
    for time_s in (0.0, 3.0, 12.0):
        everyone = (positions_at(who, time_s) for who in (traffic.vehicles, traffic.pedestrians))
        fullness = np.minimum(pedestrians_near(rule, *everyone, 500.0) / 30, 1)
        cycle = requests[np.isclose(requests.time_s, time_s)]
        assert (abs(np.bincount(cycle.vehicle) - (1 + 3 * fullness)) < 1).all()
        assert cycle.upload_kb == pytest.approx(2.5 * (1 + fullness[cycle.vehicle]))
    assert fullness.max() == 1


@pytest.mark.parametrize("cycle_s", [0.025, 0.3, 30.0])
def test_blocks_hold_every_cycle_once(cycle_s):
    tasks, _ = workload(vehicles=1, **{"mobility.pedestrians": 0, "workload.cycle_s": cycle_s})
    time_s = np.concatenate([tasks.block(number).time_s for number in range(3)])
    assert time_s == pytest.approx(np.arange(round(60 / cycle_s)) * cycle_s)


@pytest.mark.parametrize("load", [0.3, 2.5])
def test_load_multiplies_the_rate(load):
    usual, loaded = (len(workload(load=factor)[0].block(0)) for factor in (1, load))
    assert loaded / usual == pytest.approx(load, rel=0.02)


def test_too_many_tasks_are_refused():
    with pytest.raises(InputError, match=r"Lengthen workload\.cycle_s"):
        workload(load=100)[0].block(0)
