"""The second paper's Figure 6: who offloads where, in the jam."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from offramp.arrays import Ints, Records
from offramp.engine.replication import Replication
from offramp.mobility.motion import locate_many, positions_at
from offramp.mobility.traffic import Traffic
from offramp.papers.crossing_runs import DRAWN, Bench
from offramp.papers.sizes import Size
from offramp.papers.verdicts import in_words
from offramp.policies.base import BasePolicy
from offramp.policies.driver import simulate
from offramp.report.figures import COLOURS, add_legend, panels
from offramp.report.page import Page, Part

VEHICLES, SEED = 60, 0


def who_goes_where(*, size: Size) -> Page:
    times_s = (4.0, 14.0) if size is Size.FULL else (4.0,)
    bench = Bench((VEHICLES,), times_s[-1] + 0.5)
    replication = Replication(bench.scenario(VEHICLES), SEED)
    traffic = replication.traffic
    sent = {name: _decisions(replication, bench.policy(name)) for name in DRAWN}
    parts, busiest = [], {}
    for time_s in times_s:
        rows = []
        with panels(rows=len(DRAWN), height_in=1.7, sharex=True) as (figure, every):
            for axes, name in zip(every, DRAWN, strict=True):
                given = _draw(axes, traffic, sent[name][np.isclose(sent[name]["time_s"], time_s)])
                axes.set(title=name, ylabel="y (m)", ylim=(-20, 18))
                rows.append({"Policy": name} | {f"Unit {n + 1}": k for n, k in enumerate(given)})
                busiest[name] = max(given)
            every[-1].set_xlabel("x (m)")
            add_legend(figure, every[0])
        stem = f"offloading-at-{time_s:g}-s"
        text = (
            f"One cycle of crossing, with {VEHICLES} vehicles on seed {SEED}. A line joins each"
            " task to its unit. The ends of the road meet, and units are numbered from the left."
        )
        parts.append(Part(f"At {time_s:g} s", text, {stem: figure}, {stem: pl.DataFrame(rows)}))
    listed = in_words(f"{tasks} under {name}" for name, tasks in busiest.items())
    finding = (
        f"Of the {sum(given)} tasks sent at {times_s[-1]:g} s, the busiest unit gets {listed}."
    )
    return Page("Who offloads where (Figure 6)", finding, parts)


def _decisions(replication: Replication, policy: BasePolicy) -> Records:
    kept: list[Records] = []
    simulate(replication, policy, lambda outcomes: kept.append(np.array(outcomes)))
    return np.concatenate(kept)


def _draw(axes: Axes, traffic: Traffic, tasks: Records) -> list[int]:
    """Returns how many tasks each unit was given."""
    units, wrap_m = traffic.coverage.units, traffic.coverage.grid[0].wrap_m
    cars, _ = locate_many(traffic.vehicles, tasks["vehicle"], tasks["time_s"])
    walkers, x_m = positions_at(traffic.pedestrians, tasks["time_s"][0]), cars.x_m % wrap_m
    chosen: Ints = tasks["unit"]
    away_m = (units.x_m[chosen] - x_m + wrap_m / 2) % wrap_m - wrap_m / 2
    colours = [COLOURS[unit] for unit in chosen]
    ends = np.column_stack([x_m, cars.y_m, x_m + away_m, units.y_m[chosen]]).reshape(-1, 2, 2)
    for lap in (-1, 0, 1):  # a line that leaves by one end of the road comes back by the other
        lines = list(ends + np.array([lap * wrap_m, 0]))
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=0.7, alpha=0.8))
    axes.set_xlim(0, wrap_m)
    axes.plot(walkers.x_m, walkers.y_m, "o", color="grey", markersize=1.5, label="pedestrian")
    axes.plot(x_m, cars.y_m, "s", color="black", markersize=2.5, label="vehicle")
    axes.scatter(
        units.x_m,
        units.y_m,
        70,
        COLOURS[: len(units)],
        marker="^",
        ec="black",
        zorder=3,
        label="unit",
    )
    given = np.bincount(chosen, minlength=len(units)).tolist()
    for unit, count in zip(units, given, strict=True):
        axes.text(unit.x_m + 8, unit.y_m - 7, f"{count} tasks", ha="left")
    axes.grid(visible=False)
    return given
