"""Steps a second on one core, for the Gymnasium environment and its native vector form.

    python benchmarks/environments.py [CHECKOUT]

CHECKOUT is another version of offramp, such as release 0.1.0. Its single environment is then what
the ratios are to. The forms take turns, each in a process of its own, and times are CPU times.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np

from offramp.cli.common import print_table
from offramp.gym import ENV_ID

ROUNDS, COPIES = 3, (8, 16, 64)
#: Every vehicle sends from the start, so that all forms meet the same steady load.
WORLD = {
    "scenario": "ring-congested",
    "settings": {"workload.earliest_start_s": 0, "workload.latest_start_s": 0},
}


def rate(copies: int) -> float:
    """For an agent that costs nothing: it takes turns. No copies means the single form."""
    if copies:
        env, steps = gymnasium.make_vec(ENV_ID, copies, **WORLD), 15_000
        actions = [(np.arange(copies) + turn) % 3 for turn in range(3)]
    else:
        env, steps, actions = gymnasium.make(ENV_ID, **WORLD), 100_000, [0, 1, 2]
    env.reset(seed=0)
    started_s = time.process_time()
    for step in range(steps):
        env.step(actions[step % 3])
    return steps * max(copies, 1) / (time.process_time() - started_s)


def rate_in(checkout: Path, copies: int) -> float:
    variables = os.environ | {"PYTHONPATH": str(checkout / "src"), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, "--copies", str(copies)]
    return float(subprocess.check_output(command, env=variables))


def main(others: list[str]) -> None:
    here = Path(__file__).parents[1]
    forms = {f"Single, in {other}": (Path(other), 0) for other in others} | {"Single": (here, 0)}
    forms |= {f"Vector of {copies}": (here, copies) for copies in COPIES}
    rounds = np.array([[rate_in(*form) for form in forms.values()] for _ in range(ROUNDS)])
    rows = [
        (name, f"{median(rates):,.0f}", f"{median(rates / rounds[:, 0]):.1f}")
        for name, rates in zip(forms, rounds.T, strict=True)
    ]
    print_table(["Form", "Steps/s", "Ratio to the first"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--copies"]:
        print(rate(int(sys.argv[2])))
    else:
        main(sys.argv[1:])
