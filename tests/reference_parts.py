"""The reference simulator's helpers, split tasks and task graphs.

Who helps, where parked vehicles stand, a sidelink's rate and a graph's numbering are inputs.
"""

import math
from collections import defaultdict
from itertools import count
from types import SimpleNamespace

from reference import DOWN, PARTS, UP, DroppedError, Reference, Task

from offramp import Action
from offramp.models.observation import FATE_NAMES
from offramp.radio.draws import mixed, uniform
from offramp.radio.sidelink import airtime_s_per_kb, build_sidelink

CLOUD = ("cloud-rsu", "cloud-cell")
HOME = SimpleNamespace(route="local", unit=None, helper=None)


def node(place):
    if place.route in CLOUD:
        return "cloud"
    return place.route, place.unit if place.route == "edge" else place.helper


class Helped(Reference):
    def __init__(self, scenario, seed, choose):
        super().__init__(scenario, seed, choose)
        self.sidelink, self.motion = build_sidelink(scenario, self.traffic, seed)
        self.free_s = defaultdict(float)
        self.parked_m = self.motion.legs[["x_m", "y_m"]][self.motion.movers.leg].tolist()

    def position(self, vehicle, time_s=None):
        if vehicle < self.fleet:
            return super().position(vehicle, time_s)
        return *self.parked_m[vehicle], True

    def _apart(self, vehicle, helper, time_s=None):
        """From one to the other, or None if that is out of reach."""
        (x, y, _), (to_x, to_y, present) = (self.position(n, time_s) for n in (vehicle, helper))
        dx, ring_m = to_x - x, getattr(self.scenario.mobility, "length_m", 0)
        dx = (dx + ring_m / 2) % ring_m - ring_m / 2 if ring_m else dx
        near = present and math.hypot(dx, to_y - y) <= self.scenario.helpers.range_m
        return (dx, to_y - y) if near else None

    def _options(self, task):
        options = super()._options(task)
        for option in options:
            option.helper = None
        if "v2v" not in self.scenario.options:
            return options
        if not hasattr(task, "nearest"):  # by the last beacons before it came
            others = (n for n in self.sidelink.helpers.tolist() if n != task.vehicle)
            heard = {n: self._apart(task.vehicle, n, math.floor(task.time_s)) for n in others}
            task.nearest = sorted(filter(heard.get, heard), key=lambda n: math.hypot(*heard[n]))
        helped = [
            SimpleNamespace(route="v2v", unit=None, helper=n, available=False)
            for n in [*task.nearest, *[None] * 8][: self.scenario.helpers.choices]
        ]
        for option in helped:
            option.available = option.helper is not None and bool(
                self._apart(task.vehicle, option.helper)
            )
        place = [option.route for option in options].index("v2v")
        return [*options[:place], *helped, *options[place + 1 :]]

    def _go(self, task, option):
        if option.route != "v2v":
            yield from super()._go(task, option)
            return
        yield from self._send_beside(task, option.helper, UP)
        yield from self._work_beside(task, option.helper)
        yield from self._back_from(task, option.helper)

    def _send_beside(self, task, helper, way):
        link, onboard = self.scenario.links.sidelink, self.scenario.onboard
        if not (apart := self._apart(task.vehicle, helper)):
            raise DroppedError("mobility")
        power = 1
        if way == UP and task.action.power_w:
            power = task.action.power_w / self.scenario.nominal_action[0]
        zones, (x, y, _) = self.sidelink.zones[0], self.position(task.vehicle)
        zone = (
            min(max(int((x - zones.x_m) / zones.side_m), 0), zones.columns - 1),
            min(max(int((y - zones.y_m) / zones.side_m), 0), zones.rows - 1),
        )
        s_per_kb = airtime_s_per_kb(self.sidelink, task.vehicle, helper, *apart, power)
        sending_s, began_s = (task.upload_kb, task.download_kb)[way] * s_per_kb, self.now
        wait_s = max(self.free_s[zone] - self.now, 0)
        if wait_s > self.scenario.links.max_backlog_s or not sending_s < math.inf:
            raise DroppedError("network")
        watts = (onboard.wlan_send_w * power, onboard.wlan_receive_w)[way]
        self.free_s[zone], end_s = self.reserve(task, wait_s, sending_s, watts)
        task.transmission_s += sending_s
        task.transmission_wait_s += end_s - began_s - sending_s
        task.propagation_s += self.in_slots(link.propagation_s)
        yield end_s + self.in_slots(link.propagation_s)
        if not self._apart(task.vehicle, helper):
            raise DroppedError("mobility")

    def _work_beside(self, task, helper):
        onboard, wait_s = self.scenario.onboard, max(self.free_s[helper] - self.now, 0)
        if wait_s > onboard.max_backlog_s:
            raise DroppedError("capacity")
        task.computation_s = task.work_gi / (self.scenario.helpers.core_gips or onboard.core_gips)
        self.free_s[helper], end_s = self.reserve(task, wait_s, task.computation_s, 0)
        task.computation_wait_s = end_s - self.now - task.computation_s
        yield end_s

    def _back_from(self, task, helper):
        if self._apart(task.vehicle, helper):
            yield from self._send_beside(task, helper, DOWN)
            return
        own = {"vehicle": task.vehicle, "upload_kb": task.upload_kb, "action": task.action}
        energy_j, unit = task.energy_j, self._unit_of(helper, self.position(helper)[2])
        vars(task).update(vehicle=helper, upload_kb=task.download_kb, action=Action(0))
        try:
            yield from self._cross(task, unit, UP)
        finally:
            vars(task).update(own, energy_j=energy_j)
        if self._unit_of(task.vehicle) != unit:
            yield from self._cross(task, "backhaul", DOWN)
        yield from self._cross(task, self._unit_of(task.vehicle), DOWN)

    def _unit_of(self, vehicle, present=True, kept=None):
        if not (present and (covering := self.covering(vehicle))):
            raise DroppedError("mobility")
        return kept if kept in covering else covering[0]


class Divided(Helped):
    """`plan` gives an option for each subtask. Without it, `choose` is asked about each."""

    def __init__(self, scenario, seed, choose, plan=None):
        super().__init__(scenario, seed, choose)
        self.plan, self.births, self.newest = plan, count(1), 0

    def _life(self, task):
        self.newest, kind = task.id, self.kinds[task.application]
        if not kind.graph:
            yield from super()._life(task)
            return
        vars(task).update(dict.fromkeys(PARTS, 0.0), energy_j=0.0, action=Action(0))
        yield from self._join(task, lambda: Flight(self, task, kind.graph.load()))

    def _go(self, task, option):
        fraction = task.action.fraction
        if fraction in (None, 1) or option.route in ("local", "decline"):
            yield from super()._go(task, option)
            return

        def start():
            for share, place in ((1 - fraction, HOME), (fraction, option)):
                sizes = {k: share * vars(task)[k] for k in ("upload_kb", "download_kb", "work_gi")}
                if share:
                    self.fork(
                        task, lambda part, place=place: Helped._go(self, part, place), **sizes
                    )

        yield from self._join(task, start)

    def _join(self, task, start):
        task.parts, task.causes = 0, []
        start()
        while task.parts:
            try:
                yield None
            except DroppedError:  # each part meets the deadline itself
                continue
        if task.causes:
            raise DroppedError(min(task.causes, key=FATE_NAMES.index))

    def fork(self, whole, life, then=lambda: None, id=None, **own):
        """Start a part, which begins on the path of the part that ended last."""
        part = Task(**vars(whole) | dict.fromkeys(PARTS, 0.0) | own)
        part.whole, part.then, part.turn, part.energy_j = whole, then, 0, 0.0
        part.path = {key: vars(whole)[key] for key in PARTS}
        part.id, part.process = id or self.newest + next(self.births) * 1e-7, life(part)
        whole.parts += 1
        self.wake(part, self.now)
        if self.scenario.abort_at_deadline and not id:
            self.set_deadline(part)

    def _resume(self, task, error=None):
        super()._resume(task, error)
        if hasattr(task, "whole") and hasattr(task, "fate"):
            whole = self.ended.pop().whole
            whole.energy_j += task.energy_j
            if task.fate in ("on_time", "late"):
                if task.id < Flight.LAST:
                    vars(whole).update({key: task.path[key] + vars(task)[key] for key in PARTS})
                task.then()
            else:
                whole.causes.append(task.fate)
            whole.parts -= 1
            if not whole.parts:
                self._resume(whole)

    def carry(self, part, source, target):
        """From one place to another, by the fewest links."""
        routes, chosen = (source.route, target.route), self.scenario.edge.placement == "choice"
        if routes == ("edge", "edge"):
            yield from self._cross(part, "backhaul", UP)
        elif routes[0] == "edge" and routes[1] in CLOUD:
            yield from self._cross(part, "wan", UP)
        elif routes[0] in CLOUD and routes[1] == "edge":
            yield from self._cross(part, "wan", DOWN)
        else:
            if source.route == "v2v":
                yield from self._back_from(part, source.helper)
            elif source.route == "cloud-cell":
                yield from self._cross(part, "cell", DOWN)
            elif source.route != "local":
                if source.route == "cloud-rsu":
                    yield from self._cross(part, "wan", DOWN)
                stays = chosen and source.route == "edge"
                yield from self._return(part, source.unit, source.unit, stays)
            if target.route == "v2v":
                yield from self._send_beside(part, target.helper, UP)
            elif target.route == "cloud-cell":
                yield from self._cross(part, "cell", UP)
            elif target.route != "local":
                kept = target.unit if chosen and target.route == "edge" else None
                yield from self._cross(part, unit := self._unit_of(part.vehicle, kept=kept), UP)
                if target.route == "cloud-rsu" or unit != target.unit:
                    yield from self._cross(
                        part, "backhaul" if target.route == "edge" else "wan", UP
                    )

    def compute(self, part, place):
        if place.route == "local":
            yield from self._work_onboard(part)
        elif place.route == "v2v":
            yield from self._work_beside(part, place.helper)
        else:
            turns = self.turns["cloud" if place.route in CLOUD else place.unit]
            up = (server for server in turns if not self.down(server.unit))
            yield from self._work(part, next(turns) if self.down(place.unit) else next(up))


class Flight:
    """One task graph under way, at its nominal sizes."""

    LAST = 1e9  # questions come after every job of their instant

    def __init__(self, world, task, graph):
        self.world, self.task, self.graph = world, task, graph
        self.places, self.done, self.delivered, self.copies, self.heaviest = (
            {},
            set(),
            set(),
            {},
            -1,
        )
        rows, self.given_up = graph.edges.tolist(), False
        self.edges = [Task(**dict(zip(graph.edges.dtype.names, row, strict=True))) for row in rows]
        options = world._options(task)
        planned = world.plan and world.plan(task, options, len(graph.subtasks))
        for nth, subtask in enumerate(graph.subtasks):
            if subtask.pinned:
                self.places[nth] = HOME
            elif planned:
                self._place(nth, options, planned[nth])
        world.fork(task, lambda part: iter(()), lambda: self._complete(0))

    def _place(self, nth, options, choice):
        self.places[nth], work_gi = options[choice], self.graph.subtasks[nth].work_gi
        if options[choice].route == "decline":
            self.given_up, work_gi = True, math.inf
            self.task.causes.append("declined")
        if work_gi > self.heaviest:
            self.heaviest, self.task.option = work_gi, choice

    def _into(self, nth):
        return [number for number, edge in enumerate(self.edges) if edge.target == nth]

    def _complete(self, nth):
        self.done.add(nth)
        asked = set()
        for number, edge in enumerate(self.edges):
            if edge.source != nth or self.given_up:
                continue
            if edge.target in self.places:
                self._send(number)
            elif {self.edges[n].source for n in self._into(edge.target)} <= self.done:
                asked.add(int(edge.target))
        for target in asked:
            turn = self.LAST * (1 + target) + self.task.id
            self.world.fork(self.task, lambda _: iter(()), lambda n=target: self._ask(n), id=turn)

    def _ask(self, nth):
        options = self.world._options(self.task)
        draw = uniform(mixed(int(self.task.draw * 2**32), nth))
        self._place(nth, options, self.world.choose(SimpleNamespace(draw=draw), options))
        for number in [] if self.given_up else self._into(nth):
            self._send(number)

    def _send(self, number):
        edge = self.edges[number]
        source, target = self.places[edge.source], self.places[edge.target]
        copy = edge.first_alike, node(target)
        unwanted = edge.only_to_vehicle and target.route != "local"
        if not edge.kb or unwanted or node(source) == node(target) or self.copies.get(copy) is True:
            self._deliver(number)
        elif copy in self.copies:
            self.copies[copy].append(number)
        else:
            self.copies[copy] = [number]
            self.world.fork(
                self.task,
                lambda part: self.world.carry(part, source, target),
                lambda: self._arrive(copy),
                upload_kb=edge.kb,
                download_kb=edge.kb,
            )

    def _arrive(self, copy):
        readers, self.copies[copy] = self.copies[copy], True
        for number in [] if self.given_up else sorted(readers):
            self._deliver(number)

    def _deliver(self, number):
        self.delivered.add(number)
        nth = int(self.edges[number].target)
        if self.delivered >= set(self._into(nth)) and nth < len(self.graph.subtasks) - 1:
            self.world.fork(
                self.task,
                lambda part: self.world.compute(part, self.places[nth]),
                lambda: self._complete(nth),
                work_gi=self.graph.subtasks[nth].work_gi,
            )
