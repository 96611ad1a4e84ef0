"""A planner that sees every task of a run ahead, and whose plan the engine then plays.

It starts from a policy's choices. Each round books a new plan and plays it, and the spans of time
in which that did better are spliced into the best so far. No change is kept unless the engine
confirms it, so the model that books them may be rough.
"""

from collections.abc import Sequence

import numpy as np

from offramp.arrays import Ints, Records, record_type, records
from offramp.engine.replication import Replication
from offramp.models.observation import Fate, Option, Task
from offramp.models.topology import NONE
from offramp.policies.base import BasePolicy, CompiledPolicy
from offramp.policies.driver import simulate
from offramp.policies.rollouts import ListedTasks
from offramp.study.bounds.booking import Book, book_round, open_book
from offramp.study.bounds.paths import paths_of, stretches

ROUNDS = 16
#: A span that is spliced lasts this many mean deadlines, since queues remember.
SPAN_DEADLINES = 8
#: A way's chance of being on time rises from 0 to 1 over this many of the model's mean errors.
SPREAD_ERRORS = 4.0
#: The share of its error that the model takes in each round, and the most that it counts of a miss.
LEARNING_RATE, LATEST_DEADLINES = 0.25, 0.05

#: How a task fared. The margin is NaN if it was dropped.
FARED = record_type(option=np.int16, counted=bool, missed=bool, margin_s=np.float32)


class _Follower(CompiledPolicy):
    """Takes each task's planned option, or else the first that is available."""

    _reads = ()

    def __init__(self, plan: Ints) -> None:
        self.weights = plan

    def choose(self, task: Task, options: Sequence[Option]) -> int:
        choice = max(int(self.weights[task.id]), 0)
        while not options[choice].available:
            choice = (choice + 1) % len(options)
        return choice


def plan_run(replication: Replication, start: BasePolicy) -> Records:
    """How each task fared under the best plan found, in order. That is `start`'s at worst."""
    started, plans = _play(replication, start), list[Ints]()
    for tasks in stretches(replication):
        plan = started.option[sum(map(len, plans)) :][: len(tasks)]
        plans.append(_improved(_live(replication, tasks), tasks, plan))
    if not plans:
        return started
    planned = _play(_live(replication), _Follower(np.concatenate(plans)))
    return min(started, planned, key=_misses)


def _improved(stretch: Replication, tasks: Records, plan: Ints) -> Ints:
    scenario, paths = stretch.scenario, paths_of(stretch, tasks, likely=True)
    routes, deadline_s = scenario.option_routes, tasks.deadline_s.mean()
    hopeless = np.ones(len(tasks), bool)
    hopeless[paths.rows.task[paths.rows.slack_s >= 0]] = False
    book = open_book(
        paths, deadline_s, scenario.links.max_backlog_s, may_decline="decline" in routes
    )
    kinds = paths.rows.option + len(routes) * tasks.application[paths.rows.task].astype(int)
    # The last is for the way NONE.
    options = np.append(paths.rows.option, routes.index("decline") if "decline" in routes else NONE)

    best = _play(stretch, _Follower(plan))
    for number in range(ROUNDS):
        if not (best.missed & ~hopeless).any():
            break
        ways = book_round(book, len(tasks), number)
        booked = _play(stretch, _Follower(options[ways]))
        _calibrate(book, kinds, ways, booked)
        span = (tasks.time_s / (SPAN_DEADLINES * deadline_s) + number / ROUNDS).astype(int)
        better = (np.bincount(span, booked.missed) < np.bincount(span, best.missed))[span]
        if better.any():
            spliced = _play(stretch, _Follower(np.where(better, booked.option, best.option)))
            best = min(best, booked, spliced, key=_misses)
    return best.option


def _calibrate(book: Book, kinds: Ints, ways: Ints, fared: Records) -> None:
    """Tell the book how far its delays were off, for each application on each option."""
    hoped = (ways != NONE) & (book.ways.margin_s[ways] > 0)
    ways, count = ways[hoped], kinds.max() + 1
    margins_s = np.fmax(fared.margin_s[hoped], -LATEST_DEADLINES * book.deadline_s)
    errors_s, kind = book.ways.margin_s[ways] - margins_s, kinds[ways]
    seen = np.bincount(kind, minlength=count) + 1
    mean_s = np.bincount(kind, errors_s, count) / seen
    spread_s = SPREAD_ERRORS * np.bincount(kind, abs(errors_s - mean_s[kind]), count) / seen
    book.ways.late_s = np.maximum(book.ways.late_s + LEARNING_RATE * mean_s[kinds], 0)
    book.ways.spread_s += LEARNING_RATE * (spread_s[kinds] - book.ways.spread_s)


def _live(run: Replication, tasks: Records | None = None) -> Replication:
    """The run, or only some of its tasks, with ids that count from 0.

    Live telemetry gives those. It changes what a policy is shown, and nothing that happens.
    """
    scenario = run.scenario.model_copy(update={"telemetry_age_s": 0.0, "observations": "broadcast"})
    workload = run.workload if tasks is None else ListedTasks(tasks)
    return Replication(scenario, run.seed, traffic=run.traffic, workload=workload)


def _play(replication: Replication, policy: BasePolicy) -> Records:
    """FARED rows, in the order of the requests."""
    fared, ids = [records(0, FARED)], [np.zeros(0, int)]

    def keep(rows: Records) -> None:
        rows = rows.view(np.recarray)
        counted = rows.time_s >= replication.scenario.warmup_s
        missed, margin_s = counted & (rows.fate != Fate.ON_TIME), rows.deadline_s - rows.delay_s
        fared.append(records(len(rows), FARED, option=rows.option, margin_s=margin_s))
        fared[-1].counted, fared[-1].missed = counted, missed
        ids.append(rows.id.copy())

    simulate(replication, policy, keep)
    by_id = np.concatenate(fared)[np.argsort(np.concatenate(ids))].view(np.recarray)
    return by_id if replication.scenario.centralised else by_id[_ranks_of_ids(replication)]


def _ranks_of_ids(replication: Replication) -> Ints:
    """Where vehicles decide, ids rise by each one's own count, and then by its number."""
    vehicle = np.concatenate([np.zeros(0, int), *(some.vehicle for some in stretches(replication))])
    order, count = np.argsort(vehicle, kind="stable"), np.empty_like(vehicle)
    count[order] = np.arange(len(order)) - np.searchsorted(vehicle[order], vehicle[order])
    return np.argsort(np.lexsort((vehicle, count)))


def _misses(fared: Records) -> int:
    return int(fared.missed.sum())
