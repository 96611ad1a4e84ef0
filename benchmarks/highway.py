"""The highway, with all its radio on, against the plain ring: speed, and memory as the run grows.

`engine.py` sets the ring against EdgeCloudSim. Give this the same command line to time it here too.
"""

import argparse
import json
import shlex
from collections import defaultdict
from statistics import median

from engine import HOUR, tasks_per_s
from processes import offramp_run, spread, timed

CASES = [("ring-congested", "random"), ("highway", "random"), ("highway", "least-delay")]
#: Prints its tasks a second, over an hour of each preset's own traffic.
WARM = """
import sys, offramp
offramp.run(sys.argv[1], sys.argv[2])
print(offramp.run(sys.argv[1], sys.argv[2], settings={"duration_s": 3600})["tasks_per_s"])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edgecloudsim", metavar="COMMAND", help="with its policy RANDOM")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    tasks = json.loads(offramp_run(*HOUR, "--set", "warmup_s=0").output)["tasks"]
    rates = defaultdict(list)
    for _ in range(options.rounds):
        for case in CASES:
            rates[", ".join(case)].append(tasks_per_s(WARM, *case))
        if options.edgecloudsim:
            rates["EdgeCloudSim"].append(tasks / timed(shlex.split(options.edgecloudsim)).seconds)
    for name, own in rates.items():
        print(f"{name:24}{median(own):12,.0f} tasks/s")
        for peer in rates if name.startswith("highway") else ():
            if not peer.startswith("highway"):
                print(f"    {spread(own, rates[peer])} × {peer}")

    for hours in 1, 8:
        run = offramp_run("highway", "--policy", "random", "--set", f"duration_s={3600 * hours}")
        print(
            f"{hours} h of highway: {json.loads(run.output)['tasks']:,} tasks, {run.peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
