import numpy as np
import pytest

from offramp.arrays import records
from offramp.forecast.cases import vehicle_cases
from offramp.forecast.following import CarFollowing
from offramp.forecast.roads import Roads, places_of
from offramp.forecast.scene import Scene
from offramp.forecast.scoring import Question, score_forecasts
from offramp.formats.trace import Trace, Tracks
from offramp.messages.errors import InputError
from offramp.mobility.motion import POSITION

ALONG_M = np.arange(0, 1000, 0.1)
S_BENDS = np.sin(ALONG_M / 30) / 50
OVAL = (ALONG_M % (60 + 30 * np.pi) > 60) / 30
NOBODY = Tracks((), np.zeros(1, int), np.empty(0), np.empty(0), np.empty(0))


def platoon(curvature, cars=4, rate_hz=5, noise_m=0.0, swing=0.0, oncoming=False):
    """Each car does what its leader did 1.5 s before, at 10 m/s give or take a `swing` of that."""
    headings = np.exp(0.1j * np.cumsum(curvature * np.ones(len(ALONG_M))))
    road, time_s = 0.1 * headings.cumsum(), np.arange(40 * rate_hz) / rate_hz
    lagged_s = time_s - 1.5 * np.arange(cars)[:, None]
    at_m = 150 + 10 * (lagged_s + 3 * swing * np.sin(lagged_s / 3)) - 7 * np.arange(cars)[:, None]
    places = np.interp(at_m, ALONG_M, road)
    if oncoming:
        places = np.vstack([places, np.interp(750 - at_m, ALONG_M, road + 3.5j * headings)])
    x_m, y_m = np.random.default_rng(0).normal([places.real, places.imag], noise_m).reshape(2, -1)
    ids, offsets = tuple(map(str, range(len(places)))), np.arange(len(places) + 1) * len(time_s)
    tracks = Tracks(ids, offsets, np.tile(time_s, len(places)), x_m, y_m)
    return Trace(tracks, NOBODY, 0.0, time_s[-1], 1 / rate_hz)


def movers(places, velocities):
    places, velocities = np.array(places), np.array(velocities)
    axes = places.real, places.imag, velocities.real, velocities.imag
    return records(len(places), POSITION, **dict(zip(POSITION.names[1:], axes, strict=True)))


@pytest.mark.parametrize(
    "traffic",
    [
        {"curvature": 1 / 20},
        {"curvature": -1 / 300, "cars": 1},
        {"curvature": S_BENDS},
        {"curvature": S_BENDS, "rate_hz": 1},
        {"curvature": OVAL, "rate_hz": 10, "noise_m": 0.3},
        {"curvature": 1 / 40, "swing": 1.0},
        {"curvature": S_BENDS, "cars": 1, "oncoming": True},
    ],
)
def test_on_bends_the_error_is_under_half_that_of_constant_velocity(traffic):
    scores = score_forecasts({"a": platoon(**traffic)}, Question(2.0), models=["car-following"])
    assert scores.models["car-following"].rmse < scores.models["constant-velocity"].rmse / 2


def test_noisy_positions_lengthen_the_window_of_every_model():
    clean, noisy = (
        score_forecasts(
            {"a": platoon(0, 2, 10, noise_m, 0.1)}, Question(2.0), models=["persistence"]
        )
        for noise_m in (0.0, 0.3)
    )
    assert clean.window_s == 0.1 < 0.7 <= noisy.window_s
    assert noisy.models["constant-velocity"].rmse < 3  # over 0.1 s it would be 12 m


def test_a_road_is_not_known_before_someone_has_driven_it():
    straight, turning = (
        next(vehicle_cases(platoon((ALONG_M > 251) * curvature), [10.0], 3.0))
        for curvature in (0, 1 / 30)
    )
    assert abs(straight.places - turning.places).max() > 10
    assert np.array_equal(straight.forecast(CarFollowing()), turning.forecast(CarFollowing()))


def test_a_car_stops_behind_its_leader_round_a_bend_and_not_for_the_oncoming_lane():
    turns = np.exp(1j * np.arange(-0.6, 3, 0.05))
    roads = Roads(movers(40 * turns, 10j * turns))
    at = np.exp(1j * np.array([0, 1.5, 0.7]))
    cars = movers([40, 40, 43.5] * at, [10j, 0, -5j] * at)
    scene = Scene(cars, movers([], []), lanes=roads.lanes(cars))
    later = places_of(CarFollowing(reaction_s=0.05).predict(scene, 20.0).vehicles)
    assert abs(later[0]) == pytest.approx(40, abs=0.5)
    assert 40 * np.angle(later[:2]) == pytest.approx([53, 60], abs=0.7)
    with pytest.raises(InputError, match="other vehicles"):
        CarFollowing().predict(Scene(cars[:2], movers([], []), lanes=scene.lanes), 1.0)


def test_a_crossing_road_does_not_turn_a_car():
    line = np.arange(-60.0, 60, 2)
    roads = Roads(movers([*line, *(20 + 1j * line)], [10] * 60 + [10j] * 60))
    car = movers([0], [10])
    later = CarFollowing().predict(Scene(car, movers([], []), lanes=roads.lanes(car)), 4.0).vehicles
    assert later.x_m[0] > 40
    assert later.y_m[0] == pytest.approx(0)
