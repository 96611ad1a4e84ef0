"""A map of a scenario's traffic, units and radios."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from offramp.arrays import Records
from offramp.checks.scenario import Check
from offramp.files.outputs import atomic_write, claim
from offramp.formats.places.buildings import read_buildings
from offramp.messages.errors import InputError
from offramp.models.observation import NO_UNIT
from offramp.scenario.crossing import CrossingRoad
from offramp.scenario.fingerprints import named_files
from offramp.scenario.infrastructure import Mast
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import RingRoad, StaticDevices

_COVERED, _UNCOVERED, _UNIT = "#0072b2", "#d55e00", "#222222"
_BUILDING, _NO_SIGNAL = "#dddddd", "#cc3399"
_RATES = {"wlan": "Upload to the nearest unit", "cell": "Upload over the cellular link"}
_FEW_POINTS, _MOST_POINTS = 1000, 60_000
_MOST_LABELS = 30


def draw_map(checked: Check, path: Path | str, *, force: bool = False) -> None:
    """Draw where vehicles drive, in and out of range, and their rates, as PNG, PDF or SVG."""
    path = Path(path)
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path}: a map's name must end in .png, .pdf or .svg.")
    with (
        claim(path, force=force, inputs=named_files(checked.scenario).values()),
        rc_context({"text.parse_math": False}),
        atomic_write(path, force=force) as draft,
    ):
        figure = Figure(layout="constrained")
        figure.suptitle(checked.scenario.name)
        _draw_panels(figure, checked)
        labelled = {
            label: handle
            for axes in figure.axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        legend = figure.legend(
            labelled.values(), labelled, loc="outside lower center", ncols=3, frameon=False
        )
        for handle in filter(None, legend.legend_handles):
            handle.set(markersize=7)
        figure.savefig(draft, dpi=150)


def _draw_panels(figure: Figure, checked: Check) -> None:
    """Each is a map, except that on a straight road rates are drawn against the place."""
    scenario, readings = checked.scenario, checked.readings
    varying = [name for name, link in scenario.radios.items() if link.varies]
    spread = not isinstance(scenario.mobility, RingRoad | CrossingRoad)
    maps: list[Callable[[Axes], None]] = [partial(_draw_coverage, checked)]
    if spread:
        maps += [partial(_draw_rates, scenario, readings, name) for name in varying]
        if "cell" in varying and len(_sites(scenario, "cell")) > 1:
            maps.append(partial(_draw_cells, scenario, readings))
    panels = len(maps) if spread else 1 + len(varying)
    columns = min(len(maps), 2)
    rows = -(-panels // columns)
    first = figure.add_subplot(rows, columns, 1)
    first.set_title("Coverage" * (panels > 1))
    every = [first, *(figure.add_subplot(rows, columns, n + 1) for n in range(1, panels))]
    for axes, draw in zip(every, maps, strict=False):
        draw(axes)
        axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
        axes.autoscale_view()
        axes.set(xlim=first.get_xlim(), ylim=first.get_ylim())
        _draw_buildings(axes, scenario)
    for axes, name in zip(every[len(maps) :], varying, strict=False):
        _draw_profile(scenario, readings, name, axes)
        axes.set_xlim(first.get_xlim())
    shape = np.ptp(first.get_ylim()) / np.ptp(first.get_xlim())
    width_in = 9 if columns == 1 else 6.5
    height_in = np.clip((width_in - 1) * shape + 1.3, 2.5, 10 / columns + 1)
    figure.set_size_inches(columns * width_in, rows * height_in)
    if panels == 1:
        first.set_autoscale_on(True)
        first.set_adjustable("datalim")


def _draw_coverage(checked: Check, axes: Axes) -> None:
    scenario = checked.scenario
    _draw_traffic(axes, checked)
    range_m = scenario.rsus.range_m
    discs = [Circle((site.x_m, site.y_m), site.range_m or range_m) for site in scenario.sites]
    axes.add_collection(PatchCollection(discs, facecolor=(_COVERED, 0.06), edgecolor=(_UNIT, 0.3)))
    _draw_sites(axes, scenario, "cell")
    _draw_sites(axes, scenario, "wlan")
    _name_sites(axes, scenario.sites)


def _draw_traffic(axes: Axes, checked: Check) -> None:
    visits, share = checked.visits, checked.covered_pct
    if len(visits) > _MOST_POINTS:
        visits = visits[np.random.default_rng(0).choice(len(visits), _MOST_POINTS, replace=False)]
    size = 1.5 if len(visits) > _FEW_POINTS else 6
    for shown, colour, label in (
        (visits[visits.unit != NO_UNIT], _COVERED, f"In range, {share:.1f}% of vehicle time"),
        (visits[visits.unit == NO_UNIT], _UNCOVERED, f"Out of range, {100 - share:.1f}%"),
    ):
        axes.plot(shown.x_m, shown.y_m, ".", ms=size, color=colour, label=label, rasterized=True)


def _draw_rates(scenario: Scenario, readings: Records, name: str, axes: Axes) -> None:
    shown = readings[readings[name].site != NO_UNIT]
    x_m, y_m, mbps = shown.x_m, shown.y_m, shown[name].up_mbps
    on = mbps > 0
    dots = axes.scatter(x_m[on], y_m[on], c=mbps[on], vmin=0, **_dots(scenario))
    axes.figure.colorbar(dots, cax=axes.inset_axes((1.02, 0, 0.03, 1)), label="Mbit/s, alone")
    if not on.all():
        axes.scatter(x_m[~on], y_m[~on], color=_NO_SIGNAL, **_dots(scenario))
        axes.plot([], [], ".", color=_NO_SIGNAL, label="No signal")
    axes.set_title(_RATES[name])
    _draw_sites(axes, scenario, name)


def _draw_cells(scenario: Scenario, readings: Records, axes: Axes) -> None:
    axes.scatter(readings.x_m, readings.y_m, **_by_site(readings.cell), **_dots(scenario))
    axes.set_title("The strongest cell")
    _draw_sites(axes, scenario, "cell")
    _name_sites(axes, _sites(scenario, "cell"))


def _draw_profile(scenario: Scenario, readings: Records, name: str, axes: Axes) -> None:
    shown = readings[readings[name].site != NO_UNIT]
    axes.scatter(shown.x_m, shown[name].up_mbps, **_by_site(shown[name]), **_dots(scenario))
    axes.set(
        title=_RATES[name] + ", coloured by site" * bool(shown[name].site.any()),
        xlabel="x (m)",
        ylabel="Mbit/s, alone",
    )
    axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])


def _dots(scenario: Scenario) -> dict[str, Any]:
    few = isinstance(scenario.mobility, StaticDevices) and (scenario.vehicles or 0) <= _FEW_POINTS
    return {"s": 30 if few else 4, "linewidths": 0, "rasterized": True}


def _by_site(signals: Records) -> dict[str, Any]:
    return {"c": signals.site % 10, "cmap": "tab10", "vmin": -0.5, "vmax": 9.5}


def _draw_buildings(axes: Axes, scenario: Scenario) -> None:
    if scenario.buildings:
        corners, starts = read_buildings(scenario.buildings.file)
        outlines = PolyCollection(np.split(corners, starts[1:-1]), color=_BUILDING, zorder=0)
        axes.add_collection(outlines, autolim=False)
        axes.plot([], [], "s", color=_BUILDING, label="Building")


def _sites(scenario: Scenario, name: str) -> Sequence[Mast]:
    if name == "wlan":
        return scenario.sites
    return scenario.links.cell.sites if scenario.links.cell else []


def _draw_sites(axes: Axes, scenario: Scenario, name: str) -> None:
    marker, label = ("^", "Roadside unit") if name == "wlan" else ("P", "Mast")
    if sites := _sites(scenario, name):
        x_m, y_m = [site.x_m for site in sites], [site.y_m for site in sites]
        axes.plot(x_m, y_m, marker, color=_UNIT, markeredgecolor="white", ms=8, label=label)


def _name_sites(axes: Axes, sites: Sequence[Mast]) -> None:
    if len(sites) > _MOST_LABELS:
        return
    plate = {"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 1}
    # Neighbours from west to east take turns above and below, so that their names do not collide.
    for rank, site in enumerate(sorted(sites, key=lambda site: site.x_m)):
        place, shift = (site.x_m, site.y_m), (0, 11 if rank % 2 else -12)
        label = axes.annotate(site.id[:24], place, shift, textcoords="offset points", bbox=plate)
        label.set(size=8, ha="center", va="center")
