"""One run of the loop, and all that it needs from Python between decisions."""

import heapq
import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from offramp.arrays import Index, Records, plain, records
from offramp.engine.arrivals import Arrivals
from offramp.engine.changes import timed_settings
from offramp.engine.events import refill
from offramp.engine.graph_tables import doubled, with_more_flights
from offramp.engine.replication import Replication
from offramp.engine.state import BUCKETS_PER_WORD, SEEN, SHOWN, Placing, Status
from offramp.engine.tables import empty_wheel
from offramp.messages.errors import InputError
from offramp.models.actions import QUANTITIES, UNSET
from offramp.scenario.changes import Outage
from offramp.workload.requests import BLOCK_S

#: Is lent ended tasks as OUTCOME rows, in any order, warm-up included. It copies what it keeps.
Sink = Callable[[Records], None]

#: One turn of the wheel of events, and the fewest slices that it has for each task.
WHEEL_S, SLICES_PER_TASK = 2.0, 24
MAX_TASKS_UNDER_WAY = 2**24


class Engine:
    """Call `loop.advance` on `world`, and hand any status but DECIDE to `attend`."""

    def __init__(self, replication: Replication, *sinks: Sink) -> None:
        self.replication, self.scenario, self.sinks = replication, replication.scenario, [*sinks]
        self.world = replication.new_world()
        self._arrivals = Arrivals(self.world, replication.seed)
        self._calls: list[tuple[float, int, Callable[[], None]]] = []
        self._order = 0
        self._clock = plain(self.world.clock)[0]
        self._recorded, self._stopped = 0, False
        self._seen: list[Records] | None = None

        resources = plain(self.world.network.resources)
        for time_s, rows, values in timed_settings(self.scenario, replication.layout, resources):
            self.call_at(time_s, partial(_set, self.world.network.resources, rows, values))
        self.call_at(0.0, partial(self._load_block, 0))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a deep copy, views must be made again: each has become an array of its own."""
        vars(self).update(state, _clock=plain(state["world"].clock)[0])

    @property
    def settled_s(self) -> float:
        """While sinks are being called: every task created before this time has come to them."""
        idle = self.world.spare_slots[: self._clock["spare_slots"]]
        under_way_s = np.delete(self.world.jobs["outcome"]["time_s"], idle)
        return float(under_way_s.min(initial=self._clock["now_s"]))

    def call_at(self, time_s: float, call: Callable[[], None]) -> None:
        """Pause at a time, after its events and before its requests, to make a call."""
        self._order += 1
        heapq.heappush(self._calls, (time_s, self._order, call))
        self._clock["pause_s"] = self._calls[0][0]

    def stop_at(self, time_s: float) -> None:
        """Have `attend` say once, at this time, that the run does not go on."""
        self.call_at(time_s, partial(setattr, self, "_stopped", True))

    def change_policy(
        self, reads: Collection[str] | None, *, heard: bool, placing: Placing = Placing.SUBTASKS
    ) -> None:
        """Say which fields the next policy `reads`, if not all, and if outcomes are `heard`.

        If they are not, each task's last wait is skipped wherever nothing can sway it. That saves
        an event for each task. The outcomes are the same, in another order.
        """
        cut_off = any(isinstance(change, Outage) for change in self.scenario.changes)
        rules, measuring = plain(self.world.rules), len(self.world.local_statistics)
        rules["choose_at"] = rules["hear_at"] = rules["overhear_at"] = 0
        rules["batched"] = rules["acts"] = False
        # A record has one observation for each task.
        rules["placing"] = placing if self._seen is None else Placing.WHOLE
        rules["ends_early"] = not (
            heard or cut_off or measuring or rules["aborts"] or rules["slot_s"] or rules["headroom"]
        )
        for group, fields in SHOWN.items():
            rules[group] = reads is None or not set(fields).isdisjoint(reads)

    def record_observations(self) -> list[Records]:
        """From now on, keep what each task saw of the option that it took.

        The list gains SEEN rows for each block. Those of undecided tasks stay zero.
        """
        self._seen = []
        self._make_room_to_record()
        return self._seen

    def attend(self, status: int, *, overheard: bool = False) -> bool:
        """Do what the loop stopped for, and say whether the run goes on.

        If outcomes are `overheard`, those still to be told stay in `world.outcomes`, at its start.
        """
        clock = self._clock
        # Emptied at a pause, the outcomes seldom need a stop of their own.
        if status != Status.PAUSED or 2 * clock["outcomes"] > len(self.world.outcomes):
            self._flush(int(clock["outcomes"] - clock["overheard"]) if overheard else 0)
        if status == Status.PAUSED:
            call = heapq.heappop(self._calls)[2]
            clock["pause_s"] = self._calls[0][0] if self._calls else math.inf
            call()
        elif status == Status.FULL:
            self._make_room()
        stopped, self._stopped = self._stopped, False
        return status != Status.ENDED and not stopped

    def close(self) -> None:
        """Let go of the calls and the sinks, which would keep the arrays alive in a cycle."""
        self._calls.clear()
        self.sinks.clear()

    def _load_block(self, number: int) -> None:
        requests, end_s = self.replication.workload.block(number), (number + 1) * BLOCK_S
        closing = end_s >= self.scenario.duration_s
        if closing:
            requests = requests[: np.searchsorted(requests["time_s"], self.scenario.duration_s)]
        self.world = self._arrivals.expect(self.world, requests, number)
        self._make_room_to_record()
        if self.scenario.actions:
            unset = np.full((len(requests), len(QUANTITIES)), UNSET)
            self.world = self.world._replace(actions=unset)
        self._size_wheel(len(requests) / min(max(self.scenario.duration_s, 1), BLOCK_S))

        self._clock["next_request"] = self._clock["decided_requests"] = 0
        self._clock["closing"] = closing
        later = partial(self._size_wheel, 0) if closing else partial(self._load_block, number + 1)
        self.call_at(end_s, later)

    def _make_room_to_record(self) -> None:
        if self._seen is not None:
            self._seen.append(records(len(self.world.requests), SEEN))
            self.world = self.world._replace(seen=self._seen[-1])

    def _size_wheel(self, tasks_per_s: float) -> None:
        """Cut the wheel to suit the load. With none it stands still, however far off events are."""
        words = 2 ** int(tasks_per_s * SLICES_PER_TASK * WHEEL_S / BUCKETS_PER_WORD).bit_length()
        slices_per_s = words * BUCKETS_PER_WORD / WHEEL_S if tasks_per_s else 0.0
        if slices_per_s != self._clock["slices_per_s"]:
            old_wheel, self.world = self.world.wheel, self.world._replace(**empty_wheel(words))
            self._clock["slices_per_s"] = slices_per_s
            refill(self.world, old_wheel)

    def _flush(self, kept: int) -> None:
        outcomes, clock, ended = self.world.outcomes, self._clock, int(self._clock["outcomes"])
        fresh = outcomes[self._recorded : ended]
        for sink in self.sinks:
            sink(fresh)
        if kept:
            outcomes[:kept] = outcomes[ended - kept : ended].copy()
        self._recorded = clock["outcomes"] = clock["heard"] = kept
        clock["overheard"] = 0

    def _make_room(self) -> None:
        world, clock = self.world, self._clock
        if 2 * clock["outcomes"] > len(world.outcomes):
            world = world._replace(outcomes=doubled(world.outcomes))
        if world.graphs is not None and clock["spare_flights"] == 0:
            clock["spare_flights"] = len(world.graphs.flights)
            world = world._replace(graphs=with_more_flights(world.graphs, self.scenario.name))
        if (spare := int(clock["spare_slots"])) <= world.rules["headroom"][0]:
            slots = len(world.jobs)
            if slots >= MAX_TASKS_UNDER_WAY:
                raise InputError(
                    f"{self.scenario.name}: over {slots:,} tasks are under way at once."
                    " Lower the load, or let servers refuse tasks with edge_hold_pct."
                )
            spare_slots = np.arange(2 * slots, dtype=Index)[::-1].copy()
            spare_slots[slots : slots + spare] = world.spare_slots[:spare]
            clock["spare_slots"] += slots
            keys = ("jobs", "queues", "events", *["alarms"] * (world.alarms is not None))
            by_slot = {key: doubled(getattr(world, key)) for key in keys}
            world = world._replace(**by_slot, spare_slots=spare_slots)
        self.world = world


def _set(table: Records, rows: slice | np.ndarray, values: dict[str, float]) -> None:
    for name, value in values.items():
        table[name][rows] = value
