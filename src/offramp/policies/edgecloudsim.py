"""The adaptive policies of EdgeCloudSim's vehicular example. Its ideas, not its code."""

import math
from collections.abc import Sequence

import numpy as np

from offramp.models.observation import MAX_ROUTES, Fate, Option, Outcome, Route, Task
from offramp.policies.base import UnfitError, never_takes
from offramp.policies.choices import least, sample
from offramp.policies.rules import Rule, idle_estimates
from offramp.scenario.schema import Scenario

#: EdgeCloudSim's windows last 0.125 s, but it learns of a drop at once. Here that takes a
#: deadline, and such short windows make the whole fleet swing from route to route.
WINDOWS, WINDOW_S = 4, 4.0
#: A window without misses counts as this, so that no route's odds are infinite.
LEAST_MISS_RATE = 0.03

#: A drop is charged as a delay of this many deadlines.
DROP_DEADLINES = 3.0
TINY = 1e-9

#: The game's pricing factor: the higher it is, the more the cloud must gain to be chosen.
PRICE = 0.6


class Adaptive(Rule):
    """A rule that knows nothing but the fleet's outcomes."""

    _reads, whole_tasks = (), True

    def check(self, scenario: Scenario) -> None:
        if not self.overhears_in(scenario):
            raise UnfitError(
                f"{self.name} learns from the fleet's outcomes, and hears none while observations"
                ' is "client". Set it to "broadcast" or "both".'
            )

    def cautions(self, scenario: Scenario) -> list[str]:
        by_route = "It keeps one record for all units, and so picks among them at random."
        return [by_route] if "edge" in scenario.options and scenario.edge.choices > 1 else []


class MovingAverage(Adaptive):
    """Picks at random, with odds inverse to each route's miss rate over four recent windows."""

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        super().start(scenario, rng)
        self.fleet = np.zeros(
            MAX_ROUTES * WINDOWS * 3
        )  # the window's number, its tasks, its misses

    def overhear(self, outcome: Outcome) -> None:
        if outcome.route < 0:
            return
        number = int(outcome.heard_s / WINDOW_S)
        at = 3 * (outcome.route * WINDOWS + number % WINDOWS)
        if self.fleet[at] != number:
            self.fleet[at], self.fleet[at + 1], self.fleet[at + 2] = number, 0, 0
        self.fleet[at + 1] += 1
        self.fleet[at + 2] += outcome.fate != Fate.ON_TIME

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        latest = int((task.time_s - task.telemetry_age_s) / WINDOW_S)
        for index in range(len(options)):
            weighted = 0.0
            for number in range(latest - WINDOWS + 1, latest + 1):
                at = 3 * (options[index].route * WINDOWS + number % WINDOWS)
                missed = self.fleet[at] == number and self.fleet[at + 2] > 0
                rate = self.fleet[at + 2] / self.fleet[at + 1] if missed else LEAST_MISS_RATE
                weighted += (WINDOWS - (latest - number)) * rate
            self.scratch[index] = 1 / weighted
        return sample(options, self.scratch, task.draw)


class Bandit(Adaptive):
    """Takes the least lower confidence bound on delay per unit of work.

    Larger tasks explore less, and each application keeps its own record.
    """

    def start(self, scenario: Scenario, rng: np.random.Generator) -> None:
        super().start(scenario, rng)
        # For each application and route: its tasks, and their mean seconds for each GI.
        self.fleet = np.zeros(len(scenario.applications) * MAX_ROUTES * 2)
        self.weights = [max(kind.work_gi for kind in scenario.applications.values()) or 1]

    def overhear(self, outcome: Outcome) -> None:
        if outcome.route < 0:
            return
        at = 2 * (outcome.application * MAX_ROUTES + outcome.route)
        dropped = outcome.fate > Fate.LATE
        delay_s = DROP_DEADLINES * outcome.deadline_s if dropped else outcome.delay_s
        self.fleet[at] += 1
        surprise = delay_s / max(outcome.work_gi, TINY) - self.fleet[at + 1]
        self.fleet[at + 1] += surprise / self.fleet[at]

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        caution = 2 + 2 * task.work_gi / self.weights[0]
        boldness = task.deadline_s / max(task.work_gi, TINY) / caution
        for index in range(len(options)):
            at = 2 * (task.application * MAX_ROUTES + options[index].route)
            self.scratch[index] = self.fleet[at + 1] - boldness / math.sqrt(self.fleet[at] + TINY)
        route = options[least(options, self.scratch)].route
        for index in range(len(options)):
            self.scratch[index] = options[index].route == route
        return sample(options, self.scratch, task.draw)


class Game(Rule):
    """Goes to the cloud with a chance that grows with the edge's delay over the cloud's.

    The gain is scaled by a price, the deadline, and the chance that someone else is sending there.
    """

    _reads, whole_tasks = ("delay_s", "recent_tasks"), True

    def check(self, scenario: Scenario) -> None:
        if "edge" not in scenario.options or not {"cloud-rsu", "cloud-cell"} & {*scenario.options}:
            raise UnfitError(
                f"it weighs the edge against the cloud, and {scenario.name} lacks one."
            )

    def cautions(self, scenario: Scenario) -> list[str]:
        return idle_estimates(scenario) + never_takes(scenario, ("edge", "cloud-rsu", "cloud-cell"))

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        clouds, cloud_s, sent = 0, 0.0, 0.0
        for index in range(len(options)):
            option = options[index]
            self.scratch[index] = option.delay_s if option.route == Route.EDGE else math.inf
            if option.available and option.route in (Route.CLOUD_RSU, Route.CLOUD_CELL):
                clouds, cloud_s = clouds + 1, cloud_s + option.delay_s
                sent += option.recent_tasks
        edge, to_cloud = least(options, self.scratch), 1.0 if clouds else 0.0
        edge = edge if options[edge].route == Route.EDGE else -1
        if edge >= 0 and clouds:
            contested = max(1 - math.exp(-sent * cloud_s / clouds), 1e-3)
            quicker_s = options[edge].delay_s - cloud_s / clouds
            to_cloud = min(max(quicker_s / (2 * PRICE * task.deadline_s * contested), 0.01), 0.99)
        for index in range(len(options)):
            cloud = options[index].route in (Route.CLOUD_RSU, Route.CLOUD_CELL)
            self.scratch[index] = (
                to_cloud / max(clouds, 1) if cloud else (index == edge) * (1 - to_cloud)
            )
        return sample(options, self.scratch, task.draw)
