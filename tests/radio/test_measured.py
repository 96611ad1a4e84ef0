"""Measured links, and `calibrate`."""

import json

import numba
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner
from worlds import Watcher, measured, on_trace, outcomes_of, plain, shown

from offramp import DriveOptions, InputError, calibrate, check, load_scenario, run
from offramp.cli.app import app_of
from offramp.engine.replication import Replication
from offramp.models.observation import Fate
from offramp.policies.rules import Constant
from offramp.radio.measured import UNMEASURED

ONLY_THE_LINK = {"app__work_gi": 0, "links__cell__propagation_s": 0, "app__deadline_s": 100}


def over(channel, at, **columns):
    fleet = max(columns.get("vehicle", [0])) + 1
    scenario = plain(
        **ONLY_THE_LINK, vehicles=fleet, duration_s=max(at) + 1, links__cell__channel=channel
    )
    return outcomes_of(scenario, Constant("cloud-cell"), at=at, **columns)


def pings(seed, requests=2000):
    """20 a second, of about 20 ms, with stalls of ten requests and one loss in a hundred."""
    rng = np.random.default_rng(seed)
    rtt_ms = rng.normal(20, 2, requests) + 200 * (rng.random(requests // 10) < 0.04).repeat(10)
    rtt_ms[rng.random(requests) < 0.01] = np.nan
    return {"time_s": np.arange(requests) / 20, "rtt_ms": rtt_ms}


@pytest.fixture
def log(tmp_path):
    drives = [pl.DataFrame(pings(seed)).with_columns(run=seed) for seed in range(8)]
    pl.concat(drives).write_csv(tmp_path / "drives.csv")
    return tmp_path / "drives.csv"


def test_a_round_trip_is_paid_once_and_further_bytes_go_at_the_bandwidth(tmp_path):
    channel = measured(tmp_path, rtt_ms=[30] * 60, size_kb=[50] * 60)
    tasks = over(channel, [1, 2, 3], upload_kb=[0, 50, 150], download_kb=50)
    assert tasks.delay_s == pytest.approx([0.03, 0.03, 0.03 + 0.2])


def test_only_a_vehicles_own_transfers_queue(tmp_path):
    channel = measured(tmp_path, transfer_s=[0.5] * 60, size_kb=[100] * 60)
    tasks = over(channel, [1, 1, 1], vehicle=[0, 0, 1], download_kb=0, upload_kb=[100, 200, 100])
    assert tasks.delay_s == pytest.approx([0.5, 1.5, 0.5])


def test_time_depends_on_size_as_it_did(tmp_path):
    size_kb = np.tile(np.geomspace(10, 10_000, 25), 12)
    channel = measured(tmp_path, size_kb=size_kb, transfer_s=0.2 + size_kb / 2000)
    tasks = over(channel, [1, 11, 21], upload_kb=[20, 500, 8000], download_kb=0)
    assert tasks.delay_s == pytest.approx([0.21, 0.45, 4.2], rel=0.1)


def test_stalls_last_and_losses_stay(tmp_path):
    logged = pings(0, 6000)
    tasks = over(measured(tmp_path, **logged), np.arange(20_000) / 20)
    slow, lost = tasks.delay_s > 0.1, tasks.fate == Fate.NETWORK
    assert slow.mean() == pytest.approx((logged["rtt_ms"] > 100).mean(), rel=0.2)
    assert lost.mean() == pytest.approx(np.isnan(logged["rtt_ms"]).mean(), rel=0.2)
    assert slow[1:][slow[:-1]].mean() > 0.85


def test_a_policy_learns_of_a_stall_only_once_it_has_begun(tmp_path):
    scenario = plain(
        **ONLY_THE_LINK, duration_s=200, links__cell__channel=measured(tmp_path, **pings(0))
    )
    watcher = Watcher(2)
    slow = outcomes_of(scenario, watcher, at=np.arange(4000) / 20).delay_s > 0.1
    warned = np.array([options[2].delay_s > 0.1 for _, options in watcher.seen])
    begins = slow & (np.convolve(slow, np.ones(20))[: len(slow)] == 1)
    assert warned[begins].mean() < 0.1
    assert warned[slow].mean() > 0.6


def test_by_place_a_vehicle_meets_what_was_measured_there(tmp_path):
    x_m = np.arange(2000.0)
    weak = x_m > 1000
    columns = {"rtt_ms": 20 + 80 * weak, "sinr_db": 25 - 20 * weak, "x_m": x_m, "y_m": 0 * x_m}
    channel = measured(tmp_path, time_s=x_m / 10, **columns) | {"by_place": True}
    paths = {x: dict.fromkeys(range(21), x) for x in (300, 1700)}
    scenario = on_trace(tmp_path, paths, [300], **ONLY_THE_LINK, links__cell__channel=channel)
    sent = {"at": [5, 6], "vehicle": [0, 1]}
    tasks = outcomes_of(scenario, Constant("cloud-cell"), **sent)
    seen = [task for task, _ in shown(scenario, option=2, **sent)]
    found = {task.x_m: (task.cell_sinr_db, s) for task, s in zip(seen, tasks.delay_s, strict=True)}
    assert found == {300: pytest.approx((25, 0.02)), 1700: pytest.approx((5, 0.1))}
    # The loop is compiled once for both, and checks no types.
    assert numba.typeof(Replication(scenario, 0).measured) == numba.typeof(UNMEASURED)


def test_each_vehicle_keeps_one_network(tmp_path):
    channel = measured(tmp_path, operator=["A"] * 300 + ["B"] * 100, rtt_ms=[10] * 300 + [40] * 100)
    sent = {"at": np.repeat([1, 100], 40), "vehicle": [*range(40)] * 2}
    first, later = over(channel, **sent).delay_s.reshape(2, -1)
    assert first == pytest.approx(later)
    assert (first > 0.02).mean() == pytest.approx(0.25, abs=0.05)
    assert over(channel | {"network": "B"}, **sent).delay_s == pytest.approx(0.04)


def test_the_command_scores_held_out_drives_and_writes_a_scenario_that_can_move(log, tmp_path):
    (folder := tmp_path / "made").mkdir()
    words = ["--scenario", "highway", "--link", "cell", "--out", str(folder / "own.toml"), "--json"]
    result = json.loads(CliRunner().invoke(app_of(), ["calibrate", str(log), *words]).stdout)
    assert result["drives"] == {"fitted": 6, "held_out": 2}
    for key in "p50_s", "p99_s":
        assert result["simulated"][key] == pytest.approx(result["measured"][key], rel=0.03)
    moved = folder.rename(tmp_path / "moved") / "own.toml"
    short = {"duration_s": 30, "vehicles": 200}
    assert 3 < run(moved, "cloud-cell", settings=short)["missed_pct"] < 8
    assert load_scenario(moved).links.wlan == load_scenario("highway").links.wlan


@pytest.mark.parametrize(
    ("text", "link", "cause"),
    [
        ("rtt_ms\n" + "20\n" * 30, "cell", "too short to fit: it has 30 round trips"),
        ("rtt_ms\n" + "20\n" * 55, "cell", "less what is held out, is too short"),
        ("rtt_ms\n" + "20\n" * 99, "cel", "no link called 'cel'"),
        ("rtt_ms\n" + "20\n" * 99, "backhaul", "cannot be calibrated"),
    ],
)
def test_what_cannot_be_fitted_is_refused_and_nothing_is_written(tmp_path, text, link, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        calibrate(tmp_path / "log.csv", "highway", link, tmp_path / "out.toml")
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"links__cell__propagation_s": 0.1}, "include propagation"),
        ({"links__cell__handover_s": 0.1}, "includes its sharing and its handovers"),
        ({"links__cell__channel__by_place": True}, "has no positions"),
        ({"links__cell__channel__network": "a"}, "no network called 'a'"),
        ({"links__cell__channel__file": __file__}, "is not a measured link"),
        ({"actions": {"band_share": [0.1, 1]}}, "no band to share"),
    ],
)
def test_a_measured_link_is_not_misused(tmp_path, settings, cause):
    channel = measured(tmp_path, **pings(0))
    with pytest.raises(InputError, match=cause):
        check(plain(**ONLY_THE_LINK | {"links__cell__channel": channel} | settings))


def test_5g_round_trips_on_held_out_drives(public_data, tmp_path):
    logs = public_data / "5g-delay"
    result = calibrate(
        logs / "train.csv", "highway", "cell", tmp_path / "5g.toml", test=logs / "test.csv"
    )
    for key in "over_30ms_pct", "over_50ms_pct", "over_100ms_pct":
        assert result.simulated[key] == pytest.approx(result.measured[key], rel=0.25), key


def test_lte_uploads_on_later_drives(public_data, tmp_path):
    transfers = pl.read_csv(public_data / "dortmund-lte" / "transfers.csv", infer_schema=False)
    for (later,), rows in transfers.group_by(pl.col("drive") > "4"):
        rows.write_csv(tmp_path / f"{later}.csv")
    errors_pct = calibrate(
        tmp_path / "False.csv",
        "highway",
        "cell",
        tmp_path / "lte.toml",
        test=tmp_path / "True.csv",
        options=DriveOptions(only={"link": "up"}),
    ).errors_pct["up"]
    assert errors_pct["per_request"] < 35
    assert errors_pct["p50_rate"] < 15
