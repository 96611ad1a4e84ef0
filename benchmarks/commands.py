"""The commands that are not the event loop, as whole processes, on small and large inputs.

    python benchmarks/commands.py [--against OFFRAMP] [--only WORD]... [--cold]

Times are of the processor. Every command is run once before it is timed, unless it is large. With
`--against`, another release's command takes its turn at each. `--cold` also times the first
`collect` beside the first `run`, with nothing compiled.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from processes import ALL_CORES, OFFRAMP, Finished, timed

from offramp.cli.common import print_table

CITY = Path(__file__).parents[1] / "examples" / "city" / "fcd.xml.gz"
TRIP_S, HOUR_S = 500, 3600
#: By group, each command's name and words. Later ones read what earlier ones wrote.
COMMANDS = {
    "trace": {
        f"{command}, {size} trace": words.replace("SIZE", size).replace("UNITS", str(units))
        for size, units in {"small": 10, "large": 100}.items()
        for command, words in {
            "import": "import trace ../SIZE.csv --rsu-count UNITS --range-m 400 --out SIZE.toml"
            " --force",
            "check": "check SIZE.toml",
            "run": "run SIZE.toml --policy random",
        }.items()
    },
    "learn": {
        "collect": "collect ring-congested --out log.parquet --force",
        "collect, large": "collect ring-congested --episodes 300 --out more.parquet --force",
        "train on a log": "train log.parquet --out model.safetensors --force",
        "predict, large": "predict model.safetensors more.parquet --out scored.csv --force",
        "export": "export model.safetensors --out model.onnx --force",
    },
    "city": {
        "import, SUMO XML": f"import trace {CITY} --out city.toml --force",
        "forecast": f"forecast {CITY} --horizon-s 2",
    },
}


def write_trips(path: Path, samples: int) -> None:
    """An hour of winding trips, sampled each second, at the same density whatever their number."""
    import numpy as np
    import polars as pl

    rng, trips = np.random.default_rng(0), samples // TRIP_S
    heading = rng.uniform(0, 7, (trips, 1)) + rng.normal(0, 0.05, (trips, TRIP_S)).cumsum(axis=1)
    start = 35 * trips**0.5 * (rng.random((trips, 1)) + 1j * rng.random((trips, 1)))
    place = (start + (rng.uniform(5, 14, (trips, 1)) * np.exp(1j * heading)).cumsum(axis=1)).ravel()
    time_s = rng.integers(0, HOUR_S - TRIP_S, (trips, 1)) + np.arange(TRIP_S)
    columns = {"time": time_s.ravel(), "id": np.arange(trips).repeat(TRIP_S)}
    table = pl.DataFrame(columns | {"x": place.real, "y": place.imag}).sort("time")
    table.write_csv(path, float_precision=2)


def run(program: str, folder: Path, words: str, **environment: str) -> Finished:
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    return timed([program, *words.split()], ALL_CORES, **environment)


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, since a command's peak memory counts its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def task_us(scenario: Path) -> list[float]:
    """In a process that has started up: as the trace is first read, and once it is held."""
    import offramp

    offramp.run(scenario.with_name("warm.toml"), "random")
    times_us = []
    for _ in range(2):
        started_s = time.process_time()
        tasks = sum(offramp.run(scenario, "random")["tasks_by_spell"])
        times_us.append(1e6 * (time.process_time() - started_s) / tasks)
    return times_us


def ratios(ours: dict[str, Finished], folder: Path) -> Iterator[str]:
    if "collect" in ours:
        ratio = ours["collect, large"].peak_mb / ours["collect"].peak_mb
        yield f"Ten times the episodes take {ratio:.2f} times the memory."
    if "run, small trace" in ours:
        run(OFFRAMP, folder, f"import trace {CITY} --out warm.toml")
        small, large = (apart(task_us, folder / f"{size}.toml") for size in ("small", "large"))
        for how, this, that in zip(("With", "Without"), large, small, strict=True):
            yield (
                f"{how} its loading, a task of the large trace takes {this:.2f} µs,"
                f" which is {this / that:.2f} times one of the small."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", help="Another release's offramp command, by its full path.")
    parser.add_argument("--only", action="append", choices=[*COMMANDS, "none"])
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_args()
    programs = [OFFRAMP, *filter(None, [options.against])]
    groups = [group for group in COMMANDS if group in (options.only or COMMANDS)]
    rows, ours = [], {}
    with TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(programs))]
        for size, samples in {"small": 400_000, "large": 10_000_000}.items():
            if "trace" in groups:
                apart(write_trips, Path(scratch, f"{size}.csv"), samples)
        for name, words in (pair for group in groups for pair in COMMANDS[group].items()):
            for _ in range(1 if "large" in name else 2):
                done = [run(*pair, words) for pair in zip(programs, folders, strict=True)]
            ours[name] = done[0]
            rows.append([name, *(f"{one.cpu_s:.1f} s, {one.peak_mb:,.0f} MB" for one in done)])
            rows[-1] += [f"{done[0].cpu_s / other.cpu_s:.2f}" for other in done[1:]]
        for program, folder in zip(programs * options.cold, folders, strict=False):
            cache = {"OFFRAMP_CACHE": str(folder / "cache")}
            run(program, folder, "run ring-congested --policy random", **cache)
            words = "collect ring-congested --episodes 5 --out few.parquet --force"
            first, again = (run(program, folder, words, **cache) for _ in range(2))
            print(f"{program}: after run, collect compiles for {first.cpu_s - again.cpu_s:.1f} s")
        print(*ratios(ours, folders[0]), sep="\n")
        os.chdir(Path(scratch).parent)
    if rows:
        print_table(["Command", "offramp", *["The other", "Ratio"] * len(programs[1:])], rows)


if __name__ == "__main__":
    main()
