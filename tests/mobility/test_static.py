import numpy as np
import pytest
from reference import Reference, choose_at_random
from worlds import outcomes_of, plain, shown

import offramp
from offramp.messages.errors import InputError
from offramp.mobility.motion import positions_at
from offramp.mobility.traffic import build_traffic
from offramp.policies.rules import Random

SITES = [{"id": "west", "x_m": 0, "y_m": 0}, {"id": "east", "x_m": 700, "y_m": 0}]


def standing(vehicles, **where):
    return plain(vehicles=vehicles, mobility={"kind": "static", **where}, rsus__sites=SITES)


def test_listed_devices_stay_where_they_are():
    scenario = standing(3, positions_m=[[30, 40], [700, -10], [0, 501]])
    seen = shown(scenario, [0, 5, 10, 19], option=3, vehicle=[0, 1, 2, 0])
    where = [(task.x_m, task.speed_mps, edge.unit, edge.distance_m) for task, (edge, *_) in seen]
    assert where == [(30, 0, 0, 50), (700, 0, 1, 10), (0, 0, -1, -1), (30, 0, 0, 50)]
    checked = offramp.check(scenario)
    assert checked.covered_pct == pytest.approx(200 / 3)
    assert "3 vehicles standing still, within 700 m by 511 m." in str(checked)


def test_drawn_devices_fill_their_area_evenly():
    box = positions_at(build_traffic(standing(4000, area_m=[300, 100]), 0).vehicles, 7)
    cells = np.histogram2d(box.x_m, box.y_m, 2, [(0, 300), (0, 100)])[0]
    assert cells.sum() == 4000
    np.testing.assert_allclose(cells, 1000, rtol=0.1)
    disc = positions_at(build_traffic(standing(4000, radius_m=200), 0).vehicles, 7)
    away_m = np.hypot(disc.x_m, disc.y_m)
    assert np.percentile(away_m, [25, 100]) == pytest.approx([100, 200], rel=0.05)
    assert [disc.x_m.mean(), disc.y_m.mean()] == pytest.approx([0, 0], abs=6)


def test_the_reference_simulator_agrees():
    scenario = standing(6, area_m=[900, 500])
    tasks = Reference(scenario, 0, choose_at_random).run()
    ours = outcomes_of(scenario, Random())
    assert ours.option.tolist() == [task.option for task in tasks]
    np.testing.assert_allclose(ours.energy_j, [task.energy_j for task in tasks])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({}, "exactly one of"),
        ({"radius_m": 1, "area_m": [1, 1]}, "exactly one of"),
        ({"positions_m": [[0, 0]]}, "vehicles is 2, and mobility.positions_m lists 1"),
    ],
)
def test_mistakes_are_named(where, message):
    with pytest.raises(InputError, match=message):
        standing(2, **where)
