"""What task graphs and helpers cost, in CPU time on one core.

    python benchmarks/graphs.py

The rounds take turns, and each figure is their median.
"""

import json
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import offramp
from offramp.cli.common import print_table
from offramp.engine.replication import Replication
from offramp.engine.tally import Tally
from offramp.policies.catalogue import factory_for
from offramp.policies.driver import simulate

ROUNDS = 5
#: A plain task of the mean subtask's size, eight times as often, which loads the world alike.
PLAIN = {"share_pct": 100, "interval_s": 0.05, "deadline_s": 0.4}
PLAIN |= {"upload_kb": 60, "download_kb": 1, "work_gi": 0.14}
SUBTASKS = 8  # of the preset's graph, without its camera


def us_per_task(settings: dict, policy: str) -> float:
    scenario = offramp.load_scenario("perception", settings)
    replication = Replication(scenario, 0)
    chosen, tally = factory_for(policy, [scenario]).build(), Tally(replication)
    started_s = time.process_time()
    simulate(replication, chosen, tally)
    return 1e6 * (time.process_time() - started_s) / tally.time_bins.tasks.sum()


def layered_graph(file: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    nodes = [
        {"id": n, "work_gi": rng.uniform(0.1, 2), "output_kb": rng.uniform(10, 500)}
        for n in range(count)
    ]
    parents = ((n, rng.integers(max(n - 40, 0), n, 2).tolist()) for n in range(1, count))
    edges = [{"source": parent, "target": n} for n, two in parents for parent in two]
    file.write_text(json.dumps({"nodes": nodes, "edges": edges}))
    return file


def planning_s(file: Path) -> float:
    started_s = time.process_time()
    offramp.plan(file, ["planner"])
    return time.process_time() - started_s


def main() -> None:
    long, plain = {"duration_s": 600}, {"applications.driving": PLAIN}
    rows = []
    for policy in ("random", "least-delay"):
        pairs = [
            (us_per_task(long, policy) / SUBTASKS, us_per_task(long | plain, policy))
            for _ in range(ROUNDS)
        ]
        ratio = median(subtask / task for subtask, task in pairs)
        rows.append(
            [
                policy,
                *(f"{median(times):.2f}" for times in zip(*pairs, strict=True)),
                f"{ratio:.2f}",
            ]
        )
    print_table(["Policy", "µs a subtask", "µs a plain task", "Ratio"], rows)

    rows = [
        [policy, f"{median(us_per_task({'duration_s': 20}, policy) for _ in range(3)):.0f}"]
        for policy in ("heft", "planner")
    ]
    print_table(["Policy", "µs a graph"], rows)

    rows = []
    for vehicles in (1000, 10_000, 100_000):  # in the same town, so ever denser
        fleet = {"vehicles": vehicles, "duration_s": 20, "load": 0.05}
        times = [us_per_task(plain | fleet, "v2v") for _ in range(3)]
        rows.append([f"{vehicles:,}", f"{median(times):.2f}"])
    print_table(["Vehicles", "µs a v2v task"], rows)

    with TemporaryDirectory() as folder:
        files = (layered_graph(Path(folder, f"{n}.json"), 1000) for n in range(ROUNDS))
        print(f"Reading and planning 1,000 subtasks takes {median(map(planning_s, files)):.2f} s.")


if __name__ == "__main__":
    main()
