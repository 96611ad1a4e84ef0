"""`evaluate`, in a world simple enough that each policy's misses are known."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest
from runtime import untrained
from typer.testing import CliRunner
from worlds import plain

import offramp
from offramp.cli.app import app_of
from offramp.models.file import write_model
from offramp.models.observation import Route
from offramp.runtime import Client
from offramp.study.off_policy import Trial, doubly_robust

WORLD = {"observations": "client", "options": ["edge", "cloud-cell", "decline"]}


@cache
def always(route):
    return untrained.always(plain(**WORLD), route)


def risk(option, upload_kb):
    """Over sizes from 0 to 200 kB, the edge misses 40% and the cloud 10%."""
    return upload_kb / 250 if option == "edge" else 0.1


def logged(path, model, count=1200, took=None, **settings):
    rng = np.random.default_rng(0)
    with Client(model, log=path, draw=rng.random, shadow=bool(took), **settings) as client:
        for size_kb in rng.uniform(0, 200, count):
            decision = client.choose(upload_kb=size_kb)
            if took:
                decision.took(*took(rng))
            client.report(decision, failed=rng.random() < risk(decision.option, size_kb))
    return path


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return logged(tmp_path_factory.mktemp("logs") / "my log.csv", always(Route.EDGE), explore=0.5)


def test_the_command_finds_another_policys_misses(log, tmp_path):
    write_model(always(Route.CLOUD_CELL), tmp_path / "new")
    command = ["evaluate", str(tmp_path / "new"), str(log)]
    found = json.loads(CliRunner().invoke(app_of(), [*command, "--json"]).stdout)
    (low, high), (least, most) = found["missed_ci"], found["change_ci"]
    assert 4 < low < 10 < high < 16
    assert least < 10 - 32.5 < most < 0
    assert found["effective_tasks"] == pytest.approx(
        found["options"]["cloud-cell"]["logged_pct"] * 12
    )
    assert "congestion" in CliRunner().invoke(app_of(), command).stdout


def test_the_logging_policy_gets_its_own_misses_and_declining_gets_all(log):
    own = offramp.evaluate(always(Route.EDGE), log, explore=0.5)
    assert own["effective_tasks"] == pytest.approx(1200)
    assert own["change_ci"][0] < 0 < own["change_ci"][1] < 2
    assert not own["warnings"]
    lazy = untrained.foresight(
        plain(**WORLD), weights=0 * always(Route.EDGE).tensors["weights"], sharpness=100
    )
    assert offramp.evaluate(lazy, log)["missed_pct"] == 100


def test_it_decides_as_the_client_did_from_what_that_logged(tmp_path):
    model = untrained.foresight(plain(**WORLD))
    path = logged(tmp_path / "log.csv", model, 200)
    found, table = offramp.evaluate(model, path), pl.read_csv(path)
    for name, shares in found["options"].items():
        assert shares["model_pct"] == pytest.approx(100 * table[f"probability_{name}"].mean())


@pytest.mark.parametrize("told", [{"edge": 0.5, "cloud-cell": 0.5}, 0.5])
def test_a_shadow_log_serves(told, tmp_path):
    def coin(rng):
        return str(rng.choice(["edge", "cloud-cell"])), told

    path = logged(tmp_path / "log.csv", always(Route.EDGE), 600, coin)
    low, high = offramp.evaluate(always(Route.EDGE), path)["missed_ci"]
    assert 30 < low < 40 < high < 50


def test_a_table_of_ones_own_serves_and_its_probabilities_are_checked(tmp_path):
    rng = np.random.default_rng(0)
    sinr_db, sent = rng.uniform(-10, 10, 2000), rng.random(2000) < 0.7
    table = pl.DataFrame(
        {
            "Route": np.where(sent, "all", "local"),
            "SINR (dB)": sinr_db,
            "Latency (ms)": np.where(np.where(sent, sinr_db < 0, rng.random(2000) < 0.2), 150, 20),
            "Propensity": np.where(sent, 0.7, 0.3),
        }
    )
    settings = {"fallback": "local", "options": offramp.LogOptions(deadline_s=0.1)}
    table.write_csv(path := tmp_path / "own.csv", separator=";")
    low, high = offramp.evaluate(untrained.by_signal(), path, **settings)["missed_ci"]
    assert 6 < low < 10 < high < 14
    for spoilt, message in [
        (table.with_columns(Propensity=0.2), "of what they should"),
        (table.with_columns(Propensity=0), "row 1.*cannot have had"),
        (table.drop("Propensity"), "no column 'probability'"),
        (table.drop("SINR (dB)"), "what sinr_db was"),
        (table.head(20), "has 20 tasks"),
    ]:
        spoilt.write_csv(path)
        with pytest.raises(offramp.InputError, match=message):
            offramp.evaluate(untrained.by_signal(), path, **settings)


def test_what_a_log_cannot_tell_is_refused(log, tmp_path):
    cloud = always(Route.CLOUD_CELL)
    fixed = logged(tmp_path / "fixed.csv", cloud, 200, lambda _: ["edge"])
    shy = logged(tmp_path / "shy.csv", always(Route.EDGE), 300, explore=0.2)
    listener = untrained.foresight(plain(**WORLD | {"observations": "both"}))
    for model, logs, message in [
        (cloud, fixed, "100% of its tasks.*'cloud-cell'"),
        (cloud, shy, "worth only"),
        (cloud, [log, log], "only once"),
        (listener, log, "without telemetry"),
        (untrained.by_signal(), log, "knows the routes all"),
    ]:
        with pytest.raises(offramp.InputError, match=message):
            offramp.evaluate(model, logs)


@pytest.mark.parametrize("rate", [0.3, 0.002])
def test_the_interval_covers_though_misses_are_rare_or_come_in_spells(rate):
    rng, count, covered = np.random.default_rng(0), 1500, 0
    logged, proposed = (np.tile(chances, (count, 1)) for chances in ([0.8, 0.2], [0.0, 1.0]))
    for _ in range(25):
        taken, spells = (rng.random(count) < 0.2).astype(int), np.repeat(rng.random(50) * 2, 30)
        missed = rng.random(count) < np.where(taken, rate, 0.1) * spells
        blind, declines = np.zeros((count, 2, 0)), np.zeros(2, bool)
        found = doubly_robust(Trial(["a", "b"], taken, missed, logged, proposed, blind, declines))
        covered += found.missed.low <= rate <= found.missed.high < rate + 0.2
    assert covered >= 22
