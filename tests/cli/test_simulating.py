import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from worlds import on_trace

from offramp.scenario.writer import scenario_toml

SHORT = "ring-congested --set duration_s=30 --set warmup_s=20"


def test_run_prints_one_object_and_stores_every_task(offramp_says):
    status, out, _ = offramp_says(f"run {SHORT} --policy random --out r --json")
    result, tasks = json.loads(out), pl.read_parquet("r/tasks.parquet")
    assert (status, result["policy"], result["tasks"]) == (0, "random", len(tasks))
    assert result["missed_pct"] == pytest.approx(100 * (tasks["fate"] != "on_time").mean())
    assert result["missed_pct"] == pytest.approx(result["late_pct"] + result["dropped_pct"])
    assert result["delay_s"] == pytest.approx(tasks["delay_s"].mean())
    assert set(tasks["route"]) == {"edge", "cloud-rsu", "cloud-cell"}

    assert offramp_says(f"run {SHORT} --policy edge --out r")[0] == 2
    assert pl.read_parquet("r/tasks.parquet").equals(tasks)


def test_compare_gives_null_for_what_is_undefined_and_says_what_it_left_out(offramp_says):
    line = f"compare {SHORT} --policy cloud-cell --policy local --vary load=.1,2 --seeds 1 --json"
    status, out, _ = offramp_says(f"{line} --workers 1")
    result = json.loads(out)
    light, heavy = result["results"]
    assert (status, light["load"], light["missed_ci"]) == (0, 0.1, None)
    assert (heavy["dropped_pct"], heavy["delay_s"]) == (100, None)
    assert "no option local" in result["left_out"]["local"]
    assert Path(result["report"]).parts[0] == "results"
    assert Path(result["report"]).is_file()


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ("ring --set vehicels=3", "Did you mean 'vehicles'?"),
        ("ring --set links.wan.bandwidth_mbps=-5", "links.wan.bandwidth_mbps is -5"),
        ("ring --set load=nan", "finite"),
        ("ring --set vehicles=1000000000", "vehicles is 1000000000"),
        ("ring --set load=9000", "tasks a second"),
        ("ring --set applications.navigation.share_pct=50", "add up to 115"),
        ("ring --set duration_s=100", "warmup_s (180) leaves nothing"),
        ("ring --set load", "KEY=VALUE"),
        ("ring --set duration_s=5 --set warmup_s=0", "no vehicle sent a task"),
        ("rign", "Did you mean 'ring'?"),
        ("trace.toml --set duration_s=50", "lasts 9 s"),
        ("trace.toml --set vehicles=5", "brings its own"),
        ("trace.toml --set rsus.sites.0.x_m=1e6", "no unit ever covers"),
    ],
)
@pytest.mark.parametrize("command", ["run", "compare --workers 1"])
def test_bad_input_gets_one_message_and_writes_nothing(offramp_says, tmp_path, command, rest, said):
    scenario = on_trace(tmp_path, {"car": dict.fromkeys(range(10), 0)}, [0])
    Path("trace.toml").write_text(scenario_toml(scenario, tmp_path), encoding="utf-8")
    status, out, messages = offramp_says(f"{command} {rest} --policy random --out results/x")
    assert (status, out) == (2, "")
    assert said in messages.splitlines()[-1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["trace.toml", "trace.xml"]


def test_help_loads_nothing_heavy():
    check = "import sys, offramp.cli.app; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", check], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "numba", "jax", "polars", "pydantic"} & set(loaded.stdout.split())
