"""A map of a scenario's traffic and units."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from offramp.checks.scenario import Check
from offramp.files.outputs import atomic_write, claim
from offramp.messages.errors import InputError
from offramp.models.observation import NO_UNIT
from offramp.scenario.fingerprints import named_files

_COVERED, _UNCOVERED, _UNIT = "#0072b2", "#d55e00", "#222222"
_FEW_POINTS, _MOST_POINTS = 1000, 60_000
_MOST_LABELS = 30


def draw_map(checked: Check, path: Path | str, *, force: bool = False) -> None:
    """Draw where vehicles drive, in and out of range, as PNG, PDF or SVG."""
    path = Path(path)
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path}: a map's name must end in .png, .pdf or .svg.")
    with (
        claim(path, force=force, inputs=named_files(checked.scenario).values()),
        rc_context({"text.parse_math": False}),
        atomic_write(path, force=force) as draft,
    ):
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        _draw_traffic(axes, checked)
        _draw_units(axes, checked)
        axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", title=checked.scenario.name)
        axes.autoscale_view()
        shape = np.ptp(axes.get_ylim()) / np.ptp(axes.get_xlim())
        figure.set_size_inches(9, np.clip(8 * shape + 1.3, 2.5, 10))
        axes.set_adjustable("datalim")
        legend = figure.legend(loc="outside lower center", ncols=3, frameon=False)
        for handle in filter(None, legend.legend_handles):
            handle.set(markersize=7)
        figure.savefig(draft, dpi=150)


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


def _draw_units(axes: Axes, checked: Check) -> None:
    sites, range_m = checked.scenario.sites, checked.scenario.rsus.range_m
    discs = [Circle((site.x_m, site.y_m), site.range_m or range_m) for site in sites]
    axes.add_collection(PatchCollection(discs, facecolor=(_COVERED, 0.06), edgecolor=(_UNIT, 0.3)))
    x_m, y_m = [site.x_m for site in sites], [site.y_m for site in sites]
    axes.plot(x_m, y_m, "^", color=_UNIT, markeredgecolor="white", ms=8, label="Roadside unit")
    if len(sites) > _MOST_LABELS:
        return
    plate = {"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 1}
    # Neighbours from west to east take turns above and below, so that their names do not collide.
    for rank, site in enumerate(sorted(sites, key=lambda site: site.x_m)):
        place, shift = (site.x_m, site.y_m), (0, 11 if rank % 2 else -12)
        label = axes.annotate(site.id[:24], place, shift, textcoords="offset points", bbox=plate)
        label.set(size=8, ha="center", va="center")
