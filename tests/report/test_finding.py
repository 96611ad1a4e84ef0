"""The finding and the warnings say no more than the runs do, and no less."""

import html
import json
from itertools import permutations
from pathlib import Path

import polars as pl
import pytest
from worlds import on_trace, small_ring

import offramp
from offramp.cli.app import main
from offramp.report.finding import busiest_point, finding, paired_differences
from offramp.scenario.writer import scenario_toml
from offramp.study.points import describe_points, sweep_points

WARY = """
import offramp

class Wary(offramp.Policy):
    def cautions(self, scenario):
        return ["It is <new>.", *["It has not met this load."] * (scenario.load > 1)]

    def choose(self, task, options):
        return 2
"""


def made_up(missed_pct, failures=()):
    """`missed_pct` has each load's misses for each policy, by seed."""
    rows = [
        {"policy": policy, "point": point, "seed": seed, "missed_pct": float(missed)}
        | {"tasks": 100, "delay_s": 1.0, "energy_j": 1.0, "tasks_per_s": 1.0}
        for point, policies in enumerate(missed_pct.values())
        for policy, seeds in policies.items()
        for seed, missed in enumerate(seeds)
    ]
    points = [{"load": load} for load in missed_pct]
    return offramp.Comparison(small_ring(), points, pl.DataFrame(rows), {}, failures=list(failures))


def test_the_finding_is_of_the_whole_sweep_in_any_order():
    sweep = {load: {"rsu": [9, 10, 11], "cell": [100] * 3} for load in (2, 10, 20)}
    sweep[100] = {"rsu": [9, 10, 11], "cell": [1, 1, 1]}
    studies = [made_up(dict(order)) for order in permutations(sweep.items())]
    # By seed, the mean lead is 66.25, 65.25 and 64.25, and t is 4.303.
    assert set(map(finding, studies)) == {
        "Averaged over the 4 points, rsu misses 10.0% of tasks, 65.2 points fewer than the next"
        " best, cell (95% paired interval 62.8 to 67.7). The best policy changes: rsu at"
        " load = 2 to 20; cell at load = 100."
    }
    assert len({study.describe_point(busiest_point(study)) for study in studies}) == 1


def test_ties_and_noise_are_not_called_wins():
    sweep = {1: {"b": [0, 0], "a": [0, 0]}, 2: {"b": [1, 3], "a": [4, 1]}}
    assert finding(made_up(sweep)).endswith(
        "a and b tie at load = 1; b at load = 2. The lead at load = 2 is within noise."
    )


def test_points_of_several_keys_are_described_by_the_keys_that_matter():
    points = sweep_points({"load": [3, 1, 2], "model": ["queue", "fluid"]}, {})
    assert describe_points(points, [0, 2, 4]) == "model = queue"
    assert describe_points(points, [0, 2]) == "load = 1, 3 and model = queue"
    assert describe_points(points, [0, 3]) == "(load = 1, model = fluid), (load = 3, model = queue)"


def test_a_policy_with_failed_runs_is_not_named_best():
    failures = [{"policy": "frail", "point": 0, "seed": n, "reason": "It broke."} for n in (1, 2)]
    study = made_up({1: {"frail": [0], "sound": [5, 6, 7], "poor": [9, 9, 12]}}, failures)
    assert finding(study).startswith("At load = 1, sound misses 6.00% of tasks, 4.00 points fewer")
    assert "frail" not in str(paired_differences(study).rows())
    assert study.label("frail") == "frail ‡"
    assert "2 of frail's runs failed" in study.warnings[0]
    assert finding(made_up({1: {"frail": [0]}}, failures)).startswith("No policy is ranked")


def test_identical_runs_get_no_interval(tmp_path):
    (tmp_path / "tasks.csv").write_text(
        "time_s,vehicle,upload_kb,download_kb,work_gi,deadline_s\n1,car,1,1,1,9\n2,car,1,1,1e3,1"
    )
    scenario = on_trace(tmp_path, {"car": dict.fromkeys(range(20), 0)}, [0])
    settings = {"workload": {"kind": "table", "file": tmp_path / "tasks.csv"}}
    study = offramp.compare(scenario, ["edge", "cloud-cell"], settings=settings, seeds=3, workers=1)
    assert [(row["missed_ci"], row["delay_ci"]) for row in study.results] == [(None, None)] * 2
    assert "95%" not in finding(study)
    assert study.warnings[0].startswith("Every seed gave the same run of edge, cloud-cell")


@pytest.mark.parametrize(
    ("command", "caution"),
    [
        ("run --set load=2", "Wary: It has not met this load."),
        ("compare --vary load=2,1 --workers 1", "At load = 2: Wary: It has not met this load."),
    ],
)
def test_cautions_reach_every_reader(command, caution, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scenario = on_trace(tmp_path, {"car": dict.fromkeys(range(20), 0)}, [0, 9000])
    Path("town.toml").write_text(scenario_toml(scenario, tmp_path), encoding="utf-8")
    Path("wary.py").write_text(WARY)
    line = f"offramp {command} town.toml --policy wary.py:Wary --out out --json"
    monkeypatch.setattr("sys.argv", line.split())
    with pytest.raises(SystemExit):
        main()
    out, terminal = capsys.readouterr()
    warnings = json.loads(out)["warnings"]
    assert {caution, "Wary: It is <new>.", "No vehicle comes within range of 1 unit: u1."} <= {
        *warnings
    }
    assert offramp.load_comparison("out").warnings == warnings
    page = offramp.write_report("out", force=True).read_text(encoding="utf-8")
    assert all(text in terminal and html.escape(text, quote=False) in page for text in warnings)
