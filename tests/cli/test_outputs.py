"""No command replaces an input, shares an output, or leaves anything in a rerun's way."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import polars as pl
import psutil
import pytest
from worlds import small_ring

import offramp
from offramp.files.outputs import atomic_write, claim

TRACE = "id,time_s,x_m,y_m\n" + "".join(f"car,{t},{10 * t},0\n" for t in range(30))
TASKS = {"time_s": [1.0, 2.0], "vehicle": ["car"] * 2, "application": ["infotainment"] * 2}
READER = """
import offramp

class Reader(offramp.Policy):
    def start(self, scenario, rng):
        try:
            open("out/tables/results.csv").close()
        except ValueError:
            pass

    def choose(self, task, options):
        return 2
"""
STUCK = """
import os, time
import offramp

class Stuck(offramp.Policy):
    def start(self, scenario, rng):
        if scenario.duration_s > 1:
            os.write(1, b"%d\\n" % os.getpid())
            time.sleep(600)

    def choose(self, task, options):
        return 2
"""


@pytest.fixture
def town(offramp_says):
    Path("raw.csv").write_text(TRACE)
    Path("sites.csv").write_text("id,x_m,y_m\nwest,100,0\n")
    pl.DataFrame(TASKS).write_parquet("tasks.parquet")
    line = "import trace raw.csv --rsus sites.csv --tasks tasks.parquet --out town.toml"
    assert offramp_says(line)[0] == 0


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "line",
    [
        "compare town.toml --policy random --out .",
        "run town.toml --policy random --out .",
        "import trace raw.csv --out raw.csv",
        "import trace town.trace.parquet --out town.toml",
        "import sites sites.csv --out sites.csv",
        "collect town.toml --out tasks.parquet",
        "train town.toml --out town.trace.parquet",
        "predict model raw.csv --out raw.csv",
    ],
)
def test_an_input_is_not_replaced(town, offramp_says, line):
    before = contents()
    status, _, message = offramp_says(f"{line} --force")
    assert (status, contents()) == (2, before)
    assert "is an input" in message


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(
    ("line", "source", "output"),
    [
        ("run town.toml --policy random --out out", "town.toml", "out/scenario.toml"),
        ("run town.toml --policy own.py:Reader --out out", "own.py", "out/report.html"),
        ("run town.toml --policy raw.csv --out out", "raw.csv", "out/runs.parquet"),
        ("check town.toml --map map.png", "town.trace.parquet", "map.png"),
        ("import trace raw.csv --rsus sites.csv --out new.toml", "sites.csv", "new.trace.parquet"),
        ("forecast raw.csv --horizon-s 1 --out out", "raw.csv", "out/forecasts.parquet"),
        ("export raw.csv --out model.onnx", "raw.csv", "model.onnx"),
    ],
)
def test_nor_through_a_link(town, offramp_says, link, line, source, output):
    Path("own.py").write_text(READER)
    Path("out").mkdir()
    link(Path(source).absolute(), output)
    before = contents()
    status, _, message = offramp_says(f"{line} --force")
    assert (status, contents()) == (2, before)
    assert f"{source} is an input" in message


def test_nor_is_a_file_that_a_policy_reads(town, offramp_says):
    Path("own.py").write_text(READER)
    Path("out/tables").mkdir(parents=True)
    Path("out/tables/results.csv").write_text("mine")
    assert (
        "is an input" in offramp_says("run town.toml --policy own.py:Reader --out out --force")[2]
    )
    assert Path("out/tables/results.csv").read_text() == "mine"


def test_only_our_own_stale_files_are_removed(town):
    for _ in range(2):
        offramp.compare(small_ring(), ["random"], seeds=1, out=".", force=True)
    assert pl.read_parquet("tasks.parquet").to_dict(as_series=False) == TASKS
    offramp.run(small_ring(), "random", out="out")
    offramp.compare(small_ring(), ["random"], seeds=1, out="out", force=True)
    assert not Path("out/tasks.parquet").exists()


def test_a_killed_sweep_leaves_no_worker_and_frees_its_folder(town, offramp_says):
    Path("own.py").write_text(STUCK)
    line = "compare town.toml --policy own.py:Stuck --vary load=1,2 --workers 2 --out out"
    command = [sys.executable, "-c", "from offramp.cli.app import main; main()", *line.split()]
    again = "run town.toml --policy random --out out"
    with subprocess.Popen(command, stdout=subprocess.PIPE) as first:
        try:
            workers = [psutil.Process(int(first.stdout.readline())) for _ in range(2)]
            refused = offramp_says(f"{again} --force")
        finally:
            first.kill()
        assert first.stdout.read() == b""  # which returns once no process holds the pipe
    assert first.pid not in [worker.pid for worker in workers]
    assert "Another command is writing out" in refused[2]
    assert offramp_says(again)[0] == 0
    assert not list(Path().rglob(".offramp-*"))


@pytest.mark.parametrize("room_bytes", [100, 20_000])
def test_a_lack_of_room_is_one_error_and_leaves_nothing(tmp_path, room_bytes):
    offramp.run(small_ring(), "random")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as raised:
            offramp.run(small_ring(), "random", out=tmp_path / "new" / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(tmp_path / "new" / "out")
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with claim(path := tmp_path / "out", force=False):
        path.write_text("mine")
        with (
            pytest.raises(offramp.InputError, match="already exists"),
            atomic_write(path, force=False) as draft,
        ):
            draft.write_text("ours")
    assert path.read_text() == "mine"


def test_a_pipe_is_not_replaced(town, offramp_says):
    os.mkfifo("pipe.csv")
    assert "a pipe" in offramp_says("import sites sites.csv --out pipe.csv --force")[2]
