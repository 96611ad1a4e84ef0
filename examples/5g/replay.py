"""Offload or compute on board? Replays measured drives through runtime clients.

    python examples/5g/replay.py DRIVES.csv [MODEL]...

A task that is sent takes the round trip that was measured at that moment. One that is kept goes
to the processor of scenario.toml. DRIVES.csv has the columns of the CICV5G round trips.
"""

import heapq
import math
import random
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

import offramp
from offramp.cli.common import print_table
from offramp.models.file import read_model
from offramp.runtime import Client, Signal

SCENARIO = offramp.load_scenario(Path(__file__).with_name("scenario.toml"))
TASK, ONBOARD = SCENARIO.applications["request"], SCENARIO.onboard
#: Without probes, a car learns that the link is back only from the tasks that it sends at random.
#: Those rows are means over several replays.
EXPLORE, REPEATS = 0.1, 5

Row = dict[str, Any]


class Car:
    """`offloads` says from a row's measurements whether to send its task."""

    def __init__(self, offloads: Callable[[Row], bool]) -> None:
        self._offloads = offloads

    def choose(self, row: Row) -> tuple[bool, Any]:
        return self._offloads(row), None

    def report(self, decision: Any, time_s: float, delay_s: float) -> None:
        pass


class ModelCar:
    def __init__(self, model: Path, explore: float, draw: Callable[[], float]) -> None:
        self._now_s = 0.0
        self._client = Client(
            model,
            fallback="local",
            explore=explore,
            give_up_after_s=math.inf,
            clock=lambda: self._now_s,
            draw=draw,
        )

    def choose(self, row: Row) -> tuple[bool, Any]:
        self._now_s = row["time_s"]
        # A model from the simulator goes by the rate, and one from the log by its columns.
        cell = Signal(TASK.upload_kb / 125 / max(round_trip_s(row), 1e-3), 1e5, row["sinr_db"])
        decision = self._client.choose(features=row, cell=cell)
        return decision.option != "local", decision

    def report(self, decision: Any, time_s: float, delay_s: float) -> None:
        self._now_s = time_s
        self._client.report(decision, failed=math.isinf(delay_s), delay_s=delay_s)


def round_trip_s(row: Row) -> float:
    """As the last reply took, or as long as a request has gone unanswered."""
    return max(row["last_delay_s"] or 0, row["oldest_unanswered_s"])


def drive(rows: list[Row], car: Car | ModelCar, probes: bool) -> Counter[str]:
    """With `probes`, the car goes on measuring the link while it computes on board."""
    counts, free_at_s, replies_s = Counter[str](), 0.0, deque[float](maxlen=20)
    pending: list[tuple[float, float, float, bool, Any]] = []  # by when each ends
    for row in rows:
        row, now_s = dict(row), row["time_s"]
        measured_s = row.pop("delay_s")
        while pending and pending[0][0] <= now_s:
            ended_s, _, delay_s, sent, decision = heapq.heappop(pending)
            car.report(decision, ended_s, delay_s)
            replies_s.extend([delay_s] * sent)
        if not probes:
            waits_s = [now_s - began_s for _, began_s, _, sent, _ in pending if sent]
            row["unanswered"], row["oldest_unanswered_s"] = len(waits_s), max(waits_s, default=0)
            row["last_delay_s"] = replies_s[-1] if replies_s else None
            row["recent_delay_s"] = fmean(replies_s) if replies_s else None

        sent, decision = car.choose(row)
        delay_s, wait_s = measured_s, max(free_at_s - now_s, 0)
        if not sent and wait_s > ONBOARD.max_backlog_s:
            delay_s = math.inf
        elif not sent:
            delay_s = wait_s + TASK.work_gi / ONBOARD.core_gips
            free_at_s = now_s + delay_s
        ended_s = now_s + (TASK.deadline_s if math.isinf(delay_s) else delay_s)
        heapq.heappush(pending, (ended_s, now_s, delay_s, sent, decision))
        late = delay_s > TASK.deadline_s + 1e-9
        counts += Counter(tasks=1, missed=late, sent_late=sent and late, on_board=not sent)
    return counts


def replay(
    log: Path, models: list[Path], repeats: int = REPEATS
) -> Iterator[tuple[str, dict[str, float]]]:
    drives = [part.to_dicts() for part in pl.read_csv(log).partition_by("run")]
    draw = random.Random(0).random

    def rule(explore: float, row: Row) -> bool:
        return draw() < 0.5 if draw() < explore else round_trip_s(row) <= TASK.deadline_s

    cars: dict[tuple[str, bool], Callable[[], Car | ModelCar]] = {
        ("Always offload", True): partial(Car, lambda _: True),
        ("Never offload", True): partial(Car, lambda _: False),
    }
    for probes, explore in (True, 0), (False, EXPLORE):
        cars["Offload while replies are on time", probes] = partial(Car, partial(rule, explore))
        for model in models:
            cars[read_model(model).kind + f" ({model.name})", probes] = partial(
                ModelCar, model, explore, draw
            )
    for (name, probes), new_car in cars.items():
        replayed = drives * (1 if probes else repeats)
        counts = sum((drive(rows, new_car(), probes) for rows in replayed), Counter[str]())
        shares = {k: 100 * counts[k] / counts["tasks"] for k in ("missed", "sent_late", "on_board")}
        yield name + ("" if probes else ", without probes"), shares


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    log, *models = map(Path, sys.argv[1:])
    table = [(name, *(f"{pct:.2f}" for pct in row.values())) for name, row in replay(log, models)]
    print_table(["Policy", "Missed %", "Sent and late %", "On board %"], table)
