"""What vehicles would measure of idle radios, wherever they spend their time."""

import numpy as np

from offramp.arrays import Records, record_type, records
from offramp.arrays.kernels import lean_kernel
from offramp.engine.reception import show_signals
from offramp.engine.replays import show_replayed
from offramp.engine.replication import Replication
from offramp.engine.state import ARRIVAL, World
from offramp.mobility.coverage import serving_units
from offramp.mobility.motion import locate_many
from offramp.models.estimator import shannon_rate_kb_per_s
from offramp.models.observation import NO_UNIT, OPTION, OUT_OF_REACH, TASK
from offramp.models.topology import KB_PER_MBIT

#: A vehicle's site, or NO_UNIT, and the rates that it would have with the air to itself.
SIGNAL = record_type(site=int, up_mbps=float, down_mbps=float)
READING = record_type(x_m=float, y_m=float, wlan=SIGNAL, cell=SIGNAL)
_READINGS = 60_000


def survey(replication: Replication, upload_kb: float, download_kb: float) -> Records:
    """Readings spread evenly over vehicle time. A measured link's rates depend on the sizes."""
    scenario, traffic = replication.scenario, replication.traffic
    tasks = _present_vehicles(replication)
    tasks.upload_kb, tasks.download_kb = upload_kb, download_kb
    found = records(len(tasks), READING, x_m=tasks.x_m, y_m=tasks.y_m)
    wlan, cell, links = found.wlan, found.cell, scenario.links
    wlan.site = serving_units(traffic.coverage, found.x_m.copy(), found.y_m.copy())
    in_range = wlan.site != NO_UNIT
    wlan.up_mbps = wlan.down_mbps = in_range * _nominal_mbps(replication, found)
    cell.up_mbps = cell.down_mbps = links.cell.bandwidth_mbps if links.cell else 0

    names = [name for name, link in scenario.radios.items() if link.modelled or link.measured]
    if names:
        arrivals, reach_m = records(len(tasks), ARRIVAL), np.where(in_range, 0, OUT_OF_REACH)
        options = records(len(tasks), OPTION, unit=wlan.site, distance_m=reach_m)
        _measure(replication.new_world(), arrivals, tasks, options)
        cell.site = arrivals.cell
        for name in names:
            for rate in "up_mbps", "down_mbps":
                found[name][rate] = (tasks if name == "cell" else options)[f"{name}_{rate}"]
    return found


def mean_vehicles(replication: Replication) -> float:
    census, duration_s = replication.traffic.census, replication.scenario.duration_s
    lasts_s = np.diff(census.time_s.clip(0, duration_s), append=duration_s)
    return float(np.average(census.vehicles, weights=lasts_s))


def _present_vehicles(replication: Replication) -> Records:
    """Tasks of random vehicles at random times, with their places."""
    motion, duration_s = replication.traffic.vehicles, replication.scenario.duration_s
    rng, ends_s = np.random.default_rng(0), np.array([[0], [duration_s]])
    if replication.traffic.trace:
        legs = motion.legs.time_s[[motion.movers.first_leg, motion.movers.last_leg]]
        ends_s = legs.clip(0, duration_s)
    first_s, last_s = np.broadcast_to(ends_s, (2, len(motion.movers)))
    vehicle = np.sort(
        rng.choice(len(first_s), _READINGS, p=(last_s - first_s) / (last_s - first_s).sum())
    )
    time_s = rng.uniform(first_s[vehicle], last_s[vehicle])
    places, present = locate_many(motion, vehicle, time_s)
    x_m = (
        places.x_m % lap_m if (lap_m := replication.traffic.coverage.grid[0].wrap_m) else places.x_m
    )
    tasks = records(_READINGS, TASK, vehicle=vehicle, time_s=time_s, x_m=x_m, y_m=places.y_m)
    return tasks[present]


def _nominal_mbps(replication: Replication, readings: Records) -> Records:
    wlan, coverage = replication.scenario.links.wlan, replication.traffic.coverage
    if not wlan.shannon:
        return wlan.bandwidth_mbps
    units, lap_m = coverage.units[readings.wlan.site], coverage.grid[0].wrap_m
    along_m = abs(readings.x_m - units.x_m)
    along_m = np.minimum(along_m % lap_m, -along_m % lap_m) if lap_m else along_m
    rate = np.vectorize(shannon_rate_kb_per_s, excluded={0})
    kb_per_s = rate(replication.layout.topology.radio, np.hypot(along_m, readings.y_m - units.y_m))
    return np.minimum(kb_per_s / KB_PER_MBIT, wlan.bandwidth_mbps)


@lean_kernel
def _measure(world: World, arrivals: Records, tasks: Records, options: Records) -> None:
    for row in range(len(tasks)):
        show_signals(world, arrivals[row], tasks[row], options[row : row + 1])
        show_replayed(world, tasks[row], options[row : row + 1])
