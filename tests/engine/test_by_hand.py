import math

import pytest
from worlds import on_trace, outcomes_of, plain

from offramp.models.observation import DELAY_PARTS, Fate
from offramp.policies.rules import Constant, Random

EDGE, RSU, CELL = Constant("edge"), Constant("cloud-rsu"), Constant("cloud-cell")
WEIGHTLESS = {"app__upload_kb": 0, "app__download_kb": 0}


def parts(outcome):
    return pytest.approx([outcome[part] for part in DELAY_PARTS], abs=1e-12)


@pytest.mark.parametrize(
    ("route", "expected", "energy_j"),
    [
        ("edge", [0.1 + 0.05, 0, 0, 1, 0], 0.1 * 1 + 0.05 * 0.5),
        ("cloud-rsu", [0.15 + 0.05 + 0.025, 0, 0.2, 0.1, 0], 0.1 * 1 + 0.05 * 0.5),
        ("cloud-cell", [0.2 + 0.1, 0, 0.4, 0.1, 0], 0.2 * 2.5 + 0.1 * 1.2),
        ("local", [0, 0, 0, 1.25, 0], 1.25 * 10),
    ],
)
def test_a_lone_task(route, expected, energy_j):
    (task,) = outcomes_of(plain(), Constant(route), at=[1.0])
    assert expected == parts(task)
    assert (task.delay_s, task.energy_j) == pytest.approx((sum(expected), energy_j))
    assert task.fate == Fate.ON_TIME


def test_a_second_of_transfer_and_a_second_of_work_are_two_seconds():
    (task,) = outcomes_of(plain(), EDGE, at=[1.0], upload_kb=1000, download_kb=0)
    assert (task.delay_s, task.fate) == (2, Fate.ON_TIME)  # exactly at the deadline


def test_a_result_after_the_deadline_is_late():
    (task,) = outcomes_of(plain(app__deadline_s=1.1), EDGE, at=[1.0])
    assert (task.fate, task.heard_s) == (Fate.LATE, pytest.approx(2.15))


def test_a_link_queues_and_drops_past_two_seconds_of_backlog():
    tasks = outcomes_of(plain(), RSU, at=[1.0] * 5, upload_kb=900, download_kb=0)
    assert tasks.transmission_wait_s[:3] == pytest.approx([0, 0.9, 1.8])
    assert tasks.fate[3:].tolist() == [Fate.NETWORK] * 2
    assert tasks.heard_s[3:].tolist() == [3, 3]  # at the deadline


def test_shared_cores_slow_everyone():
    # Alone for 0.5 s, then each at half speed until the first is done.
    tasks = outcomes_of(plain(**WEIGHTLESS), EDGE, at=[1.0, 1.5])
    assert tasks.delay_s == pytest.approx([1.5, 1.5])


def test_a_short_task_overtakes_on_shared_cores_but_not_in_order():
    script = {"at": [1.0, 1.5], "work_gi": [2, 0.25]}
    shared = outcomes_of(plain(**WEIGHTLESS), EDGE, **script)
    in_order = outcomes_of(plain(**WEIGHTLESS, edge__discipline="fifo"), EDGE, **script)
    assert shared.delay_s == pytest.approx([2.25, 0.5])
    assert in_order.delay_s == pytest.approx([2, 1.75])


def test_two_cores_serve_two_tasks_at_full_speed_and_three_at_two_thirds():
    scenario = plain(**WEIGHTLESS, edge__cores=2)
    assert outcomes_of(scenario, EDGE, at=[1.0] * 2).delay_s == pytest.approx([1] * 2)
    assert outcomes_of(scenario, EDGE, at=[1.0] * 3).delay_s == pytest.approx([1.5] * 3)


def test_a_server_admits_up_to_exactly_100_percent():
    scenario = plain(**WEIGHTLESS, app__edge_hold_pct=20, app__deadline_s=9)
    tasks = outcomes_of(scenario, EDGE, at=[1.0] * 6 + [7.0])
    assert tasks.fate.tolist() == [Fate.ON_TIME] * 5 + [Fate.CAPACITY, Fate.ON_TIME]


def test_the_formula_charges_by_the_load_and_not_by_the_task():
    # μ = 1000 kB/s over the mean size, and λ = 0.4 of the one task a second that is expected.
    (task,) = outcomes_of(plain(links__model="windowed"), EDGE, at=[0.1], upload_kb=1, work_gi=0)
    assert task.delay_s == pytest.approx(1 / (10 - 0.4) + 1 / (20 - 0.4))


def test_the_formula_drops_after_an_overloaded_window_and_then_recovers():
    scenario = plain(links__model="windowed", warmup_s=19)
    tasks = outcomes_of(scenario, CELL, at=[0.1, 0.2, 0.3, 0.6, 1.2])  # λ = 6, then 2; μ = 5
    assert (tasks.fate == Fate.NETWORK).tolist() == [False, False, False, True, False]


def test_a_shannon_rate_follows_the_slant_distance(tmp_path):
    radio = {"width_mhz": 1, "power_dbm": 0, "loss_at_1m_db": 0, "loss_per_decade_db": 20}
    scenario = on_trace(
        tmp_path,
        {"car": dict.fromkeys(range(5), 8)},
        [0],
        rsus__height_m=6,  # 10 m away, so 20 dB are lost, and the SNR is 15
        links__wlan__shannon=radio | {"noise_dbm": -20 - 10 * math.log10(15)},
    )
    (task,) = outcomes_of(scenario, EDGE, at=[1.0])
    assert task.transmission_s == pytest.approx(150 * 8 / 1000 / 4)


@pytest.mark.parametrize(("x_m", "fate"), [(99, Fate.ON_TIME), (101, Fate.NO_COVERAGE)])
def test_range_is_a_radius(tmp_path, x_m, fate):
    paths = {"car": dict.fromkeys(range(5), x_m), "other": dict.fromkeys(range(5), 0)}
    scenario = on_trace(tmp_path, paths, [0], options=["edge"])
    assert outcomes_of(scenario, Random(), at=[1.0]).fate == [fate]


def test_a_masked_constant_policy_takes_the_cellular_link(tmp_path):
    scenario = on_trace(tmp_path, {"car": {t: 50 * t for t in range(6)}}, [0])
    assert outcomes_of(scenario, EDGE, at=[0.1, 3.0]).option.tolist() == [0, 2]


def test_a_result_follows_its_vehicle_over_the_backhaul(tmp_path):
    scenario = on_trace(tmp_path, {"car": {t: 50 * t for t in range(6)}}, [0, 200])
    (task,) = outcomes_of(scenario, EDGE, at=[1.5])
    assert parts(task) == [0.15 + 0.005, 0, 0.01, 1, 0]


def test_a_result_is_dropped_if_no_unit_covers_its_vehicle(tmp_path):
    scenario = on_trace(tmp_path, {"car": {t: 50 * t for t in range(6)}}, [0])
    assert outcomes_of(scenario, EDGE, at=[1.5]).fate == [Fate.MOBILITY]


def test_a_vehicle_whose_trace_ends_keeps_its_last_position(tmp_path):
    scenario = on_trace(tmp_path, {"car": {0: 0, 1: 45, 2: 90}}, [0])
    assert outcomes_of(scenario, EDGE, at=[1.9]).fate == [Fate.ON_TIME]


def test_an_outage_drops_the_tasks_that_it_catches():
    outage = {"kind": "outage", "rsu": "0", "at_s": 5, "until_s": 8}
    tasks = outcomes_of(plain(changes=[outage]), EDGE, at=[1.0, 4.5, 4.95, 6.0, 9.0])
    expected = [Fate.ON_TIME, Fate.CAPACITY, Fate.NETWORK, Fate.NETWORK, Fate.ON_TIME]
    assert tasks.fate.tolist() == expected


def test_a_run_ends_though_its_only_unit_never_returns():
    scenario = plain(changes=[{"kind": "outage", "rsu": "0", "at_s": 0}], edge__placement="pool")
    assert set(outcomes_of(scenario, EDGE).fate) == {Fate.NETWORK}


def test_a_link_loses_bandwidth_and_gets_it_back():
    change = {"kind": "bandwidth", "link": "cell", "factor": 0.5, "at_s": 5, "until_s": 8}
    tasks = outcomes_of(plain(changes=[change]), CELL, at=[1.0, 6.0, 9.0])
    assert tasks.transmission_s == pytest.approx([0.3, 0.6, 0.3])
