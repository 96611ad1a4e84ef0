"""Microseconds for one decision on one core, in the runtime, in ONNX Runtime and in C++.

    python benchmarks/runtime.py [MODEL]...

With no model it times foresight on `ring-congested` with every weight in use, which is the worst
case, since an export leaves out inputs whose weights are 0, and a briefly trained dmnet.
The runtime's figure is a whole `choose`: features from a broadcast, the network, the draw and the
bookkeeping. So are those of the whole client.
"""

import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime

import offramp
from offramp.cli.common import print_table
from offramp.engine.wiring import layout_of
from offramp.learning.export.writer import export
from offramp.models.file import ModelFile, write_model
from offramp.models.foresight import HEADS, INPUTS, Network, Scales
from offramp.models.observation import ROUTE_NAMES
from offramp.runtime import Client, Unit

T = TypeVar("T")

CHECK = Path(__file__).parents[1] / "examples" / "cpp" / "check.cpp"
DECISIONS, LONGEST_S = 20_000, 3.0
BUSY_LINK = {"uplink": {"wait_s": 0.05, "share": 0.7}, "downlink": {"wait_s": 0.01, "share": 0.4}}
BUSY_SERVERS = {"utilisation_pct": 40, "tasks_per_server": 2.5, "work_share": 0.8}
BROADCAST = {
    "vehicles": 1400,
    "recent_tasks": {"edge": 150, "cloud-rsu": 140, "cloud-cell": 60},
    **dict.fromkeys(["backhaul", "wan", "cell"], BUSY_LINK),
    **dict.fromkeys(["edge", "cloud"], BUSY_SERVERS),
    "units": {0: {"wlan": BUSY_LINK, "servers": BUSY_SERVERS, "price_s": 0.01}},
}


def full_foresight(observations: str) -> ModelFile:
    scenario = offramp.load_scenario("ring-congested", {"observations": observations})
    weights = np.random.default_rng(0).normal(0, 0.2, (len(ROUTE_NAMES), len(HEADS), len(INPUTS)))
    network = Network(weights, 5.0, Scales(30, 30, 6, 1, 400))
    return network.to_model({"layout": layout_of(scenario).to_json()})


def timed(
    decide: Callable[[], T], afterwards: Callable[[T], None] = lambda decision: None
) -> list[str]:
    times_us, until_s = [], time.monotonic() + LONGEST_S
    while len(times_us) < DECISIONS and time.monotonic() < until_s:
        began = time.perf_counter_ns()
        decision = decide()
        times_us.append((time.perf_counter_ns() - began) / 1000)
        afterwards(decision)
    return [f"{value:,.0f}" for value in np.percentile(times_us, [50, 99])]


def in_runtime(client: Client) -> list[str]:
    application = next(iter(client.model.metadata["layout"]["applications"]))
    units = [Unit(0, distance_m=80, coverage_left_s=9)]
    client.hear(BROADCAST)
    figures = timed(lambda: client.choose(application, upload_kb=22, units=units), client.report)
    assert not client.counters["safe_choices"]
    return figures


def while_swapping(path: Path) -> list[str]:
    """Another thread loads the file anew ten times a second."""
    client, done = Client(path, stale_after_s=60), threading.Event()

    def keep_swapping() -> None:
        while not done.wait(0.1):
            client.swap(path)

    swapper = threading.Thread(target=keep_swapping)
    swapper.start()
    try:
        return in_runtime(client)
    finally:
        done.set()
        swapper.join()


def in_onnx(path: Path, feed: Mapping[str, Any]) -> list[str]:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    return timed(lambda: session.run(None, feed))


def whole_client(path: Path, folder: Path) -> Iterator[tuple[str, ...]]:
    written = export(path, folder / "client.onnx", client=True, force=True)
    state, given = written["inputs"][2]["shape"], len(written["calls"]["choose"]["given"])
    feed = {"call": np.array(1), "time_s": np.array(0.0), "state": np.zeros(state)}
    figures = in_onnx(written["out"], feed | {"given": np.ones(given)})
    yield "ONNX Runtime, whole client", *figures, f"{written['bytes'] / 1000:,.1f}"

    written = export(path, folder / "policy.h", vectors=folder / "vectors.txt", force=True)
    subprocess.run(["c++", "-O2", "-I", folder, CHECK, "-o", folder / "check"], check=True)
    printed = subprocess.check_output([folder / "check", folder / "vectors.txt"], text=True)
    median_us = re.findall(r"([\d.]+) microseconds", printed)[0]
    yield "C++, whole client", median_us, "", f"{written['bytes'] / 1000:,.1f}"


def rows(name: str, path: Path, folder: Path) -> Iterator[tuple[str, ...]]:
    written = export(path, folder / "model.onnx", force=True)
    size_kb, onnx_kb = (f"{size / 1000:,.1f}" for size in (path.stat().st_size, written["bytes"]))
    yield name, "runtime", *in_runtime(Client(path, stale_after_s=60)), size_kb
    yield name, "runtime, while swapping", *while_swapping(path), size_kb
    feed = {p["name"]: np.full([1, *p["shape"][1:]], 0.5, p["type"]) for p in written["inputs"]}
    yield name, "ONNX Runtime", *in_onnx(written["out"], feed), onnx_kb
    yield from ((name, *row) for row in whole_client(path, folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = Path(scratch), {Path(text).stem: Path(text) for text in sys.argv[1:]}
        for seen in [] if models else ["broadcast", "client", "both"]:
            models[f"foresight, {seen}"] = path = folder / f"{seen}.safetensors"
            write_model(full_foresight(seen), path)
        if not sys.argv[1:]:
            brief = offramp.Schedule(rounds=0, episodes=5)
            models["dmnet"] = folder / "dmnet.safetensors"
            offramp.train("ring-congested", schedule=brief, out=models["dmnet"])
        table = [row for name, path in models.items() for row in rows(name, path, folder)]
    print_table(["Model", "In", "Median µs", "99th percentile µs", "File kB"], table, names=2)
    medians = [(row[0], float(row[2])) for row in table if row[1] == "runtime"]
    for name, median_us in medians[1:]:
        print(f"In the runtime, {name} takes {median_us / medians[0][1]:.2f} times the first")
