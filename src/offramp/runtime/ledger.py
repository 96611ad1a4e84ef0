"""What one client has sent and heard back. It is all that threads share, behind one lock."""

import math
import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from offramp.models.estimator import in_slots_s
from offramp.models.local_statistics import note_outcome, note_send, show_statistics
from offramp.runtime.counters import Counters
from offramp.runtime.decision import Decision
from offramp.runtime.model import Model

#: Past this many unreported decisions, the oldest is given up.
MOST_IN_FLIGHT = 10_000


@dataclass(slots=True)
class _Statistics:
    """A row of `LOCAL_STATISTICS`, and two counts that never fade."""

    time_s: float = -math.inf
    in_flight: float = 0.0
    sends: float = 0.0
    heard: float = 0.0
    missed: float = 0.0
    delay_s: float = 0.0
    sent: int = 0
    on_time: int = 0


# An exported client traces these three as they are.
def give_up_at_s(task: Any, give_up_after_s: float) -> float:
    return task.time_s + max(give_up_after_s, 2 * task.deadline_s)


def processor_free_at_s(model: Model, option: int, free_at_s: float, task: Any) -> float:
    """When the vehicle's own will be free, once the task is sent to this option."""
    processor, layout, start_s = model.processors[option], model.layout, max(free_at_s, task.time_s)
    if not processor or not (task.work_gi >= 0 and start_s - task.time_s <= processor.max_wait_s):
        return free_at_s
    busy_s = task.work_gi / processor.speed
    return start_s + (in_slots_s(layout, busy_s) if layout and layout.slot_s else busy_s)


def ending(deadline_s: float, waited_s: float, failed: bool) -> tuple[bool, float]:
    """Whether a task was on time, and the delay that goes on its option's record."""
    if failed:  # as in the engine: a quick refusal is no quick result
        return False, max(waited_s, deadline_s)
    return not waited_s > deadline_s, waited_s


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

    def tallies(self) -> dict[str, Counter[str]]:
        """By option."""
        with self._lock:
            return {
                name: Counter(
                    sent=own.sent,
                    on_time=own.on_time,
                    missed=own.sent - own.on_time - int(own.in_flight),
                    in_flight=int(own.in_flight),
                )
                for name, own in self._statistics.items()
            }

    def show(self, now_s: float, names: Sequence[str], options: Sequence[Any]) -> None:
        """Fill the options' `own_` fields."""
        with self._lock:
            now_s = self._advance(now_s)
            for name, option in zip(names, options, strict=True):
                show_statistics(self._statistics[name], now_s, option)

    def send(self, decision: Decision) -> None:
        """A task that is declined ends at once."""
        task, model, in_flight = decision.task, decision._model, self._in_flight
        with self._lock:
            own = self._statistics[model.options[decision.index]]
            own.sent += 1
            note_send(own, self._now_s)
            in_flight[decision] = give_up_at_s(task, self._give_up_after_s)
            if model.processors[decision.index]:
                free_at_s = self.onboard_free_at_s
                self.onboard_free_at_s = processor_free_at_s(model, decision.index, free_at_s, task)
            if model.declines[decision.index]:
                self._end(decision, False, 0.0)
            if len(in_flight) > MOST_IN_FLIGHT:
                self._give_up(next(iter(in_flight)))

    def awaits(self, decision: Decision) -> bool:
        return decision in self._in_flight

    def settle(self, decision: Decision, now_s: float, failed: bool, delay_s: float | None) -> bool:
        """False if the decision is not in flight."""
        with self._lock:
            if awaited := decision in self._in_flight:
                self._now_s = now_s = max(self._now_s, now_s)
                waited_s = now_s - decision.task.time_s if delay_s is None else delay_s
                if not failed:
                    decision.delay_s = waited_s
                self._end(decision, *ending(decision.task.deadline_s, waited_s, failed))
            return awaited

    def _advance(self, now_s: float) -> float:
        if now_s > self._now_s:
            self._now_s = now_s
        in_flight = self._in_flight
        while in_flight and in_flight[oldest := next(iter(in_flight))] < now_s:
            self._give_up(oldest)
        return self._now_s

    def _give_up(self, decision: Decision) -> None:
        self._end(decision, *ending(decision.task.deadline_s, 0.0, failed=True))
        self._counters.trouble("never_reported", "a decision was given up as failed")

    def _end(self, decision: Decision, success: bool, waited_s: float) -> None:
        del self._in_flight[decision]
        decision.success, own = success, self._statistics[decision.option or ""]
        own.on_time += success
        note_outcome(own, self._now_s, waited_s, not success)
        for listener in self.listeners:
            listener(decision)
