"""What foresight costs: to train, to decide inside the engine, and to tune."""

import time
from collections.abc import Sequence
from statistics import median

import offramp
from offramp.policies.choices import sample
from offramp.policies.foresight import tuning
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.foresight.training import load, train
from offramp.policies.rollouts import cut_episodes
from offramp.policies.rules import Rule

FLEETS = (600, 1000, 1400, 1800, 2200)


class Blind(Rule):
    """Sends each application where foresight mostly does, and reads no telemetry."""

    _reads = ()

    def choose(self, task: offramp.Task, options: Sequence[offramp.Option]) -> int:
        self.scratch[:] = 0
        self.scratch[0 if task.application == 0 else 1 + (task.draw < 0.27)] = 1
        return sample(options, self.scratch, task.draw)


def microseconds(policy: offramp.Policy) -> float:
    hour = offramp.load_scenario("ring-congested", {"duration_s": 3600})
    return median(1e6 / offramp.run(hour, policy)["tasks_per_s"] for _ in range(5))


def main() -> None:
    scenarios = [offramp.load_scenario("ring-congested", {"vehicles": n}) for n in FLEETS]
    started_s = time.perf_counter()
    model = train("foresight", scenarios)
    tasks = model.metadata["simulated_tasks"]
    print(f"Training: {time.perf_counter() - started_s:.1f} s on every core, {tasks:,} tasks")

    network = load(model).network
    whole, blind = microseconds(Frozen(network)), microseconds(Blind())
    print(
        f"A task: {whole:.2f} µs, of which telemetry, features and network {whole - blind:.2f} µs"
    )

    (episode,) = cut_episodes(scenarios[2], 0, 1)
    started_s = time.perf_counter()
    for _ in range(200):
        episode.cost(Frozen(network).start_in(episode.scenario, episode.layout))
    rate = 200 * len(episode.requests) / (time.perf_counter() - started_s)
    print(f"Tuning: {rate:,.0f} tasks/s on one core; it is charged {tuning.TASKS_PER_CHARGED_S:,}")


if __name__ == "__main__":
    main()
