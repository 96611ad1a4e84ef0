import pytest
from worlds import plain, small_ring

import offramp


def test_tasks_that_no_route_could_finish_in_time_are_all_missed():
    assert offramp.miss_bound_pct(plain(app__deadline_s=0.4)) == 100


def test_twice_the_work_that_fits_misses_nearly_half():
    # Each 100 s bring 200 s of work, and one more deadline of 2 s is there to finish it in.
    scenario = plain(
        vehicles=20,
        duration_s=1000,
        options=["edge"],
        app__work_gi=0.1,
        app__upload_kb=1,
        app__download_kb=1,
        workload__spread_pct=0,
    )
    assert offramp.miss_bound_pct(scenario) == pytest.approx(49, abs=1.5)


@pytest.mark.parametrize("model", ["queue", "windowed"])
def test_no_policy_beats_it(model):
    scenario = small_ring(vehicles=500, links__model=model, duration_s=100)
    bound_pct = offramp.miss_bound_pct(scenario)
    assert bound_pct > 10
    for policy in ("least-delay", "random", "bandit", "edge"):
        assert offramp.run(scenario, policy)["missed_pct"] > bound_pct
