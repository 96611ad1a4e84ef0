"""What tuning is worth when the world is not the one trained for. It times nothing.

    python benchmarks/runtime_tuning.py MODEL...

Runtime clients with a model of the live example drive the simulator. They tune at a period of
simulated time: each its own predictor, or one of them foresight for all, which saves eleven
searches. Misses are counted over the second half.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import offramp
from offramp.cli.common import print_table
from offramp.engine.snapshot import Snapshot
from offramp.models.file import ModelFile, read_model
from offramp.policies.foresight.simulator_tuner import SimulatorTuner
from offramp.runtime import Client
from offramp.runtime.refit import refit

SCENARIO = Path(__file__).parents[1] / "examples" / "live" / "scenario.toml"
RUN, PERIOD_S, SEEDS = {"duration_s": 120, "warmup_s": 60, "changes": []}, 10, 3
WORLDS = {
    "as trained": {},
    "cellular 70 ms further": {"links.cell.propagation_s": 0.11},
    "edge cores at 60%": {"edge.core_gips": 6},
}


class Fleet(offramp.Policy):
    sees_more = "nothing, but this one object holds all the clients"

    def __init__(self, model: ModelFile, tunes: bool) -> None:
        self.model, self.tick_period_s = model, PERIOD_S if tunes else None

    def start(self, scenario: offramp.Scenario, rng: np.random.Generator) -> None:
        self.now_s, self.under_way, self.ended = 0.0, {}, defaultdict(list)
        self.tuner = SimulatorTuner(SCENARIO)
        controls = {"clock": lambda: self.now_s, "draw": rng.random}
        self.clients = defaultdict(lambda: Client(self.model, **controls))

    def choose(self, task: offramp.Task, options: Sequence[offramp.Option]) -> int:
        self.now_s = task.time_s
        sizes = {key: getattr(task, key) for key in ("upload_kb", "download_kb", "work_gi")}
        self.under_way[task.id] = decision = self.clients[task.vehicle].choose(**sizes)
        return decision.index

    def hear(self, outcome: offramp.Outcome) -> None:
        self.now_s, decision = outcome.heard_s, self.under_way.pop(outcome.id)
        self.clients[outcome.vehicle].report(decision, failed=np.isnan(outcome.delay_s))
        self.ended[outcome.vehicle].append(decision)

    def tick(self, snapshot: Snapshot) -> None:
        if self.model.kind != "foresight":
            for vehicle, client in self.clients.items():
                if better := refit(client.model, self.ended[vehicle]):
                    client.swap(better)
        elif self.clients and (better := self.tuner(self.clients[0].model, self.ended[0])):
            for client in self.clients.values():
                client.swap(better)


def missed_pct(model: ModelFile, changes: dict[str, float], tunes: bool) -> str:
    runs = [
        offramp.run(SCENARIO, Fleet(model, tunes), settings=RUN | changes, seed=seed)["missed_pct"]
        for seed in range(SEEDS)
    ]
    return f"{np.mean(runs):.1f} ({min(runs):.1f} to {max(runs):.1f})"


if __name__ == "__main__":
    rows = [
        (
            path.stem,
            world,
            *(missed_pct(read_model(path), changes, tunes) for tunes in (False, True)),
        )
        for path in map(Path, sys.argv[1:])
        for world, changes in WORLDS.items()
    ]
    print_table(["Model", "World", "Missed %, as trained", "Missed %, tuning"], rows, names=2)
