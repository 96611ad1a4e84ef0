"""Time and memory as the fleet and the run grow, and two workers against one."""

import argparse
import json
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

from processes import ALL_CORES, OFFRAMP, offramp_run, spread, timed

SWEEP_RUNS = 80, 320
RANDOM = ("ring-congested", "--policy", "random")


def city(vehicles: int) -> dict[str, object]:
    """A unit for every 50 vehicles. Shared links and the cloud grow from the preset's 1,800."""
    growth = vehicles / 1800
    return {
        "vehicles": vehicles,
        "mobility.speeds_kmh": ([60] * 5 + [40] * 4 + [20] * 2 + [40] * 4 + [60] * 5)
        * (vehicles // 1000),
        "cloud.servers": round(20 * growth),
        "links.backhaul.bandwidth_mbps": 1000 * growth,
        "links.wan.bandwidth_mbps": 50 * growth,
        "links.cell.bandwidth_mbps": 20 * growth,
    }


def simulate(hours: float, *, logged: bool = False, **settings: object) -> tuple[int, float, float]:
    """The tasks counted, the microseconds for each task, and the peak memory."""
    settings = {"duration_s": 3600 * hours} | settings
    sets = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    with TemporaryDirectory() as folder:
        process = offramp_run(*RANDOM, *sets, *(["--out", folder] if logged else []))
    result = json.loads(process.output)
    return result["tasks"], 1e6 / result["tasks_per_s"], process.peak_mb


def sweep_s(runs: int, workers: int) -> float:
    with TemporaryDirectory() as folder:
        # A name of its own keeps the runs from being found already done.
        sweep = [
            "--set",
            "duration_s=3600",
            "--set",
            f"name='{folder}'",
            "--seeds",
            str(runs),
        ]
        options = ["--workers", str(workers), "--out", folder]
        return timed([OFFRAMP, "compare", *RANDOM, *sweep, *options], ALL_CORES).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    repeats = range(parser.parse_args().rounds)
    offramp_run(*RANDOM)  # compiles, if need be
    cases = {
        "1,800 vehicles, 1 hour": partial(simulate, 1),
        "1,800 vehicles, 20 hours": partial(simulate, 20),
        "100,000 vehicles, 1 hour": partial(simulate, 1, **city(100_000)),
        "1,000,000 vehicles, 4 minutes": partial(simulate, 4 / 60, **city(1_000_000)),
        "2 hours, every task to Parquet": partial(simulate, 2, logged=True),
        "8 hours, every task to Parquet": partial(simulate, 8, logged=True),
    }
    rounds = [[case() for case in cases.values()] for _ in repeats]
    for name, runs in zip(cases, zip(*rounds, strict=True), strict=True):
        tasks, each_us, peak_mb = map(median, zip(*runs, strict=True))
        print(f"{name:34}{tasks:12,} tasks{each_us:7.2f} µs each{peak_mb:7.0f} MB")
    small_us, *large_us = ([runs[case][1] for runs in rounds] for case in (1, 2, 3))
    for each_us in large_us:
        print(f"A task of a large fleet takes {spread(each_us, small_us)} times as long")

    for runs in SWEEP_RUNS:
        one_s, two_s = zip(*([sweep_s(runs, n) for n in (1, 2)] for _ in repeats), strict=True)
        print(f"{runs} runs of an hour: {median(one_s):.1f} s on one worker, ", end="")
        print(f"{median(two_s):.1f} s on two, which is {spread(one_s, two_s)} times as quick")


if __name__ == "__main__":
    main()
