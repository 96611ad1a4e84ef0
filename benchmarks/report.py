"""`offramp report` as a whole process, and what watching a run for the report costs."""

import argparse
import shutil
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from processes import ALL_CORES, OFFRAMP, spread, timed

import offramp
from offramp.engine.replication import Replication
from offramp.policies.rules import Random
from offramp.study.replay import MANY_TASKS
from offramp.study.summary import measure

POLICIES = ("least-delay", "bandit", "game", "random", "edge", "cloud-rsu", "cloud-cell")
STUDY = ["ring-congested", "--vary", "vehicles=600,1000,1400,1800,2200"]
STUDY += [word for policy in POLICIES for word in ("--policy", policy)]


def report_s(program: str, folder: Path, *, redraw: bool = False) -> float:
    if redraw:
        shutil.rmtree(folder / "figures")
    return timed([program, "report", str(folder), "--force"], ALL_CORES).seconds


def run_s(replication: Replication, watch: int) -> float:
    started_s = time.process_time()
    measure(replication, Random(), watch=watch)
    return time.process_time() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--against", help="Another release's offramp command, to take turns with.")
    options = parser.parse_args()
    rounds = range(options.rounds)
    with TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
        cases = {
            "figures kept": lambda: report_s(OFFRAMP, ours),
            "figures drawn": lambda: report_s(OFFRAMP, ours, redraw=True),
        }
        timed([OFFRAMP, "compare", *STUDY, "--out", str(ours)], ALL_CORES)
        if options.against:
            timed([options.against, "compare", *STUDY, "--out", str(theirs)], ALL_CORES)
            cases["the other release"] = lambda: report_s(options.against, theirs)
        times_s = [*zip(*([case() for case in cases.values()] for _ in rounds), strict=True)]
        for name, its in zip(cases, times_s, strict=True):
            print(f"report, {name:18}{median(its):6.2f} s, {spread(its, times_s[-1])} of the last")
        print(f"The page has {(ours / 'report.html').stat().st_size / 1e6:.1f} MB")

    replication = Replication(offramp.load_scenario("ring-congested", {"duration_s": 3600}), 0)
    run_s(replication, MANY_TASKS)  # compiles, if need be
    plain_s, watched_s = zip(
        *([run_s(replication, n) for n in (0, MANY_TASKS)] for _ in rounds), strict=True
    )
    more_s = median(watched_s) - median(plain_s)
    print(f"A watched hour takes {more_s:.2f} s more, {spread(watched_s, plain_s)} times as long")


if __name__ == "__main__":
    main()
