import numpy as np
import pytest

from offramp.messages.errors import InputError
from offramp.mobility.crossing import simulate_crossing
from offramp.scenario.crossing import CrossingRoad


def play(vehicles=60, seed=0, duration_s=60.0, **changes):
    road = CrossingRoad(kind="crossing", **changes)
    return road, simulate_crossing(road, vehicles, duration_s, np.random.default_rng(seed))


def by_vehicle(trace):
    shape = len(trace.vehicles.ids), -1
    return trace.vehicles.x_m.reshape(shape), trace.vehicles.y_m.reshape(shape)[:, 0]


def closest_calls_m(road, trace):
    """The least gap between bumpers, and from a walker in a lane to a vehicle in that lane."""
    x_m, lane_y_m = by_vehicle(trace)
    x_m = x_m % road.length_m
    walkers = trace.pedestrians
    sample = np.round(walkers.time_s / trace.period_s).astype(int)
    bumpers, bodies = [], []
    for y_m in np.unique(lane_y_m):
        lane = np.sort(x_m[lane_y_m == y_m], axis=0)
        bumpers.append(np.diff(lane, axis=0, append=lane[:1] + road.length_m).min() - 5)
        in_lane = abs(walkers.y_m - y_m) < 1.75
        bodies.append(abs(lane[:, sample[in_lane]] - walkers.x_m[in_lane]).min() - 2.5)
    return min(bumpers), min(bodies)


def test_nobody_is_hit_over_a_hundred_seeds():
    for seed in range(100):
        assert min(closest_calls_m(*play((20, 60, 100)[seed % 3], seed))) > 0.5


@pytest.mark.parametrize(
    "changes",
    [
        {"vehicles": 240},
        {"vehicles": 4, "length_m": 100.0, "vehicle_speed_mps": 20.0},
        {"vehicles": 20, "vehicle_speed_mps": 40.0, "walking_speed_mps": 3.0},
        {"vehicle_speed_mps": 2.0, "crossing_width_m": 30.0},
        {"pedestrians": 3, "lanes_each_way": 1, "crowd_start_s": 20.0},
    ],
)
def test_extreme_roads_are_safe_and_the_crowd_gets_across(changes):
    for seed in range(5):
        road, trace = play(seed=seed, duration_s=150.0, **changes)
        assert min(closest_calls_m(road, trace)) > 0
        assert trace.pedestrians.time_s.max() < 150


def test_a_queue_forms_and_clears():
    x_m, _ = by_vehicle(play(duration_s=90.0)[1])
    stopped = (abs(np.diff(x_m)) < 0.05).sum(axis=0)
    assert stopped[0] == 0
    assert stopped.max() > 20
    assert stopped[-1] == 0


def test_without_a_crowd_traffic_keeps_moving_on_its_own_side():
    _, trace = play(pedestrians=0)
    x_m, lane_y_m = by_vehicle(trace)
    assert trace.pedestrians.ids == ()
    assert set(lane_y_m) == {-5.25, -1.75, 1.75, 5.25}
    assert (np.diff(x_m) * -np.sign(lane_y_m)[:, None] > 0.8).all()


def test_a_longer_run_begins_as_the_shorter_one():
    short, long = (by_vehicle(play(duration_s=seconds)[1])[0] for seconds in (10.0, 20.0))
    assert np.array_equal(short, long[:, : short.shape[1]])


@pytest.mark.parametrize(
    ("changes", "cause"), [({"vehicles": 241}, "room for 240"), ({"duration_s": 1e7}, "limit")]
)
def test_too_much_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        play(**changes)
