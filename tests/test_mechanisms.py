"""What the commands make of slots, actions and batteries."""

import pytest
from worlds import plain

import offramp
from offramp.study.points import usual_sweep

SITES = {"range_m": 9, "sites": [{"id": "a", "x_m": 0, "y_m": 0}]}


def test_check_gives_them_back_in_words():
    scenario = plain(
        slot_s=0.25,
        workload={"kind": "bernoulli"},
        edge__discipline="edf",
        onboard={"core_gips": 2, "processor_w": 8, "battery": {"capacity_j": 5}},
        actions={"cpu_gips": [0.5, 2]},
    )
    checked = offramp.check(scenario)
    text = " ".join(str(checked).split())
    for said in ("the chance 0.25", "earliest deadline", "κ = 1e-27", "starts with 5 J"):
        assert said in text
    assert not checked.warnings


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"actions__cpu_gips": [0.1, 0.5]}, "gets 0.8, which is outside actions.cpu_gips"),
        ({"abort_at_deadline": True, "app__deadline_s": 5}, "onboard.max_backlog_s drops"),
        ({"slot_s": 2, "workload": {"kind": "bernoulli"}}, "in a slot is 2"),
    ],
)
def test_check_and_run_warn_of_what_was_probably_not_meant(settings, warning):
    assert warning in str(offramp.check(plain(**settings)))
    assert warning in " ".join(offramp.run(plain(**settings), "local")["warnings"])


def test_the_bound_allows_for_a_faster_processor():
    slow = {"options": ["local"], "app__deadline_s": 1}
    assert offramp.miss_bound_pct(plain(**slow)) == 100
    # At 2 GIPS each task fits alone, and only those that come in a burst cannot all be on time.
    bounds = [offramp.miss_bound_pct(plain(**slow, actions={"cpu_gips": [0.5, n]})) for n in (2, 8)]
    assert bounds[0] < 10
    assert bounds[1] == 0


def test_devices_with_listed_positions_are_swept_by_load():
    listed = plain(mobility={"kind": "static", "positions_m": [[0, 0]]}, rsus=SITES)
    assert usual_sweep(listed, {}) == {"load": [1, 2, 3]}
