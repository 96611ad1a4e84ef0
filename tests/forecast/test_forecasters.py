import numpy as np
import pytest

from offramp.arrays import records
from offramp.forecast.crowd import Lwr, Payne
from offramp.forecast.following import CarFollowing
from offramp.forecast.scene import ConstantVelocity, Corridor, Persistence, Scene
from offramp.mobility.motion import POSITION

NORTHWARD = Corridor(0, 0, 0, 30, 2)
ALERT = CarFollowing(reaction_s=0.05)


def movers(*rows):
    """Each row is x, y, vx, vy."""
    columns = np.array(rows, float).reshape(-1, 4).T
    return records(len(rows), POSITION, **dict(zip(POSITION.names[1:], columns, strict=True)))


def drive(*cars, walkers=(), horizon_s=8.0, wrap_m=0.0):
    return ALERT.predict(Scene(movers(*cars), movers(*walkers), wrap_m=wrap_m), horizon_s).vehicles


@pytest.mark.parametrize("model", [Payne(), Lwr(), ALERT, ConstantVelocity(), Persistence()])
def test_a_forecast_leaves_its_scene_alone_and_copes_with_nobody(model):
    scene = Scene(movers((-30, 5, 10, 0)), movers((0, 1, 0, 1)), NORTHWARD)
    later = model.predict(scene, 2.0)
    assert (scene.vehicles.x_m[0], scene.pedestrians.y_m[0]) == (-30, 1)
    assert len(later.vehicles) == len(later.pedestrians) == 1
    assert len(model.predict(Scene(movers(), movers(), NORTHWARD), 2.0).vehicles) == 0


@pytest.mark.parametrize("model", [Payne(), Lwr()])
def test_lone_walkers_keep_their_own_way_in_the_corridor_and_outside_it(model):
    walkers = movers((0, 5, 0, 1.3), (0.5, 25, 0, -1.3), (20, 5, 1, 0))
    later = model.predict(Scene(movers(), walkers, NORTHWARD), 4.0).pedestrians
    assert later.y_m == pytest.approx([10.2, 19.8, 5], abs=0.4)
    assert later.x_m == pytest.approx([0, 0.5, 24])


@pytest.mark.parametrize("model", [Payne(), Lwr()])
def test_a_walker_does_not_pass_through_a_jam(model):
    jam = [(0, y_m, 0, 0) for y_m in np.linspace(10, 20, 100)]
    later = model.predict(Scene(movers(), movers((0, 7, 0, 1.3), *jam), NORTHWARD), 5.0).pedestrians
    assert 8 < later.y_m[0] < later.y_m[1] < 11.5
    assert later.y_m[-1] > 22  # its head walks off


def test_a_car_stops_behind_one_in_its_own_lane_only():
    later = drive((0, 0, 12, 0), (60, 0, 0, 0), (0, 3.5, 12, 0), horizon_s=15.0)
    assert later.x_m[:2] == pytest.approx([53, 60], abs=0.5)
    assert later.x_m[2] > 180


def test_the_leader_may_be_round_the_ring():
    assert drive((480, 0, 12, 0), (1040, 0, 0, 0), wrap_m=500.0).x_m[0] < 535


def test_a_queue_moves_off_behind_its_head():
    assert (drive((14, 0, 3, 0), (7, 0, 0, 0), (0, 0, 0, 0)).x_m > [35, 20, 10]).all()


@pytest.mark.parametrize(
    ("walker", "yields"),
    [
        ((50, -4, 0, 1), True),
        ((50, 4, 0, -1), True),
        ((50, 8, 0, 1), False),  # has crossed
        ((50, -4, 1, 0), False),  # keeps to the pavement
        ((10, -4, 0, 1), False),  # too near to stop for
        ((-10, -4, 0, 1), False),
    ],
)
def test_a_car_yields_to_those_who_cross_ahead(walker, yields):
    x_m = drive((0, 0, 12, 0), walkers=[walker]).x_m[0]
    assert x_m < 47.5 if yields else x_m > 96
