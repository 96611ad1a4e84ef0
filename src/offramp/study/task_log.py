"""Every task's record, streamed to Parquet in memory that does not grow with the run."""

from pathlib import Path
from typing import IO

import polars as pl

from offramp.arrays import Records
from offramp.engine.replication import Replication
from offramp.engine.scoring import metric_scorers, scorer_of
from offramp.models.observation import DELAY_PARTS, FATE_NAMES, Fate, route_names

ROWS_PER_PART = 100_000


class TaskLog:
    """A sink that keeps the tasks created after the warm-up."""

    def __init__(self, replication: Replication, scratch: Path) -> None:
        self._scenario, self._trace = replication.scenario, replication.traffic.trace
        self._scorers = {"cost": scorer_of(self._scenario), **metric_scorers(self._scenario)}
        self._scratch = scratch
        self._batches: list[pl.DataFrame] = []
        self._parts: list[Path] = []

    def __call__(self, outcomes: Records) -> None:
        counted = outcomes[outcomes.time_s >= self._scenario.warmup_s]
        scores = [
            pl.Series(name, scorer(counted), nan_to_null=True)
            for name, scorer in self._scorers.items()
        ]
        self._batches.append(
            pl.DataFrame({key: counted[key] for key in counted.dtype.names}).hstack(scores)
        )
        if sum(map(len, self._batches)) >= ROWS_PER_PART:
            self._spill()

    def write(self, path: Path | IO[bytes]) -> None:
        self._spill()
        vehicle_ids = self._trace and self._trace.vehicles.ids
        finished = pl.col("fate") <= Fate.LATE
        names = {
            "application": tuple(self._scenario.applications),
            "route": route_names(self._scenario.options),
            "unit": tuple(site.id for site in self._scenario.sites),
            "fate": FATE_NAMES,
        } | ({"vehicle": vehicle_ids} if vehicle_ids else {})
        pl.scan_parquet(self._parts, glob=False).with_columns(
            pl.when(finished).then(pl.col("delay_s", *DELAY_PARTS)),
            *(
                pl.col(key).replace_strict(range(len(values)), values, default=None)
                for key, values in names.items()
            ),
        ).sink_parquet(path)
        for part in self._parts:
            part.unlink()

    def _spill(self) -> None:
        if self._batches:
            self._parts.append(self._scratch / f"{len(self._parts)}.parquet")
            pl.concat(self._batches).write_parquet(self._parts[-1], compression="lz4")
            self._batches = []
