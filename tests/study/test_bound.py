import itertools
import json

import numpy as np
import pytest
from reference import choose_at_random
from typer.testing import CliRunner
from worlds import Script, measured, on_trace, outcomes_of, plain, small_ring

import offramp
from offramp import Action, Policy
from offramp.cli.app import app_of
from offramp.engine.replication import Replication
from offramp.mobility.coverage import serving_units
from offramp.mobility.motion import locate_many
from offramp.models.observation import NO_UNIT, Fate
from offramp.policies.rules import Constant, LeastDelay, Random
from offramp.scenario.writer import scenario_toml
from offramp.study.bounds import paths as paths_module
from offramp.study.bounds.paths import Paths, paths_of, stretches
from offramp.study.bounds.planner import plan_run
from offramp.study.bounds.prices import most_on_time
from offramp.study.bounds.units import ANY_UNIT, passed_units

EVERYWHERE = ["edge", "cloud-rsu", "cloud-cell", "local", "decline"]
STREET = {"kind": "3gpp", "model": "v2v-urban", "fading": "rayleigh"}
MASTS = [{"id": f"m{n}", "x_m": x_m, "y_m": 30} for n, x_m in enumerate([100, 900])]
CHANGES = [
    {"kind": "bandwidth", "link": "wlan", "factor": 3, "at_s": 2, "until_s": 5},
    {"kind": "bandwidth", "link": "cell", "factor": 0.3, "at_s": 1},
    {"kind": "outage", "rsu": "1", "at_s": 3, "until_s": 4},
]
RULES = {
    "queues": {},
    "windowed": {"links__model": "windowed"},
    "fifo": {"edge__discipline": "fifo", "cloud__discipline": "fifo"},
    "edf, aborts": {"edge__discipline": "edf", "abort_at_deadline": True},
    "by vehicle": {"edge__discipline": "by-vehicle"},
    "pool": {"edge__placement": "pool"},
    "nearest two": {"edge__placement": "choice", "edge__choices": 2, "rsus__range_m": 450},
    "every unit": {"edge__placement": "choice", "edge__choices": 4, "rsus__range_m": 450},
    "changes": {"changes": CHANGES},
    "slots": {"slot_s": 0.05, "abort_at_deadline": True},
    "slots, own links": {"slot_s": 0.05, "links__wlan__access": "dedicated"},
    "slots, shared air": {"slot_s": 0.05, "links__wlan__access": "shared"},
    "802.11p": {"links__wlan__access": "802.11p", "links__wlan__bandwidth_mbps": 3},
    "channel": {"links__wlan__channel": STREET, "links__cell__sites": MASTS, "rsus__height_m": 5},
    "speeds": {"actions": {"cpu_gips": [4, 30], "server_share": [0.5, 1]}},
    "backlogs": {"actions": {"backlog_share": [0.6, 1]}},
    "fractions": {"actions": {"fraction": [0, 1]}},
    "helpers": {"options": [*EVERYWHERE, "v2v"]},
}


class Taking(Policy):
    """Takes each task's given option, or the first that is available."""

    sees_more = "everything, for the test"

    def __init__(self, plan):
        self.plan = iter(plan)

    def choose(self, task, options):
        planned = next(self.plan)
        return planned if options[planned].available else [o.available for o in options].index(True)


class Packing(Policy):
    """Sends only what should be on time, which keeps every resource full of tasks that count."""

    def __init__(self, scenario):
        self.ranges = scenario.offered_ranges

    def choose(self, task, options):
        quick = [o._replace(available=o.available and o.delay_s < task.deadline_s) for o in options]
        if not any(option.available for option in quick):
            return EVERYWHERE.index("decline") + sum(o.route == 0 for o in options) - 1
        share = round(task.draw * 1000 % 1 * 2) / 2
        chosen = {key: low + share * (high - low) for key, (low, high) in self.ranges.items()}
        return Action(choose_at_random(task, quick), **chosen)


def overloaded(**settings):
    usual = {
        "vehicles": 60,
        "load": 20,
        "duration_s": 8,
        "warmup_s": 1,
        "options": EVERYWHERE,
        "workload": {"earliest_start_s": 0, "latest_start_s": 0},
        "onboard__core_gips": 7,
        "links__model": "queue",
        "links__wlan__bandwidth_mbps": 3,
    }
    return small_ring(**usual | settings)


def assert_allows(scenario, policy, seed):
    """The bound must allow the very tasks that a run had on time, each by the option that it took.

    That is far sharper than comparing the totals.
    """
    replication, outcomes = Replication(scenario, seed), outcomes_of(scenario, policy, seed)
    paths = paths_of(replication, next(stretches(replication)))
    fared = outcomes[paths.rows.task]
    taken = (fared.fate == Fate.ON_TIME) & (fared.option == paths.rows.option)
    on_time = np.count_nonzero(outcomes.fate == Fate.ON_TIME)
    allowed = most_on_time(Paths(paths.rows[taken], paths.uses[taken]), scenario.slot_s)
    assert allowed == pytest.approx(on_time, abs=1e-6)
    return on_time


def test_tasks_that_no_route_could_finish_in_time_are_all_missed():
    assert offramp.miss_bound_pct(plain(app__deadline_s=0.4)) == 100
    assert offramp.miss_planned_pct(plain(app__deadline_s=0.4)) == 100


def test_twice_the_work_that_fits_misses_half():
    scenario = plain(
        vehicles=20,
        duration_s=300,
        options=["edge", "decline"],
        app__work_gi=0.1,
        app__upload_kb=1,
        app__download_kb=1,
        workload__spread_pct=0,
    )
    fit_pct = 100 * (300 + 2) / 0.1 / offramp.run(scenario, "edge")["tasks"]
    assert offramp.miss_bound_pct(scenario) == pytest.approx(100 - fit_pct, abs=0.3)
    assert offramp.miss_planned_pct(scenario) == pytest.approx(100 - fit_pct, abs=3)


def test_a_burst_counts_though_the_mean_load_is_light():
    # Each needs 0.1 s of the server within 2 s, so 20 fit.
    scenario = plain(options=["edge"], duration_s=100, app__work_gi=0.1)
    tasks = Script(scenario, [10.0] * 60, upload_kb=0, download_kb=0).requests
    assert 20 <= most_on_time(paths_of(Replication(scenario, 0), tasks), None) < 24


@pytest.mark.parametrize(("seed", "rules"), [*enumerate(RULES)], ids=RULES)
def test_no_policy_or_plan_beats_it(tmp_path, seed, rules):
    (tmp_path / "cost.py").write_text("def waiting(task):\n    return task.backlog_kb\n")
    waiting = {"objective": {"file": tmp_path / "cost.py", "function": "waiting"}}
    scenario = overloaded(**RULES[rules], **waiting if rules == "backlogs" else {})
    assert assert_allows(scenario, Packing(scenario), seed) > 100
    bound_pct = offramp.miss_bound_pct(scenario, seed=seed)
    policies = ["least-delay", "random", "bandit", "moving-average", *EVERYWHERE[:-1]]
    missed = {name: offramp.run(scenario, name, seed=seed)["missed_pct"] for name in policies}
    planned_pct = offramp.miss_planned_pct(scenario, min(missed, key=missed.get), seed=seed)
    assert bound_pct <= planned_pct <= min(missed.values())
    assert bound_pct > 10 or rules in ("speeds", "helpers", "fractions", "backlogs")


def test_it_holds_over_a_measured_link(tmp_path):
    quick = measured(tmp_path, rtt_s=np.full(50, 0.01))
    scenario = overloaded(load=2, links__cell={"bandwidth_mbps": 0.01, "channel": quick})
    assert assert_allows(scenario, Constant("cloud-cell"), 0) > 10


def wandering(folder, **settings):
    """Quick vehicles, with gaps and teleports, among units that overlap and leave holes."""
    rng, paths = np.random.default_rng(1), {}
    for vehicle in range(30):
        steps = rng.normal(rng.uniform(-40, 40), 20, 12) + 200 * (rng.random(12) < 0.05)
        xs, seen = rng.uniform(0, 400) + np.cumsum(steps), rng.random(12) > 0.05
        paths[vehicle] = {t: (xs[t], vehicle) for t in range(12) if seen[t]}
    return on_trace(folder, paths, [0, 60, 90, 300, 420], **settings)


def test_it_holds_where_results_follow_the_vehicle(tmp_path):
    scenario = wandering(
        tmp_path, options=EVERYWHERE, load=3, app__work_gi=0.1, app__download_kb=300
    )
    assert assert_allows(scenario, Packing(scenario), 0) > 100


@pytest.mark.parametrize("road", ["trace", "ring"])
def test_every_unit_that_serves_a_vehicle_is_found(tmp_path, road):
    scenario = wandering(tmp_path) if road == "trace" else overloaded(duration_s=300, load=0.5)
    replication = Replication(scenario, 0)
    tasks, traffic = next(stretches(replication)), replication.traffic
    found = passed_units(replication, tasks, tasks.time_s.copy(), tasks.time_s + 2)
    assert (found[:, 1] != NO_UNIT).any()
    assert (found[:, 1] == NO_UNIT).mean() > 0.5
    for later_s in np.linspace(0, 2, 200):
        place, _ = locate_many(traffic.vehicles, tasks.vehicle, tasks.time_s + later_s)
        unit = serving_units(traffic.coverage, place.x_m, place.y_m)[:, None]
        assert ((found == unit) | (found == ANY_UNIT) | (unit == NO_UNIT)).any(axis=1).all()


def test_it_and_the_planner_bracket_the_optimum_of_tiny_worlds():
    rng, options, proved = np.random.default_rng(0), ["edge", "cloud-cell", "decline"], 0
    for rules in ("queues", "fifo", "edf, aborts", "slots", "windowed"):
        scenario = plain(options=options, duration_s=2, **RULES[rules])
        times_s = np.sort(rng.integers(0, 10, 5)) * 0.05
        sizes = {"upload_kb": (20, 300), "download_kb": (20, 200), "work_gi": (0.3, 1)}
        columns = {key: rng.uniform(*ends, 5) for key, ends in sizes.items()}
        workload = Script(scenario, times_s, deadline_s=rng.uniform(0.9, 1.4, 5), **columns)
        columns = {key: workload.requests[key] for key in (*sizes, "deadline_s")}
        best = max(
            sum(outcomes_of(scenario, Taking(plan), at=times_s, **columns).fate == Fate.ON_TIME)
            for plan in itertools.product(range(3), repeat=5)
        )
        replication = Replication(scenario, 0, workload=workload)
        most = most_on_time(paths_of(replication, workload.requests), scenario.slot_s)
        planned = 5 - plan_run(replication, LeastDelay()).missed.sum()
        assert planned <= best <= most + 1e-9
        proved += 5 - most
    assert proved >= 2


@pytest.mark.parametrize("seen", [{"telemetry_age_s": 0.5}, {"observations": "client"}])
def test_the_plan_does_as_well_when_any_policy_plays_it(monkeypatch, seen):
    monkeypatch.setattr(paths_module, "MOST_PATHS", 5000)  # so that there are several stretches
    scenario = overloaded(**seen)
    fared = plan_run(Replication(scenario, 0), LeastDelay())
    replayed = offramp.run(scenario, Taking(fared.option))["missed_pct"]
    assert replayed == pytest.approx(100 * fared.missed.sum() / fared.counted.sum())
    assert offramp.miss_bound_pct(scenario) < replayed
    assert replayed < offramp.run(scenario, "least-delay")["missed_pct"] - 5


def test_a_start_that_cannot_be_bettered_keeps_its_own_choices():
    scenario = plain(vehicles=5, duration_s=100, load=0.1, telemetry_age_s=0.5, app__deadline_s=5)
    fared = plan_run(Replication(scenario, 0), Random())
    assert not fared.missed.any()
    assert list(fared.option) == list(outcomes_of(scenario, Random()).option)


def test_compare_gives_both_ends(tmp_path):
    (tmp_path / "w.toml").write_text(scenario_toml(overloaded(), tmp_path))
    words = "--policy edge --policy least-delay --vary load=10,20 --seeds 2 --workers 1 --bound"
    command = ["compare", str(tmp_path / "w.toml"), *words.split(), "--json"]
    printed = CliRunner().invoke(app_of(), [*command, "--out", str(tmp_path / "out")]).stdout
    rows = json.loads(printed)["results"]
    assert all(0 < r["missed_bound_pct"] < r["missed_planned_pct"] < r["missed_pct"] for r in rows)
    assert rows[-1]["missed_planned_pct"] == pytest.approx(
        np.mean([offramp.miss_planned_pct(overloaded(), seed=seed) for seed in range(2)])
    )
    stored = offramp.load_comparison(tmp_path / "out")
    assert stored.planned_pct[-1] == rows[-1]["missed_planned_pct"]
    assert "Planned (%)" in (tmp_path / "out" / "tables" / "results.csv").read_text()


def test_task_graphs_are_refused_before_anything_runs():
    with pytest.raises(offramp.InputError, match="does not cover task graphs"):
        offramp.compare("perception", ["foresight"], bound=True)
