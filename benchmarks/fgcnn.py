"""fgcnn's speed against another version's, and its student against it. Times are one core's CPU.

fgcnn.py speed OTHER/src    decisions a second, changed choices, and training to the same loss
fgcnn.py student            the distilled network's misses and decisions a second
"""

import argparse
import json
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from processes import timed

import offramp
from offramp.engine.replication import Replication
from offramp.learning.accelerated import accelerated
from offramp.learning.fitting import Specification
from offramp.models.predictor import quickest_likely
from offramp.papers.predictors import FLEETS
from offramp.papers.trials import on_every_core
from offramp.policies.predictors.policy import predictive_policy
from offramp.policies.predictors.training import train_in_rounds
from offramp.study.statistics import estimate
from offramp.study.summary import measure

PRESET = "ring-congested"
#: Both versions look at the same number of rows between two checks.
CHECKS = (2, 3, 5, 8, 12, 20)
#: A loss within this share of another counts as the same.
TOLERANCE = 0.01

#: These use only the interface that both versions have.
TRAIN = """
import json, statistics, sys, time, offramp
table, params, out = sys.argv[1:]
train, started_s = offramp.train, time.process_time()
routes = train(table, "fgcnn", params=json.loads(params), out=out, force=True).card["routes"]
losses = [statistics.mean(r[key] for r in routes.values()) for key in ("log_loss", "delay_mae_s")]
print(json.dumps([time.process_time() - started_s, *losses]))
"""
DECIDE = """
import sys, time, offramp
for duration_s in (12, 80):  # the first compiles
    settings = {"vehicles": int(sys.argv[2]), "duration_s": duration_s, "warmup_s": 0}
    started_s = time.process_time()
    summary = offramp.run("ring-congested", sys.argv[1], settings=settings)
print(summary["tasks"] / (time.process_time() - started_s))
"""


def run(source: Path, script: str, *arguments: object):
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(source)!r}){script}"]
    return json.loads(timed([*command, *map(str, arguments)]).output)


def speed(other: Path, folder: Path, seed: int) -> None:
    sources = {"other": other, "this": Path(offramp.__file__).parents[1]}
    table, model, spare = folder / "history.parquet", folder / "model", folder / "spare"
    offramp.collect(PRESET, episodes=120, seed=seed, out=table)

    def train(name: str, out: Path = spare, **params: int) -> list[float]:
        figures = run(sources[name], TRAIN, table, json.dumps(params), out)
        print(name, params, "{:.1f} s, log loss {:.4f}, delay error {:.4f} s".format(*figures))
        return figures

    whole_s, *target = train("other", model)
    for fleet in (600, 1800):
        before, after = (run(source, DECIDE, model, fleet) for source in sources.values())
        print(
            f"{fleet} vehicles: {before:,.0f} and {after:,.0f} decisions/s, {after / before:.1f}×"
        )
    changed_choices(offramp.Predictor.load(model), seed + 1)

    def seconds_to_target(name: str) -> float:
        for checks in CHECKS:
            seconds, *losses = train(name, max_checks=checks)
            if np.all(np.array(losses) <= (1 + TOLERANCE) * np.array(target)):
                return seconds
        return np.inf

    after_s, before_s = seconds_to_target("this"), seconds_to_target("other")
    print(f"Training to the other's loss: {before_s / after_s:.2f} times as quick")
    print(f"Training by default: {whole_s / train('this')[0]:.2f} times as quick")


def changed_choices(predictor: offramp.Predictor, seed: int) -> None:
    values = offramp.collect(PRESET, seed=seed).select(predictor.features).to_numpy()
    models = predictor.routes.values()
    exact = np.stack([model.predict(values) for model in models], axis=2)
    quick = np.stack([accelerated(model).predict(values) for model in models], axis=2)
    changed = np.count_nonzero(quickest_likely(*exact) != quickest_likely(*quick))
    gap = np.abs(exact[0] - quick[0]).max()
    print(f"{changed} of {len(values):,} choices change, and a chance by at most {gap:.4f}")


def student(seeds: int, trained: Path | None) -> None:
    scenarios = [offramp.load_scenario(PRESET, {"vehicles": fleet}) for fleet in FLEETS]
    if trained:
        teacher = offramp.Predictor.load(trained)
    else:
        teacher = train_in_rounds(scenarios, Specification("fgcnn"), offramp.Schedule())
    spec = Specification("fgcnn", distil=True)
    pupil = train_in_rounds(scenarios, spec, offramp.Schedule(), teacher)
    forms = {
        "teacher": (teacher, None),
        "student": (pupil, None),
        "student, in the teacher's windows": (pupil, offramp.BatchedPolicy.window_s),
    }
    jobs = [(*form, *case) for form in forms.values() for case in product(scenarios, range(seeds))]
    runs = np.reshape(on_every_core(trial, jobs, "Simulating"), (len(forms), len(FLEETS), seeds, 2))
    missed, rates = np.moveaxis(runs, -1, 0)
    for name, own, rate in zip(forms, missed, rates, strict=True):
        print(f"{name}: {own.mean(axis=1).round(2)}% missed at {FLEETS} vehicles,")
        more = "{:+.2f} ({:+.2f} to {:+.2f})".format(*estimate((own - missed[0]).mean(axis=0)))
        print(f"    {more} points on the teacher, {np.median(rate):,.0f} decisions/s")


def trial(predictor, window_s, scenario, seed) -> tuple[float, float]:
    """The percentage missed, and the tasks decided a second, simulating them included."""
    policy = predictive_policy(predictor, window_s)
    moment = scenario.model_copy(update={"duration_s": 15, "warmup_s": 0})
    measure(Replication(moment, seed), policy)  # compiles
    tasks, started_s = [], time.process_time()
    summary = measure(Replication(scenario, seed), policy, lambda rows: tasks.append(len(rows)))
    return summary["missed_pct"], sum(tasks) / (time.process_time() - started_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    timing = commands.add_parser("speed")
    timing.add_argument("other", type=Path, help="the other version's src folder")
    timing.add_argument("--seed", type=int, default=0, help="of the history")
    distilling = commands.add_parser("student")
    distilling.add_argument("--seeds", type=int, default=3)
    distilling.add_argument("--teacher", type=Path, help=f"an fgcnn already trained on {PRESET}")
    options = parser.parse_args()
    if options.command == "student":
        student(options.seeds, options.teacher)
    else:
        with TemporaryDirectory() as folder:
            speed(options.other.absolute(), Path(folder), options.seed)


if __name__ == "__main__":
    main()
