"""The reference simulator's radios: lines, shared airtime, cells, handovers, 802.11p and drives.

A path's gain and fade, the rate at an SINR, and the logged request that a vehicle meets are inputs,
as positions are. Other tests check those, and 802.11p's times, against published values and logs.
"""

import math

from offramp.radio import contention
from offramp.radio.building import build_radios
from offramp.radio.gains import Spot, fade, gain_db
from offramp.radio.measured import experienced
from offramp.radio.rates import rate_mbps
from offramp.radio.tapes import build_measured

UP, DOWN = 0, 1
STEADY_S, FADING_S = 0.1, 0.01


def began_s(time_s, period_s):
    return math.floor((time_s + 1e-9) / period_s) * period_s


def _boost(task, way, spec):
    """Its transmit power, over the nominal."""
    chosen_w = task.action.power_w
    return chosen_w / 10 ** (spec.channel.power_dbm / 10 - 3) if chosen_w and way == UP else 1


class Medium:
    """The airtime of one site, served as `reference.Server` is."""

    fifo = False

    def __init__(self, spec):
        self.spec, self.tasks, self.updated_s, self.last_sender = spec, [], 0.0, None

    def running(self):
        senders = sum(task.share for task in self.tasks)
        if self.spec.sharing in ("queue", "dedicated") or senders <= 1:
            return self.tasks, 1
        if self.spec.sharing == "shared":
            return self.tasks, 1 / senders
        return self.tasks, contention.efficiency(self.spec.bandwidth_mbps)[senders] / senders


class Air:
    def __init__(self, world):
        self.world, self.links = world, world.scenario.links
        self.radios = build_radios(world.scenario, world.traffic, world.seed)
        self.media, self.sent_s = {}, {}
        if world.scenario.measured_links:
            self.measured = build_measured(world.scenario, world.fleet, world.seed)

    def replay(self, task, name, way, size_kb, link):
        """How long a measured transfer takes, and when it ends or None if it is lost."""
        world, kind = self.world, name if isinstance(name, str) else "wlan"
        number, own = list(world.scenario.measured_links).index(kind), (kind, way, task.vehicle)
        time_s, bytes_s = experienced(
            self.measured,
            2 * number + way,
            world.traffic.vehicles,
            task.vehicle,
            world.now,
            size_kb,
        )
        time_s, bytes_s = float(time_s) / link.factor, float(bytes_s) / link.factor
        wait_s = max(self.sent_s.get(own, 0) - world.now, 0)
        if time_s == math.inf or wait_s > self.links.max_backlog_s or world.down(name, link=True):
            return None, None
        free_s, end_s = world.reserve(task, wait_s, time_s, link.watts)
        self.sent_s[own] = min(free_s, world.in_slots(world.now + wait_s + bytes_s))
        return time_s, end_s

    def send(self, task, name, way, size_kb, link):
        """Yields as a task does. Returns its airtime, and where it ended or None if it was lost."""
        spec, kind, joined_s = link.spec, "cell" if name == "cell" else "wlan", self.world.now
        one_line = spec.sharing == "queue" or (spec.sharing == "802.11p" and way == DOWN)
        line = (name, way) if one_line else (kind, way, task.vehicle)
        with self.world.in_line(line, task) as turn:
            yield turn
            return (yield from self._stretches(task, name, way, size_kb, link, joined_s))

    def _stretches(self, task, name, way, size_kb, link, joined_s):
        world, spec, kind = self.world, link.spec, "cell" if name == "cell" else "wlan"
        left_kb, airtime_s, site, moved_s = size_kb, 0.0, name, joined_s
        share, watts = (
            task.action.band_share if way == UP else 1,
            link.watts * _boost(task, way, spec),
        )
        while left_kb and not world.failed_since(site, joined_s, link=True):
            if world.now - moved_s > self.links.max_backlog_s:
                break
            if spec.cells:
                site = ("cell", self._serving(task, "cell", world.now))
            medium = self._medium(site, way, spec)
            if pause_s := self._handover_left_s(task, kind, spec):
                yield world.now + pause_s
                continue
            stretch_s, before_kb = 0.0, left_kb
            for mbps, lasts_s in self._rates(task, site, way, spec):
                if not (mbps and left_kb):
                    break
                if spec.sharing == "802.11p":
                    if not airtime_s + stretch_s:
                        left_kb = contention.framed_kb(left_kb, mbps, not medium.tasks)
                    mbps = contention.goodput_mbps(mbps)
                needs_s = left_kb / (125 * mbps * link.factor)
                stretch_s += min(needs_s, lasts_s)
                left_kb *= max(1 - lasts_s / needs_s, 0)
            if not stretch_s:
                yield world.now + lasts_s
                continue
            if world.down(site, link=True):
                left_kb = size_kb
                break
            if world.scenario.slot_s and spec.varies:  # it sends at this rate until the slot ends
                kb_per_s = (before_kb - left_kb) / stretch_s
                yield from world.serve(medium, task, 1e-8, share)
                stretch_s = min(1e-8 - task.left_gi, before_kb / kb_per_s)
                left_kb = round(before_kb - kb_per_s * stretch_s, 9)
                world.spend(task, watts * stretch_s)
            else:
                world.spend(task, watts * stretch_s)
                yield from world.serve(medium, task, stretch_s, share)
            airtime_s, moved_s = airtime_s + stretch_s, world.now
        return airtime_s, None if left_kb else site

    def _medium(self, site, way, spec):
        key = site, UP if spec.sharing == "802.11p" else way
        return self.media.setdefault(key, Medium(spec))

    def _spot(self, task, time_s):
        time_s = began_s(time_s, STEADY_S)
        return Spot(task.vehicle, time_s, *self.world.position(task.vehicle, time_s)[:2])

    def _way(self, kind, way):
        return self.radios.ways[2 * (kind == "cell") + way]

    def _gain(self, kind, way, site, spot):
        coverage = self.world.traffic.coverage
        return gain_db(self.radios, coverage, self._way(kind, way), site, spot, 0)

    def _serving(self, task, kind, time_s):
        """The tests have so few cells that each is every other's neighbour."""
        if kind == "wlan":
            return next(iter(self.world.covering(task.vehicle, began_s(time_s, STEADY_S))), None)
        cells, spot = range(self.links.cell.cells), self._spot(task, time_s)
        up = [cell for cell in cells if not self.world.down(("cell", cell), link=True)]
        return max(up or cells, key=lambda cell: self._gain(kind, DOWN, cell, spot))

    def _handover_left_s(self, task, kind, spec):
        times_s = self.world.now, max(self.world.now - spec.handover_s, 0)
        present, earlier = (
            (self._serving(task, kind, time_s) for time_s in times_s) if spec.handover_s else (0, 0)
        )
        changed = present not in (earlier, None)
        return began_s(times_s[1], STEADY_S) + STEADY_S - times_s[1] if changed else 0

    def _rates(self, task, site, way, spec):
        """The rates of the next stretch, each with how long it lasts."""
        time_s, spot = self.world.now, self._spot(task, self.world.now)
        rivals = len(self._medium(site, way, spec).tasks) * (spec.sharing in ("shared", "802.11p"))
        until_s = min(spot.time_s + STEADY_S, time_s + STEADY_S / (1 + rivals))
        if not spec.channel:
            mbps = self.world.nominal_mbps(spec, task, site, (*spot[2:], True))
            yield mbps, until_s - time_s if spec.varies else math.inf
            return
        kind = "wlan" if isinstance(site, int) else "cell"
        number, radio = (
            site[1] if spec.cells else site if kind == "wlan" else 0,
            self._way(kind, way),
        )
        noise = radio.noise
        for other in range(spec.cells if spec.cells and spec.interference else 0):
            medium, name = self._medium(("cell", other), way, spec), ("cell", other)
            silenced = way == DOWN and self.world.down(name, link=True)
            if other != number and medium.tasks and not silenced:
                path = (number, medium.last_sender) if way == UP else (other, spot)
                noise += 10 ** (self._gain(kind, way, *path) / 10)
        self._medium(site, way, spec).last_sender = spot
        sinr = _boost(task, way, spec) * 10 ** (self._gain(kind, way, number, spot) / 10) / noise
        rungs = self.radios.ladders[2 * (kind == "cell") + way]
        period_s = STEADY_S if spec.channel.fading == "none" else FADING_S
        while time_s < until_s - 1e-9:
            end_s = min(began_s(time_s, period_s) + period_s, until_s)
            faded = sinr * fade(self.radios, radio, number, task.vehicle, time_s)
            yield min(rate_mbps(radio, rungs, faded), spec.bandwidth_mbps), end_s - time_s
            time_s = end_s
