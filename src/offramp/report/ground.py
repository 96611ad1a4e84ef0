"""The map of a scenario: its roads, its units with their coverage and names, and a scale."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from offramp.report.charts import (
    INK,
    Axis,
    Line,
    Look,
    Mark,
    Panel,
    Points,
    Texts,
    Values,
    segments,
    shortened,
    width_of,
)
from offramp.report.point import OUTAGE
from offramp.scenario.changes import Outage
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import RingRoad, StaticDevices, Town

#: A map's own coordinates are whole numbers, this many across.
WIDTH = 2000
MOST_UNITS, MOST_COVERED, MOST_NAMED = 2000, 300, 40
_ROAD, _COVERAGE = "#c4c9d1", "#6f9cc4"
#: Roads are drawn in squares of this side, and names are fitted to a map this many pixels wide.
_SQUARE, _NARROW_PX = 8, 340
#: On a ring, units and masts stand this share of its radius inside and outside the road.
_INSET = 0.16


class Ground:
    """A ring is drawn round. A long straight road is stretched across, or its lanes would merge."""

    def __init__(
        self, scenario: Scenario, scene: Mapping[str, Any], down: Mapping[str, Outage]
    ) -> None:
        self._scenario, self._wrap_m = scenario, scene["wrap_m"]
        self._round = isinstance(scenario.mobility, RingRoad)
        sites, cell = scenario.sites[:MOST_UNITS], scenario.links.cell
        self._sites, masts = sites, cell.sites[:MOST_UNITS] if cell else []
        self._ranges_m = np.array([site.range_m or scenario.rsus.range_m for site in sites])
        roads_m = np.array([scene["roads"]["x_m"], scene["roads"]["y_m"]], float)
        if isinstance(town := scenario.mobility, Town):  # whose streets are known, driven or not
            roads_m = _streets(town)
        self._sites_m, masts_m = (
            np.reshape([(s.x_m, s.y_m) for s in some], (-1, 2)).T for some in (sites, masts)
        )
        walkers_m = [scene["pedestrians"]["x_m"], scene["pedestrians"]["y_m"]]
        self._fit(np.hstack([roads_m, walkers_m, self._sites_m, masts_m]))
        self.units = self.project(self._sites_m[0], self._sites_m[1], 1 - _INSET)
        (x, y), (mast_x, mast_y) = self.units, self.project(masts_m[0], masts_m[1], 1 + _INSET / 2)

        out = np.array([site.id in down for site in sites])
        self.marks: list[Mark] = [
            self._coverage(np.flatnonzero(~out), _COVERAGE),
            self._coverage(np.flatnonzero(out), OUTAGE),
            self._roads(roads_m),
            Points(mast_x, mast_y, INK, "triangle", 8, [f"cell {mast.id}" for mast in masts]),
            Points(x, y, INK, "square", 9 if len(sites) < 100 else 4, [s.id for s in sites]),
            *self._scale(),
        ]
        self.names = self._names(out, down)
        still = isinstance(scenario.mobility, StaticDevices)
        self.keys = {
            "device" if still else "road": Look(_ROAD, "circle") if still else Look(_ROAD, "", ()),
            "unit": Look(INK),
            "its coverage": Look(_COVERAGE, "", ()),
        } | ({"cell site": Look(INK, "triangle")} if masts else {})
        self.note = "The ring is drawn round, with its units inside the road." * self._round
        if self._stretch > 1:
            self.note = f"Distances across the road are drawn {self._stretch:.3g} times too large."

    def panel(self, marks: list[Mark], title: str = "", policy: str | None = None) -> Panel:
        axes = Axis("", 0, WIDTH, ticks=()), Axis("", 0, self.height, ticks=())
        return Panel(*axes, [*self.marks, *marks, *self.names], title, None, policy=policy)

    @property
    def lap(self) -> float:
        """How far apart the two ends of a road that wraps are drawn, or 0."""
        return 0 if self._round else self._wrap_m / self.unit_m

    def project(self, x_m: Values, y_m: Values, radius: float = 1, *, wraps: bool = True) -> Any:
        x_m, y_m = np.asarray(x_m, float), np.asarray(y_m, float)
        if self._round:
            angle, radius_m = x_m / self._radius_m, radius * self._radius_m
            x_m, y_m = radius_m * np.sin(angle), radius_m * np.cos(angle)
        elif self._wrap_m and wraps:
            x_m = x_m % self._wrap_m
        offsets_m = [x_m - self._middle_m[0], (y_m - self._middle_m[1]) * self._stretch]
        return np.rint(np.divide(offsets_m, self.unit_m) + np.c_[[WIDTH, self.height]] / 2)

    def _fit(self, places_m: Any) -> None:
        self._radius_m, self._stretch = self._wrap_m / (2 * math.pi), 1.0
        if self._round:
            places_m = self._radius_m * (1 + _INSET / 2) * np.array([[-1, 1], [-1, 1]])
        elif self._wrap_m:
            places_m[0] = np.append([0, self._wrap_m], places_m[0] % self._wrap_m)[
                : places_m.shape[1]
            ]
        (width_m, height_m), self._middle_m = (
            np.ptp(places_m, axis=1),
            (places_m.min(1) + places_m.max(1)) / 2,
        )
        if 0 < height_m < width_m / 12:
            self._stretch = min(round(width_m / height_m / 6), 20)
        elif not self._round:  # with room for some of the coverage
            margin_m = min(self._ranges_m.max(), max(width_m, height_m) / 12 or math.inf)
            width_m, height_m = width_m + margin_m, height_m + margin_m
        height_m *= self._stretch
        self.unit_m = 1.04 * max(width_m, height_m / 1.1) / WIDTH
        self.height = round(max(height_m / self.unit_m + 0.1 * WIDTH, 0.3 * WIDTH))

    def _roads(self, roads_m: Any) -> Mark:
        if self._round:
            x, y = self.project(np.linspace(0, self._wrap_m, 121), np.zeros(121))
            return Line(x, y, _ROAD, width=3)
        x, y = self.project(*roads_m).astype(int) // _SQUARE
        if isinstance(self._scenario.mobility, StaticDevices):
            return Points(_SQUARE * (x + 0.5), _SQUARE * (y + 0.5), _ROAD, size=5)
        # Squares that lie side by side, or nearly, make one stroke.
        squares = np.unique(y * WIDTH + x)
        firsts, lasts = (
            squares[abs(np.diff(squares, **{end: -9})) > 2] for end in ("prepend", "append")
        )
        across, up = (
            segments(firsts % WIDTH + 0.4, lasts % WIDTH + 0.6),
            segments(firsts, firsts) // WIDTH,
        )
        return Line(np.rint(_SQUARE * across), _SQUARE * (up + 0.5), _ROAD, width=2.4)

    def _coverage(self, units: Any, colour: str) -> Line:
        """A disc for each unit, or on a ring a wedge from it to the road that it covers."""
        rings = [np.empty((2, 0))]
        for unit in units if len(units) <= MOST_COVERED else ():
            (x_m, y_m), range_m = self._sites_m[:, unit], self._ranges_m[unit]
            if self._round:
                half_m = min(math.sqrt(max(range_m**2 - y_m**2, 0)), self._wrap_m / 2)
                steps = 3 + int(100 * half_m / self._wrap_m)
                road = self.project(x_m + np.linspace(-half_m, half_m, steps), np.zeros(steps))
                ring = np.column_stack([self.units[:, unit], road, self.units[:, unit]])
            else:
                turn = np.linspace(0, 2 * math.pi, 49)
                ring = self.project(
                    x_m + range_m * np.cos(turn), y_m + range_m * np.sin(turn), wraps=False
                )
            rings += [ring, np.full((2, 1), math.nan)]
        x, y = np.hstack(rings)
        return Line(x, y, colour, width=0.7, fill=colour)

    def _scale(self) -> list[Mark]:
        most_m = WIDTH * self.unit_m / 5
        power_m = 10 ** math.floor(math.log10(most_m))
        length_m = max(step * power_m for step in (1, 2, 5) if step * power_m <= most_m)
        text, end = (
            f"{length_m / 1000:g} km" if length_m >= 1000 else f"{length_m:g} m",
            50 + length_m / self.unit_m,
        )
        return [
            Line([50, 50, end, end], [70, 45, 45, 70], INK, width=1.2),
            Texts([end], [58], [text], "start", dx=4, halo=True),
        ]

    def _names(self, out: Any, outages: Mapping[str, Outage]) -> list[Mark]:
        """As many as fit, those with an outage first. Each goes above its unit, or else below."""
        per_px, taken = WIDTH / _NARROW_PX, list[tuple[float, float, float]]()
        groups = defaultdict(list)
        for unit in np.argsort(~out, kind="stable")[: 10 * MOST_NAMED]:
            text = shortened(name := self._sites[unit].id, 18)
            if outage := outages.get(name):
                text += (
                    f" (outage {outage.at_s:g}–{min(outage.end_s, self._scenario.duration_s):g} s)"
                )
            half, place = per_px * (3.4 * width_of(text) + 3), self.units[:, unit]
            if self._round:  # towards the middle, clear of the road
                inward = np.subtract((WIDTH / 2, self.height / 2), place)
                place = place + (half + 30, 70) * inward / np.hypot(*inward)
            x, y = float(np.clip(place[0], half, WIDTH - half)), place[1]
            for dy in (0,) if self._round else (-12, 12):
                at = y - dy * per_px
                clear = (abs(x - a) > half + b or abs(at - c) > 12 * per_px for a, b, c in taken)
                if all(clear) and len(taken) < MOST_NAMED:
                    taken.append((x, half, at))
                    groups[dy, OUTAGE if outage else INK].append((x, y, text))
                    break
        return [
            Texts([*x], [*y], texts, dy=dy, colour=colour, halo=True)
            for (dy, colour), rows in groups.items()
            for x, y, texts in [zip(*rows, strict=True)]
        ]


def _streets(town: Town) -> Any:
    """Points along them, close enough to join up."""
    junctions = [town.block_m * np.arange(blocks + 1) for blocks in town.blocks]
    along = [np.linspace(0, ends[-1], WIDTH // _SQUARE + 1) for ends in junctions]
    grids = np.meshgrid(along[0], junctions[1]), np.meshgrid(junctions[0], along[1])
    return np.hstack([np.reshape(grid, (2, -1)) for grid in grids])
