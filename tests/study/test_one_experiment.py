"""Whatever changes on disk or in a policy's modules, a sweep's runs are of one experiment."""

import importlib
import os
import sys
from pathlib import Path

import pytest
from worlds import on_trace, small_ring

import offramp
from offramp.arrays.addresses import compile_at
from offramp.study import cluster, jobs, store

POLICY = """
import functools, itertools, os, random
from pathlib import Path
import numpy as np
import offramp
HERE = Path(__file__).parent
{top}

class Mine(offramp.Policy):
    seen = []

    def start(self, scenario, rng):
        self.option = {option}

    def choose(self, task, options):
        return self.option
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def at_seed(monkeypatch):
    """What to do, once, as the run of a seed begins. `ran` lists the runs' seeds."""
    actions, measure = type("Actions", (dict,), {"ran": []})(), jobs.measure

    def meddling(replication, policy, **options):
        seed = replication.seed
        actions.pop(seed, lambda: None)()
        actions.ran.append(seed)
        return measure(replication, policy, **options)

    monkeypatch.setattr(jobs, "measure", meddling)
    return actions


def write_policy(option, top="", name="mine.py"):
    Path(name).write_text(POLICY.format(option=option, top=top))
    return f"{name}:Mine"


def edge_shares(*policies, scenario=None, **options):
    options = {"seeds": 3, "workers": 1} | options
    study = offramp.compare(scenario or small_ring(vehicles=20), policies, **options)
    assert not study.failures
    return study.runs["edge_pct"].to_list()


def edit(name, text):
    """As an editor would, which is another process."""
    os.system(f"printf '{text}' > {name}")


def set_option(option):
    edit("option1", f"a\n{option}")
    edit("option1.py", f"OPTION = {option}")


def interrupt():
    raise KeyboardInterrupt


def test_saving_the_code_changes_only_the_next_sweep(at_seed):
    Path("options").mkdir()
    Path("options/chosen.py").write_text("OPTION = 0")
    mine = write_policy("Mine.seen.append(1) or OPTION", "from options.chosen import OPTION")
    at_seed[0] = lambda: edit("options/chosen.py", "OPTION = 2")
    at_seed[1] = lambda: edit("mine.py", "half saved")
    assert edge_shares(mine) == [100] * 3
    assert edge_shares(write_policy("OPTION", "from options.chosen import OPTION")) == [0] * 3


READERS = {
    "in start": ("int(Path('option' + str(1)).read_text()[2:])", ""),
    "on import": ("OPTION", "OPTION = int(Path('option' + str(1)).read_text()[2:])"),
    "late import": ("importlib.import_module('option' + str(1)).OPTION", "import importlib"),
    "natively": ("pl.scan_csv(str(HERE / 'option1')).collect().item()", "import polars as pl"),
}
NATIVE_ON_IMPORT = "import polars as pl\nOPTION = pl.scan_csv('option1').collect().item()"


def test_a_file_read_natively_on_import_is_read_again_for_the_next_sweep():
    mine = write_policy("OPTION", NATIVE_ON_IMPORT)
    for option, share in (0, 100), (2, 0):
        set_option(option)
        assert edge_shares(mine) == [share] * 3


@pytest.mark.parametrize("how", READERS)
def test_resuming_heeds_a_file_that_the_policy_reads(at_seed, how):
    mine = write_policy(*READERS[how])
    set_option(0)
    at_seed[2] = interrupt
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            edge_shares(mine)
        at_seed[2] = interrupt
    assert at_seed.ran == [0, 1]
    at_seed.clear()
    set_option(2)
    assert edge_shares(mine) == [0] * 3


def test_resuming_heeds_an_environment_variable(at_seed, monkeypatch):
    mine = write_policy("int(os.environ.get('OPTION', 0))")
    at_seed[2] = interrupt
    with pytest.raises(KeyboardInterrupt):
        edge_shares(mine)
    monkeypatch.setenv("OPTION", "2")
    assert edge_shares(mine) == [0] * 3


@pytest.mark.parametrize("how", READERS)
def test_editing_that_file_stops_the_sweep(at_seed, how):
    mine = write_policy(*READERS[how])
    set_option(0)
    at_seed[1] = lambda: set_option(2)
    with pytest.raises(offramp.InputError, match=r"option1(\.py)? changed"):
        edge_shares(mine)
    assert edge_shares(mine) == [0] * 3


def test_a_policy_may_write_files_of_its_own():
    top = """
import polars as pl
def note(rng):
    pl.DataFrame({"draw": [rng.random()]}).write_parquet("log.parquet")
    Path("scratch").write_text(str(rng.random()))
    return Path("scratch").read_text()
"""
    for _ in range(2):
        assert edge_shares(write_policy("note(rng) and 0", top)) == [100] * 3


def test_a_replaced_trace_stops_the_sweep_and_spoils_no_stored_run(at_seed, tmp_path):
    def place_car(x_m):
        return on_trace(tmp_path, {"car": dict.fromkeys(range(20), x_m), "b": {0: 0, 1: 0}}, [0])

    scenario = place_car(1000)
    Path("trace.xml").rename("far.xml")
    place_car(0)
    at_seed[1] = lambda: os.system("cp far.xml trace.xml")
    with pytest.raises(offramp.InputError, match=r"trace\.xml changed"):
        edge_shares("edge", scenario=scenario)
    assert edge_shares("edge", scenario=place_car(0)) == [100] * 3
    assert at_seed.ran == [0, 1, 1, 2]


#: Each gives 0 the first time, and more after that.
COUNTERS = {
    "class attribute": ("self.seen.append(1) or len(self.seen) - 1", ""),
    "new class attribute": ("(getattr(Mine, 'n', 0), setattr(Mine, 'n', 2))[0]", ""),
    "global": ("bump()", "N = -1\ndef bump():\n    global N\n    N += 1\n    return N"),
    "array": ("int(np.add(N, 1, out=N)[0])", "N = np.array([-1])"),
    "default": ("bump()", "def bump(seen=[]):\n    seen.append(1)\n    return len(seen) - 1"),
    "closure": ("bump()", "bump = (lambda seen: lambda: seen.append(1) or len(seen) - 1)([])"),
    "cache": ("table().append(1) or len(table()) - 1", "table = functools.cache(lambda: [])"),
    "helper": ("tally.SEEN.append(1) or len(tally.SEEN) - 1", "import tally"),
}


@pytest.mark.parametrize("form", ["file", "object"])
@pytest.mark.parametrize("kind", COUNTERS)
def test_nothing_carries_from_seed_to_seed(kind, form, tmp_path, monkeypatch):
    Path("tally.py").write_text("SEEN = []")
    policy = write_policy(*COUNTERS[kind], name="counting.py")
    if form == "object":
        monkeypatch.syspath_prepend(tmp_path)
        policy = importlib.import_module("counting").Mine()
    try:
        assert edge_shares(policy) == [100] * 3
    finally:
        sys.modules.pop("counting", None)
        sys.modules.pop("tally", None)


def test_nor_does_what_cannot_be_copied_or_is_imported_late():
    Path("late.py").write_text("SEEN = []")
    late = "__import__('late').SEEN.append(1) or len(__import__('late').SEEN) - 1"
    assert edge_shares(write_policy(late)) == [100] * 3
    assert edge_shares(write_policy("next(N)", "N = (n for n in range(9))")) == [100] * 3


def test_the_calling_program_keeps_its_own_helper(tmp_path, monkeypatch):
    Path("v2").mkdir()
    Path("v2/shared.py").write_text("OPTION = 2")
    Path("shared.py").write_text("OPTION = 0\nSEEN = []")
    monkeypatch.syspath_prepend(tmp_path)
    ours = importlib.import_module("shared")
    try:
        far = write_policy("shared.OPTION", "import shared", "v2/mine.py")
        near = write_policy("shared.SEEN.append(1) or len(shared.SEEN) - 1", "import shared")
        assert edge_shares(far, near) == [0] * 3 + [100] * 3
        assert (sys.modules["shared"], ours.SEEN) == (ours, [])
    finally:
        del sys.modules["shared"]


def test_the_global_generators_follow_the_seed():
    mine = write_policy("int(random.random() + np.random.random())")
    shares = edge_shares(mine, seeds=8)
    alone = [offramp.run(small_ring(vehicles=20), mine, seed=n)["edge_pct"] for n in range(8)]
    assert shares == alone
    assert set(shares) == {0, 100}


def test_a_policy_that_changes_nothing_is_imported_and_compiled_once(capsys):
    Path("quick.py").write_text(
        "import numpy as np, offramp\nprint('imported')\nCOST = np.array([2.0, 1.0, 3.0])\n"
        "class Quick(offramp.CompiledPolicy):\n"
        "    def choose(self, task, options):\n        return int(COST.argmin())"
    )
    compilations = compile_at.cache_info().misses
    assert edge_shares("quick.py:Quick", write_policy(0)) == [0] * 3 + [100] * 3
    assert capsys.readouterr().err.count("imported") == 1
    assert compile_at.cache_info().misses == compilations + 1


@pytest.fixture
def threaded_worker():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=1, threads_per_worker=4, **options) as one:
        yield {"cluster": one.scheduler_address}


def test_a_threaded_worker_keeps_policies_apart(threaded_worker, tmp_path, monkeypatch):
    scenario = on_trace(tmp_path, {"car": dict.fromkeys(range(20), 0)}, [0])
    policies, packed, pack = [], [], cluster._pack
    for option in (0, 2):
        Path(f"v{option}").mkdir()
        Path(f"v{option}/helper.py").write_text(f"OPTION = {option}")
        late = "time.sleep(0.05) or __import__('helper').OPTION"
        policies.append(write_policy(late, "import helper, time", f"v{option}/mine.py"))
    monkeypatch.setattr(cluster, "_pack", lambda *given: packed.append(given) or pack(*given))
    study = offramp.compare(
        scenario, policies, vary={"load": [1, 2, 3]}, seeds=2, **threaded_worker
    )
    assert study.runs["edge_pct"].to_list() == [100, 100, 0, 0] * 3
    assert len(packed) == 1


def test_a_worker_with_another_copy_of_a_policys_file_is_refused(threaded_worker, monkeypatch):
    mine = write_policy("int((HERE / 'choice').read_text())")
    Path("choice").write_text("2")
    software = cluster._software()
    monkeypatch.setattr(cluster, "_software", lambda: edit("choice", "0") or software)
    with pytest.raises(offramp.InputError, match="a worker lacks your version"):
        edge_shares(mine, seeds=1, **threaded_worker)


def test_a_worker_with_another_python_is_refused(threaded_worker, monkeypatch):
    versions = cluster.versions() | {"python": "3.99.1"}
    monkeypatch.setattr(cluster, "versions", lambda: versions)
    with pytest.raises(offramp.InputError, match=r"A worker has python 3\.\d+, not 3\.99\."):
        edge_shares("random", **threaded_worker)
