import numpy as np
import pytest
from worlds import on_trace, plain

from offramp.mobility.traffic import build_traffic
from offramp.workload.kinds import build_workload


def requests(scenario, blocks=1, seed=0):
    workload = build_workload(scenario, build_traffic(scenario, seed), seed)
    return np.concatenate([workload.block(n) for n in range(blocks)]).view(np.recarray)


def test_the_rate_follows_load_and_surges():
    surge = {"kind": "surge", "factor": 3, "at_s": 25, "until_s": 30}
    tasks = requests(plain(vehicles=500, load=2, duration_s=40, changes=[surge]), blocks=2)
    rates = np.histogram(tasks.time_s, [0, 25, 30, 40])[0] / [25, 5, 10]
    assert rates == pytest.approx([1000, 3000, 1000], rel=0.04)
    assert (np.diff(tasks.time_s) >= 0).all()


def test_one_vehicles_gaps_are_exponential():
    gaps_s = np.diff(requests(plain(app__interval_s=0.01), blocks=5).time_s)
    assert (gaps_s.mean(), gaps_s.std()) == pytest.approx((0.01, 0.01), rel=0.05)


def test_vehicles_start_late_and_pause():
    timing = {"workload": {"kind": "poisson", "earliest_start_s": 3, "latest_start_s": 3}}
    tasks = requests(plain(vehicles=100, app__active_s=4, app__idle_s=6, **timing))
    assert set(tasks.time_s.astype(int)) == {3, 4, 5, 6, 13, 14, 15, 16}


def test_whole_sizes_lie_within_the_spread():
    tasks = requests(plain(vehicles=100, workload__sizes="whole", app__upload_kb=25))
    assert set(tasks.upload_kb) == {23, 24, 25, 26, 27}


def test_a_vehicle_sends_only_while_its_trace_shows_it(tmp_path):
    paths = {"car": dict.fromkeys([2, 3, 4, 7, 8], 0), "other": dict.fromkeys(range(10), 0)}
    tasks = requests(on_trace(tmp_path, paths, [0], app__interval_s=0.01))
    assert set(tasks.time_s[tasks.vehicle == 1].astype(int)) == {2, 3, 7}  # the second to appear
