"""Each way of simulating, against another version of offramp in the same run.

    python benchmarks/release.py CHECKOUT [--trace SCENARIO]

CHECKOUT is that version, such as release 0.1.0. SCENARIO is an imported trace that both can read,
which is run at load 2. The two take turns on one core, each case in a process of its own.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from processes import spread, timed

#: Prints the median microseconds for a task, over whole calls of `run` in a warm process.
WARM = """
import statistics, sys, time, numpy as np, offramp

class Plain(offramp.Policy):
    def choose(self, task, options):
        best = -1
        for index, option in enumerate(options):
            if option.available and (best < 0 or option.delay_s < options[best].delay_s):
                best = index
        return best

class Listening(Plain):
    def hear(self, outcome):
        self.last = outcome.fate

class Batched(offramp.BatchedPolicy):
    def choose_many(self, tasks, options):
        return np.where(options.available, options.delay_s, np.inf).argmin(axis=1)

def frozen():
    from offramp.policies import catalogue
    from offramp.policies.foresight.frozen import Frozen
    factory_for = getattr(catalogue, "factory_for", None) or catalogue.recipe_for  # in 0.1.0
    factory = factory_for("foresight", [offramp.load_scenario("ring-congested")])
    return Frozen(factory.build().network)

scenario, policy = offramp.load_scenario(sys.argv[1], eval(sys.argv[2])), eval(sys.argv[3])
each_us = []
for seed in range(8):
    started_s = time.perf_counter()
    tasks = sum(offramp.run(scenario, policy, seed=seed)["tasks_by_spell"])
    each_us.append(1e6 * (time.perf_counter() - started_s) / tasks)
print(statistics.median(each_us[1:]))
"""
COMMAND = "from offramp.cli.app import main; main()"
HOUR, MINUTES = {"duration_s": 3600}, {"duration_s": 240}


def in_checkout(checkout: Path, *arguments: str, **variables: str):
    path = os.pathsep.join(filter(None, [str(checkout / "src"), os.environ.get("PYTHONPATH")]))
    return timed([sys.executable, "-c", *arguments], PYTHONPATH=path, **variables)


def task_us(scenario: str, settings: dict, policy: str, checkout: Path) -> float:
    return float(in_checkout(checkout, WARM, scenario, repr(settings), policy).output)


def process_s(line: str, checkout: Path) -> float:
    return min(in_checkout(checkout, COMMAND, *line.split()).seconds for _ in range(3))


def first_use_s(line: str, checkout: Path) -> float:
    with TemporaryDirectory() as empty:
        return in_checkout(checkout, COMMAND, *line.split(), OFFRAMP_CACHE=empty).seconds


def cases(trace: str | None) -> dict[str, Callable[[Path], float]]:
    ring, run = partial(task_us, "ring-congested"), "run ring-congested --policy random"
    on_trace = partial(task_us, trace, {"load": 2}, "'least-delay'")
    return {
        "random, µs a task": partial(ring, HOUR, "'random'"),
        "least-delay, µs a task": partial(ring, HOUR, "'least-delay'"),
        "frozen foresight, µs a task": partial(ring, HOUR, "frozen()"),
        **({"least-delay on the trace, µs a task": on_trace} if trace else {}),
        "plain Python, µs a task": partial(ring, MINUTES, "Plain()"),
        "the same, hearing outcomes": partial(ring, MINUTES, "Listening()"),
        "batched, µs a task": partial(ring, MINUTES, "Batched()"),
        "offramp run, s": partial(process_s, run),
        "offramp check, s": partial(process_s, "check ring-congested"),
        "first use, s": partial(first_use_s, run),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--trace", metavar="SCENARIO")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    checkouts = given.checkout, Path(__file__).parents[1]
    print(f"{'':38}{'theirs':>8}{'ours':>8}   times as quick")
    for name, case in cases(given.trace).items():
        rounds = ([case(checkout) for checkout in checkouts] for _ in range(given.rounds))
        theirs, ours = zip(*rounds, strict=True)
        print(f"{name:38}{median(theirs):8.3f}{median(ours):8.3f}   {spread(theirs, ours)}")


if __name__ == "__main__":
    main()
