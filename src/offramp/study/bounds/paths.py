"""Every way in which a task could be on time, with the least that it must take of each resource.

Whatever is uncertain is settled in the task's favour, so that no run can do better than a path.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records, record_type, records
from offramp.engine.replication import Replication
from offramp.engine.tables import build_network
from offramp.models.actions import BACKLOG_SHARE, CPU_GIPS, FRACTION
from offramp.models.observation import NO_UNIT
from offramp.models.topology import (
    NONE,
    Access,
    Amount,
    Discipline,
    Gateway,
    Offer,
    Place,
    Resource,
    Select,
    Step,
    When,
)
from offramp.scenario.changes import BandwidthChange
from offramp.study.bounds.units import ANY_UNIT, gateways, passed_units
from offramp.workload.requests import BLOCK_S

#: Added to every deadline, so that rounding never counts against a task.
GRACE_S = 1e-7
#: A stretch's tasks times their options. It keeps the work within a few hundred megabytes.
MOST_PATHS = 500_000

PATH = record_type(task=int, option=int, slack_s=float)  # which is how long it may wait in all
#: A path needs `used_s` of a whole resource, somewhere between two times. What each vehicle has to
#: itself is numbered past the topology's rows.
USE = record_type(row=int, from_s=float, until_s=float, used_s=float, homeward=bool)


class Paths(NamedTuple):
    rows: Records  # PATH, in order of task
    uses: Records  # (paths, steps) USE. Those with the row NONE are blank.


def stretches(replication: Replication, from_s: float = 0.0) -> Iterator[Records]:
    """The run's requests from a time on, in as few parts as memory allows."""
    duration_s = replication.scenario.duration_s
    most, blocks = MOST_PATHS // len(replication.layout.topology.offers), []
    for number in range(int(from_s // BLOCK_S), math.ceil(duration_s / BLOCK_S)):
        block = replication.workload.block(number)
        blocks.append(block[slice(*np.searchsorted(block["time_s"], (from_s, duration_s)))])
        while sum(map(len, blocks)) > most:
            tasks = np.concatenate(blocks).view(np.recarray)
            yield tasks[:most]
            blocks = [tasks[most:]]
    if any(map(len, blocks)):
        yield np.concatenate(blocks).view(np.recarray)


def paths_of(replication: Replication, tasks: Records, *, likely: bool = False) -> Paths:
    """With `likely`, what to expect instead: one path for each option, even if it is too slow."""
    finder, topology = _Finder(replication, tasks, likely), replication.layout.topology
    offers = enumerate(topology.numbered_offers)
    found = [finder.by(n, offer) for n, offer in offers if topology.plans[offer.route]]
    rows, uses = (np.concatenate(some) for some in zip(*found, strict=True))
    order = np.argsort(rows["task"], kind="stable")
    return Paths(rows[order].view(np.recarray), uses[order].view(np.recarray))


class _Finder:
    def __init__(self, replication: Replication, tasks: Records, likely: bool) -> None:
        self.replication, self.tasks, self.likely = replication, tasks, likely
        scenario, self.topology = replication.scenario, replication.layout.topology
        self.resources = build_network(replication.layout, len(scenario.sites)).resources
        plans = self.topology.plans.values()
        self.width = max(sum(step.when == When.ALWAYS for step in plan) for plan in plans)

        lowest, highest = scenario.action_limits * (math.nan if likely else 1)
        self.own_gips = np.fmax(highest[CPU_GIPS], scenario.onboard.core_gips)
        self.taken_on = np.fmin(lowest[BACKLOG_SHARE], 1.0)
        # Of a split task, the vehicle computes at most what it can by the deadline.
        work_s = np.maximum(self.taken_on * tasks.work_gi / self.own_gips, GRACE_S)
        at_home = (tasks.deadline_s + GRACE_S) / work_s
        self.sent = np.maximum(np.fmin(lowest[FRACTION], 1.0), 1 - at_home)

    def by(self, option: int, offer: Offer) -> Paths:
        """One for each task that it could serve, and each unit that its result could reach."""
        tasks, steps = self.tasks, self.topology.steps[offer.first_step : offer.end_step]
        steps = [step for step in steps if step.when == When.ALWAYS]
        gateway = np.zeros(len(tasks), int)
        if offer.gateway not in (Gateway.NOT_NEEDED, Gateway.HELPER):
            gateway = gateways(self.replication, tasks, offer)
        share = self.taken_on * (1.0 if steps[0].select == Select.OWN else self.sent)
        sizes = share * np.array([tasks.upload_kb, tasks.work_gi, tasks.download_kb])

        uses, ready_s = records((len(tasks), self.width), USE, row=NONE), tasks.time_s
        for place, step in enumerate(steps):
            kind, row = self._kind(step), step.row + gateway.clip(0) * step.stride
            use = uses[:, place]
            alone_s, use.used_s = self._least_s(step, row, sizes[step.amount])
            use.homeward = step.amount == Amount.OUTPUT
            if kind.is_private:
                row = step.row + len(self.resources) * (1 + tasks.vehicle.astype(int))
            elif kind.access == Access.CONTENDED:  # the downlink is on the air of the row before
                row = row - use.homeward
            use.row = np.where(use.used_s > 0, row, NONE)
            use.from_s, use.until_s = ready_s, ready_s + self._in_slots_s(alone_s)
            ready_s = use.until_s + kind.propagation_s
        slack_s = tasks.time_s + tasks.deadline_s + GRACE_S - ready_s
        uses.until_s += slack_s.clip(0)[:, None]

        rows = records(len(tasks), PATH, task=np.arange(len(tasks)), option=option, slack_s=slack_s)
        kept = (gateway != NO_UNIT) & (self.likely | (slack_s >= 0))
        paths = Paths(rows[kept], uses[kept])
        if steps[-1].place != Place.SITE:
            return paths
        chosen = offer.gateway in (Gateway.NTH_NEAREST, Gateway.NUMBERED)
        return self._delivered(paths, len(steps) - 1, steps[-1], gateway[kept], chosen=chosen)

    def _kind(self, step: Step) -> Resource:
        return self.topology.resources[step.resource]

    def _least_s(self, step: Step, row: Ints, amount: Floats) -> tuple[Floats, Floats]:
        """A step's time, and the seconds of its whole row that it takes: 0 if that has no limit."""
        kind, unlimited = self._kind(step), np.zeros(len(row))
        if step.select == Select.NEXT_SERVER:
            speed, cores = self.resources.speed, self.resources.servers * self.resources.slots
            fastest = speed[row] if step.stride else self.topology.fastest(step.resource)
            return amount / fastest, amount / (cores * speed)[row]
        if step.select == Select.OWN:
            return amount / self.own_gips, self._in_slots_s(amount / self.own_gips)
        if step.select == Select.HELPER:
            return amount / kind.speed, unlimited
        # The formula's delay is that of the last window's traffic, and a measured link may beat
        # its bandwidth.
        if not self.likely and (kind.discipline == Discipline.FORMULA or kind.replay != NONE):
            return unlimited, unlimited
        changes = (c for c in self.replication.scenario.changes if isinstance(c, BandwidthChange))
        gain = math.prod(max(change.factor, 1) for change in changes if change.link == kind.link)
        time_s = amount * kind.s_per_kb / gain
        if kind.discipline == Discipline.SERIAL or kind.is_private:  # held to the end of a slot
            return time_s, self._in_slots_s(time_s)
        return time_s, time_s / max(kind.cells, 1)

    def _in_slots_s(self, time_s: Floats) -> Floats:
        slot_s = self.replication.scenario.slot_s
        return np.ceil(time_s / slot_s - 1e-6) * slot_s if slot_s else time_s

    def _delivered(
        self, paths: Paths, place: int, step: Step, gateway: Ints, *, chosen: bool
    ) -> Paths:
        """A copy of each path for every unit at which its last step may be taken."""
        last, tasks = paths.uses[:, place], self.tasks[paths.rows.task]
        from_s = last.from_s - GRACE_S
        until_s = from_s if self.likely else last.until_s.copy()
        units = passed_units(self.replication, tasks, from_s, until_s)
        if chosen:  # a vehicle stays with that one while it is in range
            units = np.column_stack([gateway, np.where(units == gateway[:, None], NO_UNIT, units)])
        source, nth = np.nonzero(units[:, : 1 if self.likely else None] != NO_UNIT)
        uses, unit = paths.uses[source], units[source, nth]
        if not self._kind(step).is_private:
            row = uses.row[:, place] + (unit - gateway[source]) * step.stride
            uses.row[:, place] = np.where(
                (unit == ANY_UNIT) | (last.row[source] == NONE), NONE, row
            )
        return Paths(paths.rows[source], uses)
