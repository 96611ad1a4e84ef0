"""Missed tasks on `perception`: by policy and load, and with and without helpers.

python benchmarks/perception.py
"""

import offramp
from offramp.cli.common import print_table

SEEDS, SHORT = 5, {"duration_s": 20}
POLICIES = ["planner", "heft", "least-delay", "whole-task"]
ALONE = {"options": ["local", "edge", "cloud-cell"], "v2v": None, "links.v2v": None}
#: What each case changes in the world, and what in its helpers.
CASES = {
    "The preset": ({}, {}),
    "Servers with room: 30 vehicles": ({"vehicles": 30}, {}),
    "Servers overloaded: 90 vehicles": ({"vehicles": 90}, {}),
    "The same, with 60 parked helpers": ({"vehicles": 90}, {"v2v.parked": 60}),
    "The same, with helpers of 8 GIPS": ({"vehicles": 90}, {"v2v.core_gips": 8}),
    "90 vehicles, helpers no quicker than they": ({"vehicles": 90}, {"v2v.core_gips": 2}),
    "90 vehicles, a sidelink of 12 Mbit/s": ({"vehicles": 90}, {"links.v2v.bandwidth_mbps": 12}),
}


def missed(policies: list[str], settings: dict) -> list[str]:
    study = offramp.compare(
        "perception", policies, settings=SHORT | settings, seeds=SEEDS, workers=1
    )
    return [
        f"{row['missed_pct']:.1f} ± {row['missed_ci'][1] - row['missed_pct']:.1f}"
        if row["missed_ci"]
        else f"{row['missed_pct']:.1f}"
        for row in study.results
    ]


if __name__ == "__main__":
    rows = [[str(n), *missed(POLICIES, {"vehicles": n})] for n in (45, 60, 75, 90)]
    print_table(["Vehicles", *POLICIES], rows)
    rows = [
        [name, *missed(["planner"], world | ALONE), *missed(["planner"], world | helpers)]
        for name, (world, helpers) in CASES.items()
    ]
    print_table(["Case", "Without v2v", "With v2v"], rows)
