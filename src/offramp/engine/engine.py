"""One run of the loop, and all that it needs from Python between decisions."""

import heapq
import math
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

from offramp.arrays import Index, Records, records
from offramp.engine.agenda import empty_wheel
from offramp.engine.building import build_world
from offramp.engine.changes import apply_changes
from offramp.engine.loop import EVENTS_PER_STEP
from offramp.engine.state import BUCKET, VERDICT, Status, World
from offramp.errors import InputError
from offramp.mobility.traffic import Traffic, build_traffic
from offramp.scenario.schema import Scenario
from offramp.streams import Stream, generator
from offramp.workload.build import build_workload
from offramp.workload.requests import BLOCK_S, Workload

#: Is lent each batch of ended tasks as OUTCOME rows, warm-up included. It copies what it keeps.
Sink = Callable[[Records], None]

#: How far ahead the wheel of events reaches, and how finely it is cut.
WHEEL_S, SLICES_PER_TASK = 8.0, 1
MAX_TASKS_UNDER_WAY = 2**24


class Engine:
    """Call `loop.step` on `world`, and hand any status but DECIDE to `attend`.

    `traffic` and `workload` stand in for the scenario's own, as when a policy imagines a future.
    `world` is an unused one for that traffic, if building it anew would take too long.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        sink: Sink,
        *,
        traffic: Traffic | None = None,
        workload: Workload | None = None,
        world: World | None = None,
    ) -> None:
        self.scenario, self.seed, self._sink = scenario, seed, sink
        self.traffic = traffic or build_traffic(scenario, seed)
        self.world = world or build_world(scenario, self.traffic)
        self._workload = workload or build_workload(scenario, self.traffic, seed)
        rules, longest_s = self.world.rules[0], getattr(self._workload, "longest_deadline_s", 0)
        rules.delay_cap_s = max(rules.delay_cap_s, 2 * longest_s)
        self._calls: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._recorded = 0

        for time_s in {s for change in scenario.changes for s in (change.at_s, change.end_s)}:
            self.call_at(time_s, partial(self._change, time_s))
        self.call_at(0.0, partial(self._load_block, 0))

    def call_at(self, time_s: float, call: Callable[[], None]) -> None:
        """Pause at a time, after its events and before its requests, to make a call."""
        heapq.heappush(self._calls, (time_s, next(self._order), call))
        self.world.clock.pause_s = self._calls[0][0]

    def attend(self, status: int, *, still_needed: int = 0) -> bool:
        """Do what the loop stopped for, and say whether the run goes on.

        The last `still_needed` outcomes stay in `world.outcomes`, at its start.
        """
        if status == Status.PAUSED:
            call = heapq.heappop(self._calls)[2]
            self.world.clock.pause_s = self._calls[0][0] if self._calls else math.inf
            call()
            return True
        self._flush(still_needed)
        if status == Status.FULL:
            self._make_room()
        return status != Status.ENDED

    def close(self) -> None:
        """Let go of the calls to come, which would keep the arrays alive in a cycle."""
        self._calls.clear()

    def _load_block(self, number: int) -> None:
        requests = self._workload.block(number)
        requests = requests[: np.searchsorted(requests.time_s, self.scenario.duration_s)]
        draws = generator(self.seed, Stream.POLICY, number).random(len(requests))
        verdicts = records(len(requests), VERDICT, draw=draws)
        self.world = self.world._replace(requests=requests, verdicts=verdicts)
        self._size_wheel(len(requests) / BLOCK_S)

        clock, end_s = self.world.clock[0], (number + 1) * BLOCK_S
        clock.next_request = clock.decided_requests = 0
        clock.closing = end_s >= self.scenario.duration_s
        if not clock.closing:
            self.call_at(end_s, partial(self._load_block, number + 1))

    def _size_wheel(self, tasks_per_s: float) -> None:
        """Grow the wheel with the load, so that a bucket holds a few events."""
        buckets = 2 ** math.ceil(math.log2(1 + tasks_per_s * SLICES_PER_TASK * WHEEL_S))
        if buckets > len(self.world.wheel):
            empty_wheel(self.world)
            self.world = self.world._replace(wheel=records(buckets, BUCKET))
            self.world.clock.slices_per_s = buckets / WHEEL_S

    def _change(self, time_s: float) -> None:
        apply_changes(self.scenario, self.world, time_s)

    def _flush(self, kept: int) -> None:
        outcomes, clock = self.world.outcomes, self.world.clock[0]
        self._sink(outcomes[self._recorded : clock.outcomes])
        outcomes[:kept] = outcomes[clock.outcomes - kept : clock.outcomes].copy()
        self._recorded = clock.outcomes = clock.heard = kept
        clock.overheard = 0

    def _make_room(self) -> None:
        world, clock = self.world, self.world.clock[0]
        if clock.events + clock.parked + EVENTS_PER_STEP > len(world.events):
            world = world._replace(events=_doubled(world.events))
        if 2 * clock.outcomes > len(world.outcomes):
            world = world._replace(outcomes=_doubled(world.outcomes))
        if clock.spare_slots == 0:
            slots = clock.spare_slots = len(world.flights)
            if slots >= MAX_TASKS_UNDER_WAY:
                raise InputError(
                    f"{self.scenario.name}: over {slots:,} tasks are under way at once."
                    " Lower the load, or let servers refuse tasks with edge_hold_pct."
                )
            spare_slots = np.arange(2 * slots, dtype=Index)[::-1].copy()
            world = world._replace(flights=_doubled(world.flights), spare_slots=spare_slots)
        self.world = world


def _doubled(rows: Records) -> Records:
    longer = records(2 * len(rows), rows.dtype)
    longer[: len(rows)] = rows
    return longer
