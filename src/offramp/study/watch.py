"""A close watch on one run, for the report: utilisation, bottlenecks and a sample of its tasks."""

from collections import Counter
from typing import Any

import numpy as np

from offramp.arrays import Floats, Records
from offramp.engine.engine import Engine
from offramp.mobility.motion import locate_many, own_cursors
from offramp.models.observation import OUTCOME, Fate
from offramp.study.bottlenecks import bottlenecks
from offramp.study.utilisation import BINS, Utilisation

#: Of the resources at units and cells, this many keep a row of their own.
MOST_SITED = 15
#: With more units than this, a replay does not shade them by their load.
MOST_SHADED = 200
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


class Watch:
    """A sink. It keeps up to `most` of the tasks after the warm-up, and as many of the missed."""

    def __init__(self, engine: Engine, most: int) -> None:
        self._replication, self._most = engine.replication, most
        self._utilisation = Utilisation(engine)
        self._tasks, self._misses = _Sample(most), _Sample(most)

    def __call__(self, outcomes: Records) -> None:
        rows = np.asarray(outcomes)
        keys, counted = _lots(rows), rows["time_s"] >= self._replication.scenario.warmup_s
        self._tasks.offer(rows, keys, counted)
        self._misses.offer(rows, keys, counted & (rows["fate"] != Fate.ON_TIME))

    def record(self) -> dict[str, Any]:
        """Plain JSON. Call it after the run."""
        topology = self._replication.layout.topology
        culprits, blamed = bottlenecks(
            self._misses.rows,
            topology,
            self._utilisation,
            divided=self._replication.scenario.divided,
        )
        return {
            "most": self._most,
            "routes": list(topology.route_names),
            "tasks": self._placed(self._tasks),
            "misses": self._placed(self._misses),
            "bottlenecks": culprits,
            **self._loads(blamed),
        }

    def _placed(self, sample: "_Sample") -> dict[str, Any]:
        rows, vehicles = sample.rows, own_cursors(self._replication.traffic.vehicles)
        places, _ = locate_many(vehicles, rows["vehicle"], rows["time_s"])
        return {
            "of": sample.offered,
            "time_s": rows["time_s"].round(2).tolist(),
            **{key: places[key].round(1).tolist() for key in ("x_m", "y_m")},
            **{key: rows[key].tolist() for key in ("route", "unit", "fate")},
        }

    def _loads(self, blamed: Counter[int]) -> dict[str, Any]:
        """Each resource that some plan uses, as a whole and at the sites that matter most."""
        topology, watched = self._replication.layout.topology, self._utilisation
        busy, down, used = watched.busy, watched.down, {step.resource for step in topology.steps}
        used |= {name for name, kind in topology.resources.items() if kind.part_of in used}
        rows: dict[str, list[int]] = {name: [] for name in topology.resources if name in used}
        for row, (name, _) in enumerate(watched.places):
            if name in used and watched.medium(row) == row and not np.isnan(busy[row, 0]):
                rows[name].append(row)
        # A site has a row of its own if it fared unlike the rest. In a pool, only an outage counts.
        means, lost = busy.mean(axis=1), down.max(axis=1) > 0
        pooled = {name for name in used if topology.resources[name].part_of in used}
        sited = [
            row
            for name, its in rows.items()
            for unlike in [name not in pooled and len(its) > 1 and np.ptp(busy[its], axis=0).any()]
            for row in its
            if watched.places[row].site and (unlike or lost[row])
        ]
        kept = set(sorted(sited, key=lambda r: (-blamed[r], ~lost[r], -means[r]))[:MOST_SITED])

        resources = []
        for name, its in rows.items():
            if its and name in topology.at_unit and name not in pooled:
                whole = _percent(busy[its].mean(axis=0), down[its].min(axis=0))
                resources.append({"name": name, "site": None, "busy_pct": whole})
            resources += [
                {"name": name, "site": site, "busy_pct": _percent(busy[row], down[row])}
                for row in its
                if (site := watched.places[row].site) is None or row in kept
            ]
        units = len(self._replication.scenario.sites)
        at_units = slice(len(topology.common), topology.rows(units))
        by_unit = (np.nan_to_num(s[at_units]).reshape(units, -1, BINS).max(1) for s in (busy, down))
        return {"resources": resources, "units_pct": _percent(*by_unit) * (units <= MOST_SHADED)}


def _percent(busy: Floats, down: Floats) -> list[Any]:
    """Whole numbers, with −1 for a bin that was mostly spent in an outage."""
    return np.where(down >= 0.5, -1, np.rint(100 * busy)).astype(int).tolist()


def _lots(rows: Records) -> Floats:
    """A number in [0, 1) for each task, the same under every policy."""
    bits = rows["time_s"].view(np.uint64) + rows["vehicle"].astype(np.uint64) * _MIXERS[0]
    for mixer in _MIXERS:
        bits = (bits ^ (bits >> 31)) * mixer
    return (bits >> 11) / 2.0**53


class _Sample:
    """The tasks with the lowest lots, in order. So any first part of it is a fair sample too."""

    def __init__(self, most: int) -> None:
        self.rows: Records = np.empty(0, OUTCOME)
        self._lots: Floats = np.empty(0)
        self.offered, self._most, self._limit = 0, most, 1.0

    def offer(self, rows: Records, lots: Floats, among: Any) -> None:
        self.offered += int(np.count_nonzero(among))
        if (taken := among & (lots < self._limit)).any():
            lots = np.concatenate([self._lots, lots[taken]])
            order = np.argsort(lots, kind="stable")[: self._most]
            both = (part.view((np.void, OUTCOME.itemsize)) for part in (self.rows, rows[taken]))
            self.rows, self._lots = np.concatenate([*both])[order].view(OUTCOME), lots[order]
            self._limit = float(self._lots[-1]) if len(order) == self._most else 1.0
