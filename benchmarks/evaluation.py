"""How often the interval of `offramp evaluate` holds the truth, and its bias. It times nothing.

    python benchmarks/evaluation.py FORESIGHT_MODEL [LOGS]

In the live example's world, a rule sends 60% of the tasks to the large edge and 20% to each of the
others, while clients log in shadow mode. The truth is what the simulator gives the tasks that
follow the new model, when a share of all tasks does. It comes from other seeds than the logs.
At a share of 0, it is that of the rule's own tasks, weighted by how likely the model was to agree.
"""

import logging
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import offramp
from offramp.cli.common import print_table
from offramp.models.file import ModelFile, read_model
from offramp.models.foresight import HEADS, INPUTS, Network
from offramp.runtime import Client, Log

SCENARIO = Path(__file__).parents[1] / "examples" / "live" / "scenario.toml"
SIZES = ("upload_kb", "download_kb", "work_gi", "deadline_s")
RULE = {"edge-0": 0.6, "edge-1": 0.2, "cloud-cell": 0.2}
#: A load and a deadline in seconds. Under the second, every option misses often.
WORLDS, LOGGED_S = [(1.2, 0.25), (1, 0.11)], 40
#: By the share of tasks that follow the model, the runs that give its truth.
TRUTH_RUNS = {0: 40, 0.02: 40, 0.25: 5, 1: 3}

World = tuple[float, float]


class Fleet(offramp.Policy):
    sees_more = "nothing, but this one object holds all the clients"

    def __init__(self, model: ModelFile, share: float, log: Log | None = None) -> None:
        self.model, self.share, self.log, self.missed = model, share, log, []

    def start(self, scenario: offramp.Scenario, rng: np.random.Generator) -> None:
        self.now_s, self.under_way, self.rng = 0.0, {}, rng
        controls = {"clock": lambda: self.now_s, "draw": rng.random}
        self.clients = defaultdict(
            lambda: Client(self.model, shadow=True, log=self.log, **controls)
        )

    def choose(self, task: offramp.Task, options: Sequence[offramp.Option]) -> int:
        self.now_s = task.time_s
        sizes = {key: getattr(task, key) for key in SIZES}
        decision = self.clients[task.vehicle].choose(**sizes)
        proposed = decision.probabilities
        if weight := self.rng.random() < self.share:
            decision.took(decision.option, decision.probabilities)
        else:
            passed = (self.rng.random() > np.cumsum([*RULE.values()])).sum()
            decision.took([*RULE][passed], RULE)
        if not self.share:
            weight = proposed[decision.option] / RULE[decision.option]
        self.under_way[task.id] = decision, weight
        return decision.index

    def hear(self, outcome: offramp.Outcome) -> None:
        self.now_s, (decision, weight) = outcome.heard_s, self.under_way.pop(outcome.id)
        self.clients[outcome.vehicle].report(decision, failed=np.isnan(outcome.delay_s))
        self.missed.append((not decision.success, weight))


def run(fleet: Fleet, world: World, seed: int) -> Fleet:
    settings = {"load": world[0], "duration_s": LOGGED_S, "changes": []}
    settings["applications.detection.deadline_s"] = world[1]
    offramp.run(SCENARIO, fleet, settings=settings, seed=seed)
    return fleet


def truth_pct(model: ModelFile, share: float, world: World) -> float:
    fleets = (run(Fleet(model, share), world, 10**4 + n) for n in range(TRUTH_RUNS[share]))
    missed, weights = np.transpose([task for fleet in fleets for task in fleet.missed])
    return 100 * np.average(missed, weights=weights)


def always_cloud(model: ModelFile) -> ModelFile:
    network = Network.from_model(model)
    weights = np.zeros_like(network.weights)
    weights[network.routes.index("cloud-cell"), HEADS.index("delay"), INPUTS.index("one")] = -9
    return replace(network, weights=weights, sharpness=100).to_model(model.metadata)


def rows(models: dict[str, ModelFile], world: World, logs: int) -> Iterator[list[str]]:
    found = defaultdict(list)
    for seed in range(logs):
        with tempfile.TemporaryDirectory() as folder:
            with Log(path := Path(folder, "log.csv")) as log:
                run(Fleet(next(iter(models.values())), 0, log), world, seed)
            for name, model in models.items():
                with suppress(offramp.InputError):  # a refusal is counted below
                    found[name].append(offramp.evaluate(model, path))
    for name, model in models.items():
        truths = [truth_pct(model, share, world) for share in TRUTH_RUNS]
        low, high = np.transpose([one["missed_ci"] for one in found[name]])
        covered = ((low <= truths[0]) & (truths[0] <= high)).sum()
        means = [
            np.mean([one[key] for one in found[name]])
            for key in ("logged_missed_pct", "missed_pct")
        ]
        figures = (f"{pct:.2f}" for pct in (*means, np.mean(high - low), *truths))
        yield [name, *map(str, world), *figures, f"{covered} of {len(low)}", str(logs - len(low))]


if __name__ == "__main__":
    logging.getLogger("offramp.runtime").disabled = True  # each client warns of the short deadline
    trained, logs = read_model(Path(sys.argv[1])), int(sys.argv[2]) if sys.argv[2:] else 40
    models = {"foresight": trained, "always the cloud": always_cloud(trained)}
    table = [row for world in WORLDS for row in rows(models, world, logs)]
    truths = [f"Truth at {share:.0%}" for share in TRUTH_RUNS]
    print_table(
        ["Model", "Load", "Deadline", "Logged", "Estimate", "Width", *truths, "Covered", "Refused"],
        table,
    )
