"""Time and memory as the fleet and the run grow, and two workers against one."""

import json
from tempfile import TemporaryDirectory

from processes import ALL_CORES, OFFRAMP, offramp_run, timed

RANDOM = ("ring-congested", "--policy", "random")
#: ring-congested has 1,800 vehicles and 40 units. Shared links and the cloud grow with the fleet.
GROWTH = 100_000 / 1800
CITY = {
    "vehicles": 100_000,
    "mobility.speeds_kmh": ([60] * 5 + [40] * 4 + [20] * 2 + [40] * 4 + [60] * 5) * 100,
    "cloud.servers": round(20 * GROWTH),
    "links.backhaul.bandwidth_mbps": 1000 * GROWTH,
    "links.wan.bandwidth_mbps": 50 * GROWTH,
    "links.cell.bandwidth_mbps": 20 * GROWTH,
}


def show(name, hours, *arguments, **settings):
    settings = {"duration_s": 3600 * hours} | settings
    sets = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    process = offramp_run(*RANDOM, *sets, *arguments)
    result = json.loads(process.output)
    print(
        f"{name:34}{result['tasks']:12,} tasks{1e6 / result['tasks_per_s']:7.2f} µs each"
        f"{process.peak_mb:7.0f} MB"
    )


def sweep_s(workers):
    with TemporaryDirectory() as folder:
        # A name of its own keeps the runs from being found already done.
        sweep = ["--set", "duration_s=3600", "--set", f"name='{folder}'", "--seeds", "80"]
        options = ["--workers", str(workers), "--out", folder]
        return timed([OFFRAMP, "compare", *RANDOM, *sweep, *options], ALL_CORES).seconds


def main():
    offramp_run(*RANDOM)  # compiles, if need be
    show("1,800 vehicles, 1 hour", 1)
    show("1,800 vehicles, 10 hours", 10)
    show("100,000 vehicles, 1 hour", 1, **CITY)
    for hours in (2, 8):
        with TemporaryDirectory() as folder:
            show(f"{hours} hours, every task to Parquet", hours, "--out", folder)
    one_s, two_s = sweep_s(1), sweep_s(2)
    print(f"80 runs of an hour: {one_s:.1f} s on one worker, {two_s:.1f} s on two")


if __name__ == "__main__":
    main()
