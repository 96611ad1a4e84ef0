"""What one client has sent and heard back. It is all that threads share, behind one lock."""

import math
import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from offramp.models.local_statistics import note_outcome, note_send, show_statistics
from offramp.models.topology import Resource
from offramp.runtime.counters import Counters
from offramp.runtime.decision import Decision

#: Past this many unreported decisions, the oldest is given up.
MOST_IN_FLIGHT = 10_000


@dataclass(slots=True)
class _Statistics:
    """A row of `LOCAL_STATISTICS`."""

    time_s: float = -math.inf
    in_flight: float = 0.0
    sends: float = 0.0
    heard: float = 0.0
    missed: float = 0.0
    delay_s: float = 0.0


class Ledger:
    def __init__(self, give_up_after_s: float, counters: Counters) -> None:
        #: Each is handed every decision once, when it ends, and must not wait.
        self.listeners: list[Callable[[Decision], None]] = []
        self.onboard_free_at_s = -math.inf
        self._give_up_after_s, self._counters = give_up_after_s, counters
        self._lock = threading.RLock()
        self._now_s = -math.inf  # the latest time seen: threads may bring theirs out of order
        self._statistics = defaultdict[str, _Statistics](_Statistics)
        self._in_flight = OrderedDict[Decision, float]()  # with when to give each up
        self._sent = self._on_time = 0

    def tally(self) -> Counter[str]:
        with self._lock:
            sent, on_time, in_flight = self._sent, self._on_time, len(self._in_flight)
        missed = sent - on_time - in_flight
        return Counter(sent=sent, on_time=on_time, missed=missed, in_flight=in_flight)

    def show(self, now_s: float, names: Sequence[str], options: Sequence[Any]) -> None:
        """Fill the options' `own_` fields."""
        with self._lock:
            now_s = self._advance(now_s)
            for name, option in zip(names, options, strict=True):
                show_statistics(self._statistics[name], now_s, option)

    def send(self, decision: Decision, option: str, onboard: Resource | None) -> None:
        """`onboard` is the vehicle's processor, if the task goes there."""
        task, in_flight = decision.task, self._in_flight
        with self._lock:
            self._sent += 1
            note_send(self._statistics[option], self._now_s)
            in_flight[decision] = task.time_s + max(self._give_up_after_s, 2 * task.deadline_s)
            if onboard and task.work_gi >= 0:
                start_s = max(self.onboard_free_at_s, task.time_s)
                if start_s - task.time_s <= onboard.max_wait_s:
                    self.onboard_free_at_s = start_s + task.work_gi / onboard.speed
            if len(in_flight) > MOST_IN_FLIGHT:
                self._give_up(next(iter(in_flight)))

    def settle(self, decision: Decision, now_s: float, failed: bool, delay_s: float | None) -> bool:
        """False if the decision is not in flight."""
        with self._lock:
            if awaited := decision in self._in_flight:
                self._now_s = now_s = max(self._now_s, now_s)
                self._end(
                    decision, now_s - decision.task.time_s if delay_s is None else delay_s, failed
                )
            return awaited

    def _advance(self, now_s: float) -> float:
        if now_s > self._now_s:
            self._now_s = now_s
        in_flight = self._in_flight
        while in_flight and in_flight[oldest := next(iter(in_flight))] < now_s:
            self._give_up(oldest)
        return self._now_s

    def _give_up(self, decision: Decision) -> None:
        self._end(decision, 0.0, failed=True)
        self._counters.trouble("never_reported", "a decision was given up as failed")

    def _end(self, decision: Decision, waited_s: float, failed: bool) -> None:
        del self._in_flight[decision]
        deadline_s = decision.task.deadline_s
        decision.success = not (failed or waited_s > deadline_s)
        self._on_time += decision.success
        if not failed:
            decision.delay_s = waited_s
        elif deadline_s > waited_s:
            waited_s = deadline_s  # as in the engine: a quick refusal is no quick result
        own = self._statistics[decision.option or ""]
        note_outcome(own, self._now_s, waited_s, not decision.success)
        for listener in self.listeners:
            listener(decision)
