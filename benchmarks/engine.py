"""One simulated hour of ring-congested with 1,800 vehicles, on one core, against its peers.

The plain reference simulator is always timed. EdgeCloudSim is timed too when given a command line
that runs the same hour with its file logs off. It gets every core, for Java's own threads.
"""

import argparse
import json
import shlex
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from processes import ALL_CORES, OFFRAMP, offramp_run, timed

HOUR = ("ring-congested", "--set", "duration_s=3600")
REPEATS = 3

#: Prints the median tasks a second of warm runs, and how many tasks one run has.
WARM = """
import statistics, sys, offramp
from offramp.policies.catalogue import recipe_for
from offramp.policies.foresight.frozen import Frozen
hour = offramp.load_scenario("ring-congested", {"duration_s": 3600})
policy = recipe_for(sys.argv[1], [offramp.load_scenario("ring-congested")]).build()
policy = Frozen(policy.network) if sys.argv[1] == "foresight" else policy
runs = [offramp.run(hour, policy) for _ in range(6)][1:]
print(statistics.median(run["tasks_per_s"] for run in runs), sum(runs[0]["tasks_by_spell"]))
"""


def reference_tasks_per_s():
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from reference import Reference, choose_at_random

    import offramp

    minute = offramp.load_scenario("ring-congested", {"duration_s": 60, "warmup_s": 0})
    Reference(minute.model_copy(update={"duration_s": 1}), 0, choose_at_random).run()
    started_s = time.perf_counter()
    tasks = len(Reference(minute, 0, choose_at_random).run())
    return tasks / (time.perf_counter() - started_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edgecloudsim", metavar="COMMAND", help="with its policy RANDOM")
    parser.add_argument("--edgecloudsim-learned", metavar="COMMAND", help="with AI_BASED")
    commands = vars(parser.parse_args())

    # Children come first: one forked from a large parent would report the parent's memory.
    peers = {name: timed(shlex.split(line), ALL_CORES) for name, line in commands.items() if line}
    rates = {}
    for policy in ("random", "least-delay", "dmnet", "foresight"):
        rates[policy], tasks = map(
            float, timed([sys.executable, "-c", WARM, policy]).output.split()
        )
    whole = sorted(offramp_run(*HOUR, "--policy", "random") for _ in range(REPEATS))[REPEATS // 2]
    help_s = median(timed([OFFRAMP, "--help"]).seconds for _ in range(REPEATS))
    with TemporaryDirectory() as empty:
        cold = offramp_run(*HOUR, "--policy", "random", OFFRAMP_CACHE=empty)

    baselines = {"reference": reference_tasks_per_s()}
    baselines |= {name: tasks / peer.seconds for name, peer in peers.items()}
    for name, rate in (baselines | rates).items():
        ratios = "".join(f"{rate / other:8.1f} × {peer}" for peer, other in baselines.items())
        print(f"{name:22}{rate:12,.0f} tasks/s{1e6 / rate:8.2f} µs{ratios}")
    for name, process in (peers | {"offramp run": whole, "the same, first use": cold}).items():
        print(f"{name:22}{process.seconds:8.2f} s{process.peak_mb:8.0f} MB as a whole process")
    print(f"offramp run reports {json.loads(whole.output)['tasks_per_s']:,.0f} tasks/s")
    print(f"offramp --help takes {help_s:.2f} s")


if __name__ == "__main__":
    main()
