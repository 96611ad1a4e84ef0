"""Vehicles that send every cycle: more and larger tasks, the more pedestrians are near."""

import math

import numpy as np

from offramp.arrays import Floats, Ints, Records, records
from offramp.arrays.kernels import kernel
from offramp.arrays.streams import Stream, generator
from offramp.mobility.motion import Motion, about_during, locate
from offramp.mobility.traffic import Traffic
from offramp.scenario.crossing import CrowdTasks
from offramp.scenario.schema import Scenario
from offramp.workload.load import Load
from offramp.workload.requests import (
    BLOCK_S,
    QUANTITIES,
    REQUEST,
    check_rate,
    draw_applications,
    draw_quantities,
    nominal,
)


class CrowdWorkload:
    """A vehicle sends 1 + ⌊extra_tasks × σ + ξ⌋ tasks a cycle, at load 1.

    σ is the share of a full crowd that is near it. ξ is uniform and fixed for the vehicle, so that
    the fleet's total rises smoothly with σ.
    """

    def __init__(self, scenario: Scenario, rule: CrowdTasks, traffic: Traffic, seed: int) -> None:
        self._scenario, self._rule, self._traffic, self._seed = scenario, rule, traffic, seed
        rng, fleet = generator(seed, Stream.FLEET), len(traffic.vehicles.movers)
        self._load = Load(scenario)
        self._eagerness = rng.random(fleet)
        self._application = draw_applications(scenario, fleet, rng)

    def block(self, number: int) -> Records:
        scenario, rule, traffic = self._scenario, self._rule, self._traffic
        first, end = (math.ceil(n * BLOCK_S / rule.cycle_s - 1e-9) for n in (number, number + 1))
        times_s = np.maximum(np.arange(first, end) * rule.cycle_s, number * BLOCK_S)
        times_s = times_s[times_s < scenario.duration_s]
        loads, span_s = self._load.at(times_s), (number * BLOCK_S, (number + 1) * BLOCK_S)
        driving = np.flatnonzero(about_during(traffic.vehicles, *span_s))
        walking = np.flatnonzero(about_during(traffic.pedestrians, *span_s))
        most = len(driving) * max(loads.max(initial=0), 1) * (1 + rule.extra_tasks)
        check_rate(scenario, most / rule.cycle_s, "Lengthen workload.cycle_s or lower load.")

        reach = _reach(rule, traffic.coverage.grid[0].wrap_m)
        near = _survey(traffic.vehicles, driving, traffic.pedestrians, walking, times_s, *reach)
        cycle, column = np.nonzero(near >= 0)
        vehicle, rng = driving[column], generator(self._seed, Stream.WORKLOAD, number)
        senders, requests = crowd_requests(
            scenario,
            rule,
            near[cycle, column],
            self._eagerness[vehicle],
            self._application[vehicle],
            loads[cycle],
            rng,
        )
        requests.time_s, requests.vehicle = times_s[cycle[senders]], vehicle[senders]
        return requests


def crowd_requests(
    scenario: Scenario,
    rule: CrowdTasks,
    near: Ints,
    eagerness: Floats,
    application: Ints,
    load: Floats | float,
    rng: np.random.Generator,
) -> tuple[Ints, Records]:
    """For senders with `near` pedestrians each: whose each request is, and its sizes."""
    fullness = np.minimum(near / rule.full_crowd, 1)
    usual = 1 + np.floor(rule.extra_tasks * fullness + eagerness)
    senders = np.repeat(np.arange(len(near)), (usual * load + rng.random(len(near))).astype(int))
    application = application[senders]
    sizes = {key: nominal(scenario, key)[application] for key in QUANTITIES}
    requests = records(len(senders), REQUEST, application=application, **sizes)
    draw_quantities(scenario, requests, rng)
    growth = 1 + fullness[senders] * rule.extra_size_pct / 100
    per_bit = np.isfinite(nominal(scenario, "cycles_per_bit"))[application]
    requests["upload_kb"] *= growth
    requests["work_gi"][per_bit] *= growth[per_bit]
    return senders, requests


def pedestrians_near(rule: CrowdTasks, vehicles: Records, walkers: Records, wrap_m: float) -> Ints:
    """How many of `walkers` count for each of `vehicles`. Both are POSITION rows."""
    cars, people = (np.column_stack([who["x_m"], who["y_m"]]) for who in (vehicles, walkers))
    return _count_near(cars, people, *_reach(rule, wrap_m))


def _reach(rule: CrowdTasks, wrap_m: float) -> tuple[float, float, float]:
    return float(rule.sensing_range_m), float(rule.roadside_m or math.inf), float(wrap_m)


@kernel
def _survey(
    vehicles: Motion,
    driving: Ints,
    pedestrians: Motion,
    walking: Ints,
    times_s: Floats,
    range_m: float,
    roadside_m: float,
    wrap_m: float,
) -> Ints:
    """(times, driving): the pedestrians near each vehicle, or -1 while it is absent."""
    near = np.empty((len(times_s), len(driving)), np.int32)
    for cycle, time_s in enumerate(times_s):
        cars, walkers = _places(vehicles, driving, time_s), _places(pedestrians, walking, time_s)
        near[cycle] = _count_near(cars, walkers, range_m, roadside_m, wrap_m)
    return near


@kernel
def _places(motion: Motion, movers: Ints, time_s: float) -> Floats:
    """(movers, 2), NaN for those who are absent."""
    places = np.full((len(movers), 2), np.nan)
    for row, mover in enumerate(movers):
        place = locate(motion, mover, time_s)
        if place.present:
            places[row, 0], places[row, 1] = place.x_m, place.y_m
    return places


@kernel
def _count_near(
    cars: Floats, walkers: Floats, range_m: float, roadside_m: float, wrap_m: float
) -> Ints:
    near = np.full(len(cars), -1, np.int32)
    counted = np.flatnonzero(np.abs(walkers[:, 1]) <= roadside_m)
    x_m = walkers[counted, 0] % wrap_m if wrap_m else walkers[counted, 0]
    order = np.argsort(x_m)
    x_m, y_m = x_m[order], walkers[counted[order], 1]
    for row in range(len(cars)):
        own_x_m, own_y_m = cars[row, 0], cars[row, 1]
        if math.isnan(own_x_m):
            continue
        near[row] = 0
        # On a ring, the short way to a pedestrian may pass either end.
        for lap in range(-1, 2) if wrap_m else range(1):
            from_m = own_x_m % wrap_m + lap * wrap_m if wrap_m else own_x_m
            for other in range(np.searchsorted(x_m, from_m - range_m), len(x_m)):
                dx_m = x_m[other] - from_m
                if dx_m > range_m:
                    break
                short_way = not wrap_m or -wrap_m / 2 <= dx_m < wrap_m / 2
                near[row] += short_way and dx_m**2 + (y_m[other] - own_y_m) ** 2 <= range_m**2
    return near
