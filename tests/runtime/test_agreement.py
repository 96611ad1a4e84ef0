"""The engine, the runtime and ONNX Runtime see the same and choose the same."""

from functools import cache

import numpy as np
import pytest
from runtime import untrained
from runtime.replaying import by_engine, by_onnx, by_runtime, feed_for, open_onnx, replay
from worlds import plain, small_ring

from offramp.learning.export.writer import export
from offramp.models.observation import Option, Task
from offramp.policies.choices import sample
from offramp.policies.tuned import KINDS
from offramp.runtime import Dispatcher
from offramp.scenario.loader import load_scenario

SHANNON = load_scenario("crossing").links.wlan.shannon.model_dump()
ROUTES = ["edge", "cloud-rsu", "cloud-cell", "local"]  # no client offers v2v
SITES = [
    {"id": "a", "x_m": 100, "y_m": 0, "cores": 3},
    {"id": "b", "x_m": 300, "y_m": 9, "core_gips": 4, "servers": 2},
    {"id": "c", "x_m": 450, "y_m": 0},
]
CHANGES = [
    {"kind": "outage", "rsu": "a", "at_s": 4, "until_s": 7},
    {"kind": "bandwidth", "link": "wan", "factor": 0.2, "at_s": 5},
]
TOWN = {
    "vehicles": 12,
    "duration_s": 100,
    "load": 3,
    "app__edge_hold_pct": 15,
    "app__cloud_hold_pct": 4,
    "rsus__sites": SITES,
    "rsus__range_m": 220,
    "changes": CHANGES,
    "observations": "both",
    "telemetry_age_s": 0.3,
}
CHOICE = {"edge__placement": "choice", "edge__discipline": "fifo", "links__wlan__shannon": SHANNON}
KIND = plain().applications["only"].model_dump() | {"share_pct": 50}
WEIGHTS = {
    "applications": {"other": KIND | {"work_gi": 0.2}, "only": KIND},
    "objective": {"missed": 3, "applications": {"only": {"delay_s": 1.5, "energy_j": 0.2}}},
}
WORLDS = {
    "serving unit": lambda: plain(**TOWN),
    "pool, energy": lambda: plain(**TOWN, edge__placement="pool", onboard__misses_per_j=0.05),
    "weights": lambda: plain(**TOWN | WEIGHTS),
    "nearest two": lambda: plain(**TOWN, **CHOICE, edge__choices=2),
    "all, client": lambda: plain(**TOWN | {"observations": "client"}, **CHOICE, edge__choices=3),
    "radios": lambda: load_scenario(
        "highway", {"vehicles": 300, "load": 8, "observations": "both", "options": ROUTES}
    ),
    # A wait of whole slots would often equal a limit of whole slots, and rounding would decide.
    "slots, declining": lambda: plain(
        **TOWN, slot_s=0.1, options=["edge", "local", "decline"], onboard__max_backlog_s=2.05
    ),
    "formula": lambda: small_ring(),
    "formula, client": lambda: small_ring(observations="client"),
}
PRICES_S = np.tile([0.0, 0.7, 0.2, 0.4], 4)
#: What identifies or places a task, which no model reads, and what only the caller can know.
UNSEEN = {"id", "vehicle", "draw", "x_m", "y_m", "speed_mps", "battery_j"}


@cache
def foreseen(world):
    scenario = WORLDS[world]()
    model = untrained.foresight(scenario, slacks_s={"edge": 0.3}, doubt_per_s=2.0)
    return scenario, model, *replay(scenario, model, 500, prices_s=PRICES_S)


@pytest.mark.parametrize("world", WORLDS)
def test_the_runtime_sees_what_the_engine_shows(world):
    scenario, _, tasks, options, made = foreseen(world)
    assert not any(decision.trouble for decision in made)
    for name in set(Task._fields) - UNSEEN:
        seen = [getattr(decision.task, name) for decision in made]
        np.testing.assert_allclose(seen, tasks[name], atol=1e-9, err_msg=name)
    for name in Option._fields:
        if name.startswith("own_") and scenario.observations == "broadcast":
            continue  # kept for the safe choice, and hidden from the model
        seen = np.array([[getattr(one, name) for one in decision.options] for decision in made])
        counts = options["available"] | (name in ("available", "recent_tasks"))
        if name.startswith("wlan_"):  # where there is no unit, the runtime has no signal
            counts &= (options["distance_m"] >= 0) | name.endswith(("up_s", "down_s"))
        np.testing.assert_allclose(seen[counts], options[name][counts], atol=1e-9, err_msg=name)


def test_those_worlds_have_masks_saturation_and_misses():
    options = foreseen("nearest two")[3]
    shown = options[options["available"]]
    assert not options["available"].all()
    assert (shown["compute_s"] == 7.5).any()
    assert (shown["upload_s"] == 7.5).any()
    assert shown["own_missed_share"].max() > 0.5


@pytest.mark.parametrize("world", WORLDS)
def test_foresight_has_the_same_chances_everywhere(world, tmp_path):
    scenario, model, tasks, options, made = foreseen(world)
    prices_s = PRICES_S * (scenario.observations != "client")
    expected = by_engine(scenario, model, tasks, options, prices_s)
    assert ((expected > 0.05) & (expected < 0.95)).mean() > 0.1
    np.testing.assert_allclose(by_runtime(made), expected, atol=1e-5)

    export(model, tmp_path / "model.onnx")
    price_s = prices_s[options["unit"]] * (options["route"] == 0)
    answers = by_onnx(tmp_path / "model.onnx", tasks, options, price_s=price_s)
    np.testing.assert_allclose(answers["probabilities"], expected, atol=1e-4)
    rows = zip(options.view(np.recarray), expected, tasks["draw"], strict=True)
    drawn = [sample(*row) for row in rows]
    assert [decision.index for decision in made] == answers["choice"].tolist() == drawn


@pytest.mark.parametrize(
    ("kind", "world", "settings"),
    [
        ("dmnet", "nearest two", {}),
        ("dmnet", "pool, energy", {}),
        ("dmnet", "serving unit", {"routes": ["edge", "cloud-rsu"]}),
        ("dmnet", "weights", {}),
        ("svm", "weights", {}),
        ("mlp", "all, client", {}),
        ("svm", "serving unit", {}),
        ("fgcnn", "all, client", {}),
    ],
)
def test_a_predictor_makes_the_same_choices_everywhere(
    kind, world, settings, tmp_path, monkeypatch
):
    scenario, _, tasks, options, _ = foreseen(world)
    model = untrained.predictor(kind, scenario, tasks, options, **settings)
    tasks, options, made = replay(scenario, model, 250)
    # The simulator rounds fgcnn's weights, which may tip a near tie. Unrounded, all must agree.
    rounded = by_engine(scenario, model, tasks, options)
    monkeypatch.setattr("offramp.policies.predictors.policy.accelerated", lambda model: model)
    expected = by_engine(scenario, model, tasks, options)
    assert (rounded != expected).any(axis=1).mean() <= (0.03 if kind == "fgcnn" else 0)
    assert expected.mean(axis=0).max() < 0.9
    np.testing.assert_array_equal(by_runtime(made), expected)

    export(model, tmp_path / "model.onnx")
    answers = by_onnx(tmp_path / "model.onnx", tasks, options)
    np.testing.assert_array_equal(answers["probabilities"], expected)
    np.testing.assert_array_equal(answers["choice"], expected.argmax(axis=1))


@pytest.mark.parametrize("kind", ["dqn", "imitation"])
def test_a_cycle_is_assigned_the_same_everywhere(kind, tmp_path):
    scenario, random = load_scenario("crossing"), np.random.default_rng(0)
    policy = KINDS[kind]({})
    policy.start(scenario, random)
    model = untrained.assigner(kind, policy.model.nominal, list("abcde"))
    policy.weights = model.tensors
    cycle = {
        "distance_m": np.where(
            random.random((200, 5)) < 0.5, np.inf, random.uniform(0, 500, (200, 5))
        ),
        "upload_kb": random.uniform(1, 5, 200),
        "work_gi": random.uniform(0.01, 0.03, 200),
    }
    in_reach = cycle["distance_m"] < np.inf
    reaches = in_reach.any(axis=1)
    assert not reaches.all()
    expected = np.exp(-policy.costs(cycle, cycle["distance_m"])) * in_reach
    if kind == "dqn":
        expected = np.eye(5)[policy.assign(cycle, cycle["distance_m"])] * in_reach
    expected[reaches] /= expected[reaches].sum(axis=1, keepdims=True)

    export(model, tmp_path / "model.onnx")
    session, dispatcher = open_onnx(tmp_path / "model.onnx"), Dispatcher(model, seed=1)
    draws = np.random.default_rng(1).random(200)
    units, chances = session.run(None, feed_for(session, cycle | {"draw": draws}))
    np.testing.assert_allclose(chances, expected, atol=1e-5)
    np.testing.assert_allclose(dispatcher.probabilities(**cycle), expected, atol=1e-5)
    np.testing.assert_array_equal(dispatcher.assign(**cycle), units)
    np.testing.assert_array_equal(units == -1, ~reaches)
