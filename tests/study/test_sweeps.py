import os
import signal
import threading
import time

import pytest
from polars.testing import assert_frame_equal
from worlds import on_trace, small_ring

import offramp
from offramp.study import jobs, store

MINE = """
import os, time
import offramp
from helper_{0} import OPTION

class Mine(offramp.Policy):
    def start(self, scenario, rng):
        time.sleep(float(os.environ.get("DAWDLE_S", 0)))
        if scenario.load == 3:
            raise ValueError("too much")

    def choose(self, task, options):
        return OPTION
"""


@pytest.fixture(autouse=True)
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path / "cache")


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / f"helper_{tmp_path.name}.py").write_text("OPTION = 2")
    (tmp_path / "own" / "mine.py").write_text(MINE.format(tmp_path.name))
    return f"{tmp_path}/own/mine.py:Mine"


@pytest.fixture
def simulated(monkeypatch):
    """The seeds of the runs simulated in this process. Ctrl-C comes at the seed in `stop`."""
    seeds, measure = type("Seeds", (list,), {"stop": None})(), jobs.measure

    def counting(replication, policy, **options):
        seed = replication.seed
        if seed == seeds.stop:
            raise KeyboardInterrupt
        seeds.append(seed)
        return measure(replication, policy, **options)

    monkeypatch.setattr(jobs, "measure", counting)
    return seeds


def sweep(policy="random", scenario=None, **options):
    options = {"seeds": 4, "workers": 1} | options
    return offramp.compare(scenario or small_ring(), [policy], **options)


def assert_same_runs(one, other):
    assert_frame_equal(
        one.runs.drop("tasks_per_s"), other.runs.drop("tasks_per_s"), check_exact=True
    )


def test_an_interrupted_sweep_finishes_only_what_is_missing(simulated, tmp_path, monkeypatch):
    simulated.stop = 2
    with pytest.raises(KeyboardInterrupt):
        sweep(out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    simulated.stop = None
    resumed = sweep()
    assert simulated == [0, 1, 2, 3]
    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path / "another")
    assert_same_runs(resumed, sweep())


def test_a_changed_trace_or_version_is_run_again(simulated, tmp_path, monkeypatch):
    for x_m, runs in [(0, 1), (0, 1), (10, 2)]:
        scenario = on_trace(tmp_path, {"car": dict.fromkeys(range(20), x_m)}, [0])
        sweep(scenario=scenario, seeds=1)
        assert len(simulated) == runs
    monkeypatch.setattr("offramp.scenario.fingerprints.code_digest", lambda: "another version")
    sweep(scenario=scenario, seeds=1)
    assert len(simulated) == 3


def test_a_changed_policy_file_is_run_again_even_after_an_interruption(simulated, mine, tmp_path):
    simulated.stop = 1
    with pytest.raises(KeyboardInterrupt):
        sweep(mine)
    path, simulated.stop = tmp_path / "own" / "mine.py", None
    path.write_text(path.read_text().replace("return OPTION", "return 0"))
    assert sweep(mine).runs["edge_pct"].to_list() == [100] * 4


def test_a_damaged_or_unwritable_store_does_no_harm(tmp_path, monkeypatch):
    expected = sweep()
    for path in (tmp_path / "cache" / "runs").iterdir():
        path.write_text('{"policy": "ran')
    assert_same_runs(sweep(), expected)
    monkeypatch.setattr(store, "cache_folder", lambda: path)  # a file, so nothing fits under it
    assert_same_runs(sweep(), expected)


def test_workers_change_nothing_and_a_failed_run_stops_no_other(mine):
    alone, together = (sweep(mine, vary={"load": [1, 3]}, workers=n, seeds=2) for n in (1, 2))
    assert_same_runs(alone, together)
    assert together.runs["point"].to_list() == [0, 0]
    assert [(failure["point"], failure["seed"]) for failure in together.failures] == [
        (1, 0),
        (1, 1),
    ]
    assert "mine.py, line 10: too much" in together.failures[0]["reason"]


def test_a_policy_that_exits_fails_only_its_own_runs():
    class Quitter(offramp.Policy):
        def choose(self, task, options):
            raise SystemExit("enough")

    found = offramp.compare(small_ring(), [Quitter(), "random"], seeds=1, workers=1)
    assert found.runs["policy"].to_list() == ["random"]
    assert "enough" in found.failures[0]["reason"]


def test_a_cluster_needs_no_shared_files_and_survives_a_killed_worker(mine, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    (tmp_path / "own" / "trace").mkdir()
    scenario = on_trace(tmp_path / "own" / "trace", {"car": dict.fromkeys(range(20), 0)}, [0])
    expected = sweep(mine, scenario, seeds=12)
    monkeypatch.setenv("DAWDLE_S", "0.3")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        victim, killed = min(client.run(os.getpid).values()), []

        def sabotage():
            deadline = time.monotonic() + 200
            while (
                not list((tmp_path / "cache").glob("runs/*.json")) and time.monotonic() < deadline
            ):
                time.sleep(0.02)
            (tmp_path / "own").rename(tmp_path / "gone")
            os.kill(victim, signal.SIGKILL)
            killed.append(len(list((tmp_path / "cache").glob("runs/*.json"))))

        (saboteur := threading.Thread(target=sabotage)).start()
        remote = sweep(mine, scenario, seeds=12, cluster=cluster.scheduler_address)
        saboteur.join()
    assert 0 < killed[0] < 12
    assert not remote.failures
    assert_same_runs(remote, expected)


def test_two_policy_files_each_get_their_own_helper(tmp_path):
    for option in (0, 2):
        (folder := tmp_path / f"v{option}").mkdir()
        (folder / "helper_twin.py").write_text(f"OPTION = {option}")
        (folder / "mine.py").write_text(MINE.format("twin"))
    files = [f"{tmp_path}/v{option}/mine.py:Mine" for option in (0, 2)]
    both = offramp.compare(small_ring(), files, seeds=1, workers=1)
    assert both.runs["edge_pct"].to_list() == [100, 0]
    (tmp_path / "v2" / "helper_twin.py").write_text("OPTION = 0  # edited")
    assert sweep(files[1], seeds=1).runs["edge_pct"].to_list() == [100]


def test_a_policy_object_carries_nothing_from_one_run_into_the_next():
    class Tiring(offramp.Policy):
        def __init__(self):
            self.sent = []

        def choose(self, task, options):
            self.sent.append(task.id)
            return int(len(self.sent) > 600)

    assert min(sweep(Tiring()).runs["edge_pct"]) > 20


def test_own_runs_outlive_a_failure_to_write_the_results(simulated, mine, tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("offramp.commands.compare.save_comparison", full_disk)
        with pytest.raises(OSError, match="No space"):
            sweep(mine, out=tmp_path / "out")
    sweep(mine)
    assert simulated == [0, 1, 2, 3]
    sweep(mine, seeds=1)  # once a sweep has ended, its runs are not trusted again
    assert simulated == [0, 1, 2, 3, 0]
