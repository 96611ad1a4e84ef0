import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from offramp.cli.app import app_of
from offramp.commands.forecast import score_forecasters
from offramp.forecast.calibration import calibrate
from offramp.forecast.cases import crowd_cases, vehicle_cases
from offramp.forecast.corridors import find_corridor
from offramp.forecast.crowd import Lwr, Payne
from offramp.forecast.following import CarFollowing
from offramp.forecast.recording import Recording
from offramp.forecast.runs import read_runs
from offramp.forecast.scene import ConstantVelocity, Corridor
from offramp.forecast.scoring import Question, score_forecasts
from offramp.formats.options import TraceOptions
from offramp.formats.trace import Tracks
from offramp.messages.errors import InputError
from offramp.mobility.crossing import simulate_crossing
from offramp.scenario.crossing import CrossingRoad

CROSSING, SECTION_M = Corridor(250, -10, 250, 15, 6), (8.0, 11.0)
BASELINES = ["constant-velocity"]


def crossing(seed=0):
    return simulate_crossing(CrossingRoad(kind="crossing"), 20, 20.0, np.random.default_rng(seed))


def with_another_future(trace, after_s):
    """Later samples are moved, and some are gone."""

    def changed(tracks):
        rng, later = np.random.default_rng(1), tracks.time_s > after_s + 1e-6
        kept = ~later | (rng.random(len(later)) < 0.95)
        x_m, y_m = (axis + later * rng.normal(size=len(later)) for axis in (tracks.x_m, tracks.y_m))
        offsets = np.append(0, kept.cumsum())[tracks.offsets]
        return Tracks(tracks.ids, offsets, tracks.time_s[kept], x_m[kept], y_m[kept])

    return replace(trace, vehicles=changed(trace.vehicles), pedestrians=changed(trace.pedestrians))


def walkers_table(path, speed_mps=1.25, heading=(0.6, -0.8), scale=1.0):
    """Someone sets off every 0.7 s down a 12 m corridor, at five frames a second."""
    rows = [
        (person, person * 0.7 + step / 5, step / 5 * speed_mps, (person * 0.37) % 2)
        for person in range(0, 80, 2)
        for step in range(int(60 / speed_mps))
    ]
    person, time_s, along_m, aside_m = np.array(rows).T
    x, y = scale * (np.outer(heading, along_m) + np.outer([-heading[1], heading[0]], aside_m))
    table = {"id": person.astype(int), "time": time_s.round(3), "x": x, "y": y}
    pl.DataFrame(table).write_csv(path)
    return path


@pytest.mark.parametrize("now_s", [4.0, 4.05])
@pytest.mark.parametrize("model", [Payne(), Lwr(), CarFollowing(), ConstantVelocity()])
def test_a_forecast_cannot_change_when_the_future_does(model, now_s):
    traces = crossing(), with_another_future(crossing(), now_s)
    one, other = (next(crowd_cases(t, [now_s], 2.0, CROSSING, SECTION_M, False)) for t in traces)
    assert np.array_equal(one.forecast(model), other.forecast(model))
    assert not np.array_equal(one.along_m, other.along_m)
    scenes = (next(vehicle_cases(t, [now_s], 2.0)) for t in traces)
    one, other = (model.predict(case.scene, 2.0).vehicles for case in scenes)
    assert np.array_equal([one.x_m, one.y_m], [other.x_m, other.y_m])


def test_only_a_known_inflow_tells_of_the_future():
    traces = crossing(), with_another_future(crossing(), 2.0)
    one, other = (next(crowd_cases(t, [2.0], 2.0, CROSSING, SECTION_M, True)) for t in traces)
    assert not np.array_equal(one.scene.pedestrians, other.scene.pedestrians)


def test_without_runs_to_fit_on_the_second_half_is_held_out():
    question = Question(1.0, CROSSING, SECTION_M)
    traces = crossing(), with_another_future(crossing(), 10.0)
    one, other = (score_forecasts({"a": t}, question, models=["car-following"]) for t in traces)
    assert one.models["car-following"].fitted == other.models["car-following"].fitted
    assert one.models["car-following"].forecasts["time_s"].min() >= 11 - 1e-9


def test_a_crowd_that_is_there_from_the_first_frame_is_seen_before_it_is_scored():
    question = Question(0.1, Corridor(250, -17, 250, 0, 6), (1.0, 6.0))
    scores = score_forecasts({"a": crossing()}, question, fit={"b": crossing(1)}, models=BASELINES)
    assert scores.models["persistence"].forecasts["error"].abs().max() < 5


def test_nobody_is_followed_across_a_gap_or_a_teleport():
    time_s = np.array([0.0, 1, 2, 3, 4, 5, 8, 9])
    x_m = np.array([0.0, 10, 20, 900, 910, 920, 950, 960])
    cars = Recording(Tracks(("a",), np.array([0, 8]), time_s, x_m, np.zeros(8)), 1.0)
    assert cars.mover.tolist() == [0, 0, 0, 1, 1, 1, 2, 2]
    assert len(cars.true_at(2.5)) == len(cars.true_at(6.0)) == len(cars.seen_at(3.0, 1.0)) == 0
    assert cars.seen_at(5.0, 3.0).vx_mps.tolist() == [10]


def test_the_corridor_and_the_walking_speed_are_found(tmp_path):
    (run,) = read_runs([walkers_table(tmp_path / "walk.csv", speed_mps=1.0)]).values()
    corridor = find_corridor(Recording(run.pedestrians, run.period_s))
    assert corridor.heading == pytest.approx((0.6, -0.8), abs=0.01)
    assert (corridor.length_m, corridor.width_m) == pytest.approx((11.6, 2), abs=0.3)
    cases = list(crowd_cases(run, np.arange(10.0, 30), 2.0, corridor, (6.0, 9.0), False))
    assert calibrate(Lwr(), cases).model.free_mps == pytest.approx(1.07, abs=0.06)


def test_errors_worked_by_hand_for_an_accelerating_pair(tmp_path):
    time_s = np.arange(101) / 10
    table = {
        "Time": time_s,
        "leader_position(m)": 30 + time_s**2,
        "follower_position(m)": time_s**2,
    }
    pl.DataFrame(table).write_csv(tmp_path / "pair.csv")
    scores = score_forecasters(tmp_path / "pair.csv", horizon_s=2.0, models=BASELINES).summary()
    # At 2 m/s², a velocity that is 0.05 s old falls 0.2 m short, and the acceleration 4 m more.
    assert scores["models"]["constant-velocity"]["rmse"] == pytest.approx(4.2)
    assert scores["models"]["constant-velocity"]["bias"] == pytest.approx(-4.2)
    assert scores["best"] == {"vehicles": "constant-velocity"}


def test_the_command_scores_plots_and_takes_centimetres(tmp_path):
    def forecast(path, *more):
        words = ["forecast", str(path), "--horizon-s", "2", "--model", "lwr", "--json", *more]
        return json.loads(CliRunner().invoke(app_of(), words, catch_exceptions=False).stdout)[
            "models"
        ]

    models = forecast(walkers_table(tmp_path / "$m$.csv"), "--out", str(tmp_path / "out"))
    assert list(models) == ["lwr", "constant-velocity", "persistence"]
    assert models["lwr"]["unit"] == "people"
    assert models["lwr"]["rmse"] < models["persistence"]["rmse"]
    assert (tmp_path / "out" / "figures" / "pedestrians-errors.pdf").stat().st_size > 1000
    in_cm = forecast(walkers_table(tmp_path / "cm.csv", scale=100), "--unit", "cm")
    assert in_cm["lwr"]["rmse"] == pytest.approx(models["lwr"]["rmse"], abs=0.01)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"models": ["paine"]}, "Did you mean 'payne'"),
        ({"horizon_s": 0.0}, "horizon is 0"),
        ({"horizon_s": float("nan")}, "horizon is nan"),
        ({"horizon_s": 50.0}, "Shorten --horizon-s"),
        ({"section_m": (5.0, 50.0)}, "Correct --section-m"),
        ({"corridor": Corridor(1, 1, 1, 1, 2)}, "corridor is 0 m"),
        ({"corridor": Corridor(90, 0, 99, 0, 2)}, "check --corridor"),
        ({"models": ["car-following"], "movers": "pedestrians"}, "there are no vehicles"),
        ({"options": TraceOptions(unit="km"), "movers": "pedestrians"}, "--unit"),
        ({"paired": True}, "even number"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        score_forecasters(walkers_table(tmp_path / "walk.csv"), **{"horizon_s": 1.0} | changes)


def test_a_copy_of_the_fitted_run_is_not_scored(tmp_path):
    one, copy = (walkers_table(tmp_path / name) for name in ("one.csv", "copy.csv"))
    with pytest.raises(InputError, match="same data"):
        score_forecasters(one, fit=copy, horizon_s=1.0)


def test_on_public_data_every_model_beats_persistence(public_data):
    free, jam = (
        public_data / "corridor" / f"uo-{run}.txt" for run in ("100-180-180", "180-180-070")
    )
    options = TraceOptions(unit="cm", frame_rate_hz=16)
    crowd = score_forecasters(jam, fit=free, horizon_s=2.0, options=options).models
    cars = score_forecasters(public_data / "car-following/ngsim-pairs.csv", horizon_s=2.0).models
    for models in (crowd, cars):
        assert max(models, key=lambda name: models[name].rmse) == "persistence"
    assert cars["car-following"].rmse < cars["constant-velocity"].rmse
    with pytest.raises(InputError, match="--unit"):
        read_runs([jam], TraceOptions(frame_rate_hz=16))
