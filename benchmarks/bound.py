"""The bound and the planner beside a policy, and what they cost in runs of that policy.

    python benchmarks/bound.py [BOLOGNA.toml] [--policy P] [--seeds N]

Every scenario offers `decline`. The planner starts from the policy.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np

import offramp
from offramp.cli.common import print_table

PRESETS = {
    "ring-congested": {"vehicles": 2200, "duration_s": 200},
    "slotted": {"vehicles": 100},
    "highway": {"load": 2, "duration_s": 30},
}


def timed(work: Callable[[], float]) -> tuple[float, float]:
    started_s = time.process_time()
    return work(), time.process_time() - started_s


def one_seed(scenario: offramp.Scenario, policy: str, seed: int) -> list[float]:
    run = offramp.run(scenario, policy, seed=seed)
    bound_pct, bound_s = timed(lambda: offramp.miss_bound_pct(scenario, seed=seed))
    planned_pct, planned_s = timed(lambda: offramp.miss_planned_pct(scenario, policy, seed=seed))
    runs = run["tasks_per_s"] / sum(run["tasks_by_spell"])  # in a second
    misses = [bound_pct, planned_pct, run["missed_pct"], bound_pct / run["missed_pct"]]
    return [*misses, bound_s, planned_s, (bound_s + planned_s) * runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bologna", nargs="?")
    parser.add_argument("--policy", default="lyapunov")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    cases = [(options.bologna, {"load": load}) for load in (2, 3, 4) if options.bologna]
    rows = []
    for name, settings in cases or PRESETS.items():
        offered = dict.fromkeys([*offramp.load_scenario(name).options, "decline"])
        scenario = offramp.load_scenario(name, settings | {"options": [*offered]})
        seeds = [one_seed(scenario, options.policy, seed) for seed in range(options.seeds)]
        figures = [*np.mean(seeds, axis=0)[:4], *np.median(seeds, axis=0)[4:]]
        rows.append([scenario.name, str(settings), *(f"{figure:.3g}" for figure in figures)])
    misses = ["Bound (%)", "Planned (%)", "Policy (%)", "Bound over policy"]
    print_table(["Scenario", "", *misses, "Bound (s)", "Planner (s)", "In runs"], rows, names=2)


if __name__ == "__main__":
    main()
