"""Train in the simulator, then offload real HTTP requests, and compare the two.

Every run, simulated or live, gets the same tasks at the same times. It stops by itself.
"""

import argparse
import asyncio
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from fleet import Events, Rule, Workers, drive
from workers import running_workers

import offramp
from offramp.cli.common import print_json, print_table
from offramp.engine.replication import Replication
from offramp.policies import driver
from offramp.policies.catalogue import PolicyLike, factory_for
from offramp.runtime import Client

SCENARIO = Path(__file__).with_name("scenario.toml")
OPTIONS = ["edge-0", "edge-1", "cloud-cell"]
#: The large edge worker is stopped. Shares of the traffic are taken over a trailing window.
STOPPED, STOPPED_UNIT, WINDOW_S = "edge-0", "large", 0.5
#: Clients have left when its share is this much of what it was, and are back at this much.
LEFT, BACK = 0.2, 0.5
#: The machine was too busy if this quantile of the requests left so far behind their times.
SLOWEST, MOST_LAG_S = 0.99, 0.005

Figures = dict[str, float]


class Always(offramp.Policy):
    def __init__(self, option: str) -> None:
        self.index = OPTIONS.index(option)

    def choose(self, task: offramp.Task, options: Sequence[offramp.Option]) -> int:
        return self.index


def simulate(
    policy: PolicyLike, seed: int, **settings: object
) -> tuple[offramp.Scenario, pl.DataFrame]:
    """The scenario and its tasks, in order, each with the option it took and its delay."""
    scenario = offramp.load_scenario(SCENARIO, {"warmup_s": 0, "changes": [], **settings})
    ended = []
    with factory_for(policy, [scenario]).fresh(seed) as fresh:
        driver.simulate(Replication(scenario, seed), fresh, lambda rows: ended.append(rows.copy()))
    tasks = pl.from_numpy(np.concatenate(ended)).sort("time_s")
    return scenario, tasks.with_columns(option=pl.Series(OPTIONS).gather(tasks["option"]))


def measure(
    scenario: offramp.Scenario,
    tasks: pl.DataFrame,
    make_client: Callable[[], Client | Rule],
    plan: Callable[[Workers], Events] = lambda workers: (),
) -> pl.DataFrame:
    """The same table, with the options and delays of real requests to fresh workers."""
    clients = [make_client() for _ in range(scenario.vehicles)]
    with running_workers(scenario) as workers:
        ended = asyncio.run(drive(clients, tasks.to_dicts(), workers, plan(workers)))
    options, delays_s, lags_s = map(pl.Series, zip(*ended, strict=True))
    return tasks.with_columns(option=options, delay_s=delays_s, lag_s=lags_s)


def lag(tasks: pl.DataFrame) -> Figures:
    """How far behind their times the slowest requests left. A simulated run has no such figure."""
    return {"lag_s": tasks["lag_s"].quantile(SLOWEST)} if "lag_s" in tasks else {}


def too_busy(runs: Mapping[str, Figures]) -> list[str]:
    """The runs whose figures show the machine more than the policy."""
    return [name for name, figures in runs.items() if figures.get("lag_s", 0) > MOST_LAG_S]


def summary(tasks: pl.DataFrame, from_s: float) -> Figures:
    counted = tasks.filter(pl.col("time_s") >= from_s)
    delay_s = counted["delay_s"].to_numpy()
    return {
        "tasks": len(counted),
        "missed_pct": 100 * np.mean(~(delay_s <= counted["deadline_s"].to_numpy())),
        "delay_s": np.nanmean(delay_s),
        **lag(counted),
    }


def compare(model: Path, seconds: float, seed: int) -> Iterator[tuple[str, dict[str, Figures]]]:
    policies = {
        "model": (model, lambda: Client(model)),
        "random": ("random", lambda: Rule(OPTIONS)),
        **{name: (Always(name), lambda name=name: Rule([name])) for name in OPTIONS},
    }
    for name, (policy, make_client) in policies.items():
        print(f"Sending for {seconds:g} s: {name}", file=sys.stderr)
        scenario, simulated = simulate(policy, seed, duration_s=seconds)
        measured, warm_s = measure(scenario, simulated, make_client), seconds / 5
        yield name, {"simulated": summary(simulated, warm_s), "measured": summary(measured, warm_s)}


def failover(model: Path, seconds: float, seed: int) -> Iterator[tuple[str, Figures]]:
    stop_s, back_s, end_s = 0.4 * seconds, 0.9 * seconds, 1.7 * seconds
    outage = {"kind": "outage", "rsu": STOPPED_UNIT, "at_s": stop_s, "until_s": back_s}
    scenario, simulated = simulate(model, seed, duration_s=end_s, changes=[outage])
    yield "simulated", reaction(simulated, stop_s, back_s)
    for name, how in {"killed": "kill", "frozen": "freeze"}.items():
        print(f"Sending for {end_s:g} s: {STOPPED} is {name} for a while", file=sys.stderr)

        def plan(workers: Workers, how: str = how) -> Events:
            return [(stop_s, getattr(workers[STOPPED], how)), (back_s, workers[STOPPED].restart)]

        measured = measure(scenario, simulated, lambda: Client(model), plan)
        yield name, reaction(measured, stop_s, back_s)


def reaction(tasks: pl.DataFrame, stop_s: float, back_s: float) -> Figures:
    """How the stopped worker's share of the traffic fell and rose. A time is NaN for never."""
    time_s, went = tasks["time_s"].to_numpy(), (tasks["option"] == STOPPED).to_numpy()

    def share(from_s: float, until_s: float) -> float:
        within = (from_s < time_s) & (time_s <= until_s)
        return went[within].mean() if within.any() else np.nan

    before, trailing = share(stop_s / 2, stop_s), np.array([share(s - WINDOW_S, s) for s in time_s])
    left_s = next(iter(time_s[(time_s > stop_s) & (trailing <= LEFT * before)]), np.nan)
    returned_s = next(iter(time_s[(time_s > back_s) & (trailing >= BACK * before)]), np.nan)
    return {
        "before_pct": 100 * before,
        "left_after_s": left_s - stop_s,
        "while_down_pct": 100 * share(left_s, back_s),
        "back_after_s": returned_s - back_s,
        "at_end_pct": 100 * share(time_s[-1] - stop_s / 2, time_s[-1]),
        **lag(tasks),
    }


def show(policies: Mapping[str, Mapping[str, Figures]], failovers: Mapping[str, Figures]) -> None:
    def cells(sides: Mapping[str, Figures]) -> tuple[str, ...]:
        missed = [f"{side['missed_pct']:.1f}" for side in sides.values()]
        return *missed, *(f"{1000 * side['delay_s']:.0f}" for side in sides.values())

    headings = ["Policy", "Missed %, simulated", "measured", "Delay ms, simulated", "measured"]
    print_table(headings, [(name, *cells(sides)) for name, sides in policies.items()])
    print(f"\nOf {policies['model']['measured']['tasks']:,} tasks each.\n")
    print_table(
        [STOPPED, "Share before %", "Left after s", "While down %", "Back after s", "At end %"],
        [(name, *(f"{n:.1f}" for n in [*row.values()][:5])) for name, row in failovers.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="A model file. By default, one is trained.")
    parser.add_argument("--seconds", type=float, default=10, help="For each policy; 1 to 300.")
    parser.add_argument("--seed", type=int, default=0, help="Chooses the tasks.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    asked = parser.parse_args()
    if not 1 <= asked.seconds <= 300:
        parser.error("--seconds must be from 1 to 300")
    with tempfile.TemporaryDirectory() as folder:
        model = asked.model or Path(folder, "model.safetensors")
        if not asked.model:
            offramp.train(SCENARIO, "foresight", vary={"load": [0.7, 1, 1.2]}, out=model)
        Client(model)  # a bad file is refused before any worker starts
        policies = dict(compare(model, asked.seconds, asked.seed))
        failovers = dict(failover(model, asked.seconds, asked.seed))
    busy = too_busy({name: sides["measured"] for name, sides in policies.items()} | failovers)
    if asked.json:
        print_json({"policies": policies, "failover": failovers, "too_busy": busy})
    else:
        show(policies, failovers)
    if busy:
        print(
            f"\nThis machine was too busy for the measured figures to mean anything in the runs "
            f"{', '.join(busy)}: over {1 - SLOWEST:.0%} of their requests left more than "
            f"{1000 * MOST_LAG_S:g} ms late. Stop other programs, and run it again.",
            file=sys.stderr,
        )


if __name__ == "__main__":
    try:
        main()
    except offramp.InputError as error:
        sys.exit(str(error))
