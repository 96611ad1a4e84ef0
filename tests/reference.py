"""A slow, plain simulator of the same world, which the engine must match task by task.

It shares with the engine only its inputs: the scenario, the requests and the sampled positions.
Each task is a generator that yields the time at which it wants to go on.
"""

import bisect
import heapq
import math
import runpy
from collections import defaultdict
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from itertools import cycle
from types import SimpleNamespace

import numpy as np
from reference_radio import Air

from offramp import Action
from offramp.arrays import streams
from offramp.mobility.traffic import build_traffic
from offramp.models.observation import FATE_NAMES, Fate
from offramp.workload.kinds import build_workload
from offramp.workload.requests import BLOCK_S

UP, DOWN = 0, 1
PARTS = [
    "transmission_s",
    "transmission_wait_s",
    "propagation_s",
    "computation_s",
    "computation_wait_s",
]


class Task(SimpleNamespace):
    __eq__, __hash__ = object.__eq__, object.__hash__


class DroppedError(Exception):
    pass


@dataclass(eq=False)
class Link:
    spec: object
    gap_s: float
    mean_kb: float
    watts: float = 0.0
    factor: float = 1.0
    free_at_s: float = 0.0

    def __post_init__(self):
        self.usable = (self.gap_s, self.mean_kb)
        self.count = self.total_kb = 0


@dataclass(eq=False)
class Server:
    unit: int | None
    cores: int
    gips: float
    discipline: object
    tasks: list = field(default_factory=list)
    updated_s: float = 0.0

    @property
    def fifo(self):
        return self.discipline not in ("shared", "by-vehicle")

    def running(self):
        """The tasks that are being served, and the speed of one that asks for a whole core."""
        if not self.fifo:
            asked = sum(task.share for task in self.tasks)
            return self.tasks, self.gips * self.cores / max(asked, self.cores)
        self.tasks.sort(key=lambda task: (task.rank, task.id))
        for task in self.tasks[: self.cores]:
            task.rank = -math.inf  # nothing interrupts it
        return self.tasks[: self.cores], self.gips

    def rank(self, task, now):
        if isinstance(self.discipline, str):
            return task.time_s + task.deadline_s if self.discipline == "edf" else now
        return runpy.run_path(self.discipline.file)[self.discipline.function](task)


def holds_at(change, time_s):
    return change.at_s <= time_s < change.end_s


def choose_at_random(task, options):
    available = [index for index, option in enumerate(options) if option.available]
    return available[int(task.draw * len(available))]


def choose_least_delay(task, options):
    available = [index for index, option in enumerate(options) if option.available]
    return min(available, key=lambda index: options[index].delay_s())


def agree(ours, plain, atol=1e-8):
    """Compare the engine's outcomes with the reference's. Returns the fates that occurred."""
    assert [FATE_NAMES[fate] for fate in ours.fate] == [task.fate for task in plain]
    assert ours.option.tolist() == [task.option for task in plain]
    finished = ours.fate <= Fate.LATE
    for key in ("delay_s", "energy_j", *PARTS):
        expected = np.array([getattr(task, key) for task in plain])
        np.testing.assert_allclose(ours[key][finished], expected[finished], atol=atol, err_msg=key)
    np.testing.assert_allclose(sum(ours[key] for key in PARTS)[finished], ours.delay_s[finished])
    return {task.fate for task in plain}


class Reference:
    def __init__(self, scenario, seed, choose):
        self.scenario, self.seed, self.choose = scenario, seed, choose
        self.traffic = build_traffic(scenario, seed)
        self.sites, self.kinds = scenario.sites, list(scenario.applications.values())
        self.windowed = scenario.links.model == "windowed"
        self.cap_s = max(7.5, 2 * max(kind.deadline_s for kind in self.kinds))
        self.now, self.events, self.ended = 0.0, [], []
        self.onboard_free_s, self.broadcasts, self.deadlines = {}, [], []
        self.lines, self.batteries, self.backlogs = defaultdict(list), {}, {}
        self._build_road()
        self._build_links()
        self._build_servers()
        self.air = Air(self)

    def run(self):
        """Every task, in order of creation, with its fate and delay parts."""
        requests, start_s = self._requests(), getattr(self.scenario.workload, "earliest_start_s", 0)
        task, begun, windows = next(requests, None), 0, 0
        changes = sorted({s for c in self.scenario.changes for s in (c.at_s, c.end_s)} | {math.inf})
        while task or len(self.ended) < begun:
            aged = self.scenario.telemetry_age_s > 0
            self.now, what = min(
                (start_s + 0.5 * (windows + 1), 0),
                (len(self.broadcasts) * self.scenario.telemetry_period_s if aged else math.inf, 1),
                (self.events[0][0] if self.events else math.inf, 2),
                (self.deadlines[0][0] if self.deadlines else math.inf, 3),
                (changes[0], 4),
                (task.time_s if task else math.inf, 5),
            )
            if what == 0:
                windows += 1
                self._end_window()
            elif what == 1:
                self.broadcasts.append(self._counters())
            elif what == 2:
                _, _, turn, waiting = heapq.heappop(self.events)
                if turn == waiting.turn:
                    self._resume(waiting)
            elif what == 3:
                if not hasattr(late := heapq.heappop(self.deadlines)[2], "fate"):
                    self.wake(late, None)
                    self._resume(late, DroppedError("deadline"))
            elif what == 4:
                self._change(changes.pop(0))
            else:
                task.id, task.turn, task.process = begun, 0, self._life(task)
                task.expiry_s = self.in_slots(task.time_s + task.deadline_s, math.floor)
                if self.scenario.abort_at_deadline:
                    self.set_deadline(task)
                self._resume(task)
                task, begun = next(requests, None), begun + 1
        return sorted(self.ended, key=lambda task: task.id)

    def _requests(self):
        workload = build_workload(self.scenario, self.traffic, self.seed)
        key = streams.key_of(self.seed, streams.Stream.POLICY)
        for number in range(math.ceil(self.scenario.duration_s / BLOCK_S)):
            block = workload.block(number)
            draws = streams.draw(key, number, np.arange(len(block)))
            for row, draw in zip(block.tolist(), draws.tolist(), strict=True):
                task = Task(**dict(zip(block.dtype.names, row, strict=True)), draw=draw)
                if task.time_s < self.scenario.duration_s:
                    yield task

    def in_slots(self, time_s, rounded=math.ceil):
        slot_s = self.scenario.slot_s
        return rounded(round(time_s / slot_s, 9)) * slot_s if slot_s else time_s

    def set_deadline(self, task):
        heapq.heappush(self.deadlines, (task.expiry_s, task.id, task))

    def wake(self, task, time_s):
        task.turn += 1
        if time_s is not None:
            heapq.heappush(self.events, (self.in_slots(time_s), task.id, task.turn, task))

    def _resume(self, task, error=None):
        try:
            if (time_s := task.process.throw(error) if error else next(task.process)) is not None:
                self.wake(task, time_s)
        except StopIteration:
            task.delay_s = self.now - task.time_s
            task.fate = "late" if self.now > task.expiry_s else "on_time"
            self.ended.append(task)
        except DroppedError as cause:
            task.delay_s, task.fate = math.nan, str(cause)
            self.ended.append(task)

    # A task's life

    def _life(self, task):
        vars(task).update(dict.fromkeys(PARTS, 0.0), energy_j=0.0, option=-1)
        for size, left in self.backlogs.pop(task.vehicle, {}).items():
            vars(task)[size] += left
        options = self._options(task)
        if not any(option.available for option in options):
            raise DroppedError("no_coverage")
        choice = self.choose(task, options)
        task.action = choice if isinstance(choice, Action) else Action(choice)
        task.option = task.action.option
        if (share := task.action.backlog_share) is not None:
            whole = {size: vars(task)[size] for size in ("upload_kb", "download_kb", "work_gi")}
            vars(task).update({size: amount * share for size, amount in whole.items()})
            self.backlogs[task.vehicle] = {k: amount * (1 - share) for k, amount in whole.items()}
        yield from self._go(task, options[task.option])

    def _go(self, task, option):
        route, unit = option.route, option.unit
        if route == "decline":
            raise DroppedError("declined")
        if route == "local":
            yield from self._work_onboard(task)
        elif route == "cloud-cell":
            yield from self._cross(task, "cell", UP)
            yield from self._work(task, next(self.turns["cloud"]))
            yield from self._cross(task, "cell", DOWN)
        elif route == "cloud-rsu":
            yield from self._cross(task, unit, UP)
            yield from self._cross(task, "wan", UP)
            yield from self._work(task, next(self.turns["cloud"]))
            yield from self._cross(task, "wan", DOWN)
            yield from self._return(task, unit, unit, chosen=False)
        else:
            yield from self._cross(task, unit, UP)
            turns = self.turns["edge" if self.scenario.edge.placement == "pool" else unit]
            server = next(server for server in turns if not self.down(server.unit))
            if server.unit != unit:
                yield from self._cross(task, "backhaul", UP)
            yield from self._work(task, server)
            yield from self._return(
                task, unit, server.unit, self.scenario.edge.placement == "choice"
            )

    def _return(self, task, sent_from, result_at, chosen):
        def present():
            covering = self.covering(task.vehicle)
            return sent_from if chosen and sent_from in covering else next(iter(covering), None)

        unit = present()
        if unit is None:
            raise DroppedError("mobility")
        if unit != (sent_from if self.windowed else result_at):
            yield from self._cross(task, "backhaul", DOWN)
        before = present()
        yield from self._cross(task, sent_from if self.windowed else unit, DOWN)
        if self.windowed and present() != before:
            raise DroppedError("mobility")

    def _cross(self, task, name, way):
        link, size_kb = self.links[name, way], (task.upload_kb, task.download_kb)[way]
        if getattr(link.spec, "modelled", False):
            yield from self._cross_air(task, name, way, size_kb, link)
            return
        link.count += 1
        link.total_kb += size_kb
        if link.spec.measured:
            sending_s, end_s = self.air.replay(task, name, way, size_kb, link)
        else:
            wait_s, sending_s = self._quote(link, name, task, size_kb, self.now)
            end_s = None
            if wait_s is not None:
                link.usable = (link.gap_s, link.mean_kb)
                link.free_at_s, end_s = self.reserve(task, wait_s, sending_s, link.watts)
        if end_s is None:
            raise DroppedError("network")
        task.transmission_wait_s += end_s - self.now - sending_s
        task.transmission_s += sending_s
        task.propagation_s += self.in_slots(link.spec.propagation_s)
        began_s = self.now
        yield end_s + self.in_slots(link.spec.propagation_s)
        if self.failed_since(name, began_s, link=True):
            raise DroppedError("network")

    def reserve(self, task, wait_s, service_s, watts):
        """When a resource that serves in order is free again, and when the task would be done."""
        start_s = self.now + wait_s
        free_s = end_s = self.in_slots(start_s + service_s)
        if self.scenario.abort_at_deadline and task.expiry_s < end_s:
            free_s = max(task.expiry_s, start_s)
            service_s = min(service_s, free_s - start_s)
        self.spend(task, watts * service_s)
        return free_s, end_s

    def spend(self, task, energy_j):
        if battery := self.scenario.onboard.battery:
            first_j = battery.capacity_j if battery.initial_j is None else battery.initial_j
            charge_j, then_s = self.batteries.get(task.vehicle, (first_j, 0))
            charge_j = min(charge_j + battery.harvest_w * (self.now - then_s), battery.capacity_j)
            if energy_j > charge_j:
                raise DroppedError("battery")
            self.batteries[task.vehicle] = charge_j - energy_j, self.now
        task.energy_j += energy_j

    @contextmanager
    def in_line(self, name, task):
        """Gives what to yield to wait for the task's turn."""
        line = self.lines[name]
        line.append(task)
        try:
            yield self.now if len(line) == 1 else None
        finally:
            if line[0] is task and len(line) > 1:
                self.wake(line[1], self.now)
            line.remove(task)

    def serve(self, server, task, amount, share):
        task.left_gi, task.share = amount, share or 1
        self.reschedule(server, server.tasks.append, task)
        try:
            yield None
        finally:
            self.reschedule(server, server.tasks.remove, task)

    def _cross_air(self, task, name, way, size_kb, link):
        began_s, airtime_s, site = self.now, 0, None if self.down(name, link=True) else name
        if size_kb and site is not None:
            airtime_s, site = yield from self.air.send(task, name, way, size_kb, link)
        if site is None:
            raise DroppedError("network")
        task.transmission_s += airtime_s
        task.transmission_wait_s += self.now - began_s - airtime_s
        task.propagation_s += self.in_slots(link.spec.propagation_s)
        if link.spec.propagation_s:
            yield self.now + link.spec.propagation_s
        if self.failed_since(site, began_s, link=True):
            raise DroppedError("network")

    def nominal_mbps(self, spec, task, name, position=None):
        mbps = spec.bandwidth_mbps
        if radio := getattr(spec, "shannon", None):
            apart_m = math.hypot(
                self._distance_m(task.vehicle, name, position), self.scenario.rsus.height_m
            )
            loss_db = radio.loss_at_1m_db + radio.loss_per_decade_db * math.log10(max(apart_m, 1))
            snr = 10 ** ((radio.power_dbm - loss_db - radio.noise_dbm) / 10)
            mbps = min(mbps, radio.width_mhz * math.log2(1 + snr))
        return mbps

    def _quote(self, link, name, task, size_kb, now):
        if self.down(name, now, link=True):
            return None, None
        kb_per_s = self.nominal_mbps(link.spec, task, name) * link.factor * 1000 / 8
        if not self.windowed:
            wait_s = max(link.free_at_s - now, 0)
            usable = wait_s <= self.scenario.links.max_backlog_s
            return (wait_s, size_kb / kb_per_s) if usable else (None, None)
        mu, lam = kb_per_s / link.mean_kb, 1 / link.gap_s
        if mu <= lam or 1 / (mu - lam) > 7.5:
            return None, None
        return 1 / (mu - lam) - 1 / mu, 1 / mu

    def _work(self, task, server):
        began_s = self.now
        if server.discipline == "by-vehicle":
            with self.in_line((server, task.vehicle), task) as turn:
                yield turn
                yield from self._compute(task, server, began_s)
        else:
            yield from self._compute(task, server, began_s)

    def _compute(self, task, server, began_s):
        kind = self.kinds[task.application]
        task.hold_pct = kind.cloud_hold_pct if server.unit is None else kind.edge_hold_pct
        held_pct = sum(other.hold_pct for other in server.tasks)
        if held_pct + task.hold_pct > 100 + 1e-6 or self.down(server.unit):
            raise DroppedError("capacity")
        task.rank = server.rank(task, self.now)
        yield from self.serve(server, task, task.work_gi, task.action.server_share)
        if self.failed_since(server.unit, began_s):
            raise DroppedError("capacity")
        task.computation_s = task.work_gi / server.gips
        task.computation_wait_s = self.now - began_s - task.computation_s

    def reschedule(self, server, change, task):
        running, gips = server.running()
        for other in running:
            other.left_gi -= (self.now - server.updated_s) * gips * other.share
        server.updated_s = self.now
        change(task)
        running, gips = server.running()
        running = sorted(running, key=lambda other: (other.left_gi / other.share, other.id))
        for place, other in enumerate(running):
            # Of those that share, the one that was done first leaves first.
            due_s = self.now + max(other.left_gi, 0) / (gips * other.share)
            self.wake(other, due_s if server.fifo or not place else None)

    def _work_onboard(self, task):
        onboard = self.scenario.onboard
        wait_s = max(self.onboard_free_s.get(task.vehicle, 0) - self.now, 0)
        if wait_s > onboard.max_backlog_s:
            raise DroppedError("capacity")
        gips = task.action.cpu_gips or onboard.core_gips
        watts = onboard.processor_w * (gips / onboard.core_gips) ** 3
        task.computation_s = task.work_gi / gips
        self.onboard_free_s[task.vehicle], end_s = self.reserve(
            task, wait_s, task.computation_s, watts
        )
        task.computation_wait_s = end_s - self.now - task.computation_s
        yield end_s

    # What a policy is told

    def _options(self, task):
        covering, edge = self.covering(task.vehicle), self.scenario.edge
        places = []
        for route in self.scenario.options:
            if route != "edge" or edge.placement != "choice":
                places.append((route, next(iter(covering), None)))
            elif edge.choices == len(self.sites):
                places += [(route, unit) for unit in range(edge.choices)]
            else:
                places += [(route, u) for u in (covering + [None] * edge.choices)[: edge.choices]]
        return [
            SimpleNamespace(
                route=route,
                unit=unit,
                available=unit in covering or route in ("cloud-cell", "local", "decline"),
                delay_s=lambda route=route, unit=unit: self._estimate_s(task, route, unit),
            )
            for route, unit in places
        ]

    def _counters(self):
        links = {key: copy(link) for key, link in self.links.items()}
        return self.now, links, [list(server.tasks) for server in self.servers]

    def _estimate_s(self, task, route, unit):
        scenario = self.scenario
        if route == "decline":
            return 1.001 * task.deadline_s
        if route == "local":
            wait_s = max(self.onboard_free_s.get(task.vehicle, 0) - self.now, 0)
            usable = wait_s <= scenario.onboard.max_backlog_s
            return (
                min(wait_s + task.work_gi / scenario.onboard.core_gips, self.cap_s)
                if usable
                else self.cap_s
            )
        sent = math.floor((self.now - scenario.telemetry_age_s) / scenario.telemetry_period_s)
        then, links, tasks = self.broadcasts[max(sent, 0)] if self.broadcasts else self._counters()

        pooled = route == "edge" and scenario.edge.placement == "pool"
        pairs = {"edge": [unit], "cloud-rsu": [unit, "wan"], "cloud-cell": ["cell"]}[route]
        hops = [(name, way) for name in pairs for way in (UP, DOWN)]
        hops += [("backhaul", way) for way in ((UP,) if self.windowed else (UP, DOWN))] * pooled
        total_s = 0
        for name, way in hops:
            link, size_kb = links[name, way], (task.upload_kb, task.download_kb)[way]
            wait_s, sending_s = self._quote(link, name, task, size_kb, then)
            total_s += (
                self.cap_s if wait_s is None else wait_s + sending_s + link.spec.propagation_s
            )

        units = range(len(self.sites)) if pooled else [unit if route == "edge" else None]
        pool = [n for n, server in enumerate(self.servers) if server.unit in units]
        there = [other for n in pool for other in tasks[n]]
        kind, servers = self.kinds[task.application], [self.servers[n] for n in pool]
        hold_pct = kind.edge_hold_pct if route == "edge" else kind.cloud_hold_pct
        if sum(other.hold_pct for other in there) / len(pool) + hold_pct > 100 + 1e-6:
            return self.cap_s
        cores = sum(server.cores for server in servers)
        gips = sum(server.cores * server.gips for server in servers) / cores
        rival_gi = (
            np.mean([t.work_gi for t in there]) if servers[0].fifo and there else task.work_gi
        )
        crowding = max((len(there) + len(pool)) / cores - 1, 0)
        return min(total_s + (task.work_gi + crowding * rival_gi) / gips, self.cap_s)

    # Timers and changes

    def _end_window(self):
        for (name, _), link in self.links.items():
            if name == "backhaul" and self.windowed:
                fleet = sum(self.position(vehicle)[2] for vehicle in range(self.fleet))
                link.count += 5 * fleet
                link.total_kb += 25 * fleet
            if link.count == 0:
                link.gap_s, link.mean_kb = link.usable
                continue
            gap_s = 0.5 / link.count
            if self.now > self.scenario.warmup_s and gap_s > link.gap_s:
                gap_s = 0.75 * link.gap_s + 0.25 * gap_s
            link.gap_s, link.mean_kb = gap_s, link.total_kb / link.count
            link.count = link.total_kb = 0

    def _change(self, time_s):
        changes = [
            c for c in self.scenario.changes if c.kind == "bandwidth" and holds_at(c, time_s)
        ]
        for (name, _), link in self.links.items():
            kind = name if isinstance(name, str) else "wlan"
            link.factor = math.prod(change.factor for change in changes if change.link == kind)
            if self.down(name, link=True):
                link.free_at_s = time_s

    def _outages(self, name, link):
        """Of a unit's servers, or of a `link`: a unit's, ("cell", number), or another by name."""
        targets = [("link", name)]
        if isinstance(name, int):
            targets = [("rsu", self.sites[name].id), *[("link", "wlan")] * link]
        elif isinstance(name, tuple):
            targets = [("link", "cell"), ("cell", self.scenario.links.cell.sites[name[1]].id)]
        return [c for c in self.scenario.changes if c.kind == "outage" and c.target in targets]

    def down(self, name, time_s=None, link=False):
        now = self.now if time_s is None else time_s
        return any(holds_at(outage, now) for outage in self._outages(name, link))

    def failed_since(self, name, time_s, link=False):
        return any(time_s <= outage.at_s <= self.now for outage in self._outages(name, link))

    # Where vehicles are

    def position(self, vehicle, time_s=None):
        """x, y, and whether it is on the road."""
        now = self.now if time_s is None else time_s
        road, trace = self.scenario.mobility, self.traffic.trace
        if road.kind == "static":
            return *self.traffic.vehicles.legs[["x_m", "y_m"]][vehicle].tolist(), True
        if trace is None:
            lap_s = (self.head_starts_s[vehicle] + now) % self.entered_s[-1]
            segment = bisect.bisect_right(self.entered_s, lap_s) - 1
            into_m = (lap_s - self.entered_s[segment]) * road.speeds_kmh[segment] / 3.6
            return segment * road.segment_m + into_m, 0, True
        times, xs, ys = self.samples[vehicle]
        n = bisect.bisect_right(times, now) - 1
        if n < 0 or n == len(times) - 1 or times[n + 1] - times[n] > 1.5 * trace.period_s:
            return xs[max(n, 0)], ys[max(n, 0)], False
        dx, dy, dt = xs[n + 1] - xs[n], ys[n + 1] - ys[n], times[n + 1] - times[n]
        share = 0 if math.hypot(dx, dy) / dt > 100 else (now - times[n]) / dt
        return xs[n] + share * dx, ys[n] + share * dy, True

    def _distance_m(self, vehicle, unit, position=None):
        x, y, _ = position or self.position(vehicle)
        dx, ring_m = abs(x - self.sites[unit].x_m), getattr(self.scenario.mobility, "length_m", 0)
        if ring_m:
            dx = min(dx % ring_m, -dx % ring_m)
        return math.hypot(dx, y - self.sites[unit].y_m)

    def covering(self, vehicle, time_s=None):
        """The units in range, nearest first."""
        position = self.position(vehicle, time_s)
        apart = sorted((self._distance_m(vehicle, u, position), u) for u in range(len(self.sites)))
        return [u for m, u in apart if m <= (self.sites[u].range_m or self.scenario.rsus.range_m)]

    # Setting up

    def _build_road(self):
        road, trace = self.scenario.mobility, self.traffic.trace
        self.head_starts_s = self.traffic.vehicles.movers.head_start_s.tolist()
        self.fleet = len(self.head_starts_s)
        if road.kind == "static":
            return
        if trace is None:
            crossings_s = [road.segment_m / (kmh / 3.6) for kmh in road.speeds_kmh]
            self.entered_s = [0, *np.cumsum(crossings_s).tolist()]
            return
        tracks = trace.vehicles
        columns = (tracks.time_s - trace.start_s, tracks.x_m, tracks.y_m)
        spans = zip(tracks.offsets[:-1], tracks.offsets[1:], strict=True)
        self.samples = [[column[a:b].tolist() for column in columns] for a, b in spans]

    def _build_links(self):
        scenario, kinds, onboard = self.scenario, self.kinds, self.scenario.onboard
        each_per_s = sum(kind.share_pct / 100 / (kind.interval_s or 1) for kind in kinds)
        rate = scenario.load * self.traffic.census.vehicles.max() * each_per_s
        radio = (
            scenario.links.wlan,
            0.4 / len(self.sites),
            onboard.wlan_send_w,
            onboard.wlan_receive_w,
        )
        specs = {
            "backhaul": (scenario.links.backhaul, 0.35, 0, 0),
            "wan": (scenario.links.wan, 0.15, 0, 0),
            "cell": (scenario.links.cell, 0.10, onboard.cell_send_w, onboard.cell_receive_w),
        } | dict.fromkeys(range(len(self.sites)), radio)
        mean_kb = [
            sum(kind.share_pct / 100 * getattr(kind, key) for kind in kinds)
            for key in ("upload_kb", "download_kb")
        ]
        self.links = {
            (name, way): Link(spec, 1 / (rate * share), mean_kb[way], watts[way])
            for name, (spec, share, *watts) in specs.items()
            for way in (UP, DOWN)
        }

    def _build_servers(self):
        edge, cloud = self.scenario.edge, self.scenario.cloud
        self.servers = [
            Server(
                unit,
                site.cores or edge.cores,
                site.core_gips or edge.core_gips,
                edge.discipline,
            )
            for unit, site in enumerate(self.sites)
            for _ in range(site.servers or edge.servers)
        ]
        self.turns = {"edge": cycle(list(self.servers))}
        for _ in range(cloud.servers if cloud else 0):
            self.servers.append(Server(None, cloud.cores, cloud.core_gips, cloud.discipline))
        for name, unit in [("cloud", None), *((u, u) for u in range(len(self.sites)))]:
            self.turns[name] = cycle([server for server in self.servers if server.unit == unit])
