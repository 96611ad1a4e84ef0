"""One simulated hour of ring-congested with 1,800 vehicles, on one core, against its peers.

The plain reference simulator is always timed. EdgeCloudSim is timed too when given a command line
that runs the same hour with its file logs off. It runs on offramp's core, and again on all cores,
where Java picks another garbage collector. Everything takes turns, round after round, so that a
machine whose speed drifts favours nobody.
"""

import argparse
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from processes import ALL_CORES, OFFRAMP, ONE_CORE, Finished, offramp_run, spread, timed

HOUR = ("ring-congested", "--set", "duration_s=3600", "--policy", "random")
#: Each policy, and the one of EdgeCloudSim's that it is set against.
PEERS = {"random": "RANDOM", "least-delay": "RANDOM", "dmnet": "AI_BASED", "foresight": "AI_BASED"}
CORES = {"one core": ONE_CORE, "all cores": ALL_CORES}

#: Each prints its tasks a second.
WARM = """
import statistics, sys, offramp
from offramp.policies.catalogue import factory_for
from offramp.policies.foresight.frozen import Frozen
hour = offramp.load_scenario("ring-congested", {"duration_s": 3600})
policy = factory_for(sys.argv[1], [offramp.load_scenario("ring-congested")]).build()
policy = Frozen(policy.network) if sys.argv[1] == "foresight" else policy
runs = [offramp.run(hour, policy) for _ in range(6)][1:]
print(statistics.median(run["tasks_per_s"] for run in runs))
"""
REFERENCE = """
import time, offramp
from reference import Reference, choose_at_random
minute = offramp.load_scenario("ring-congested", {"duration_s": 60, "warmup_s": 0})
Reference(minute.model_copy(update={"duration_s": 1}), 0, choose_at_random).run()
started_s = time.perf_counter()
print(len(Reference(minute, 0, choose_at_random).run()) / (time.perf_counter() - started_s))
"""


def tasks_per_s(script: str, *arguments: str) -> float:
    tests = str(Path(__file__).parents[1] / "tests")
    script = f"import sys; sys.path.append({tests!r}){script}"
    return float(timed([sys.executable, "-c", script, *arguments]).output)


def measure(
    commands: Mapping[str, str | None], rounds: int
) -> tuple[dict[str, list[float]], dict[str, list[Finished]]]:
    """By name, a rate or a whole process for each round."""
    tasks = json.loads(offramp_run(*HOUR, "--set", "warmup_s=0").output)["tasks"]
    rates, processes = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        processes["offramp --help"].append(timed([OFFRAMP, "--help"]))
        processes["offramp run"].append(offramp_run(*HOUR))
        for peer, command in commands.items():
            for policy in (policy for policy in PEERS if PEERS[policy] == peer):
                rates[policy].append(tasks_per_s(WARM, policy))
            for where, cores in CORES.items() if command else ():
                process = timed(shlex.split(command), cores)
                processes[f"{peer}, {where}"].append(process)
                rates[f"{peer}, {where}"].append(tasks / process.seconds)
        rates["reference"].append(tasks_per_s(REFERENCE))
    with TemporaryDirectory() as empty:
        processes["on first use"].append(offramp_run(*HOUR, OFFRAMP_CACHE=empty))
    return rates, processes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edgecloudsim", metavar="COMMAND", help="with its policy RANDOM")
    parser.add_argument("--edgecloudsim-learned", metavar="COMMAND", help="with AI_BASED")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    commands = {"RANDOM": options.edgecloudsim, "AI_BASED": options.edgecloudsim_learned}
    rates, processes = measure(commands, options.rounds)

    for name, own in rates.items():
        print(f"{name:24}{median(own):12,.0f} tasks/s")
        for peer in rates if name in PEERS else ():
            if peer.startswith((PEERS[name], "reference")):
                print(f"    {spread(own, rates[peer])} × {peer}")
    seconds = {name: [run.seconds for run in runs] for name, runs in processes.items()}
    for name, runs in processes.items():
        print(f"{name:24}{median(seconds[name]):8.2f} s{median(r.peak_mb for r in runs):8.0f} MB")
        if name.startswith("RANDOM"):
            print(f"    {spread(seconds[name], seconds['offramp run'])} × offramp run")


if __name__ == "__main__":
    main()
