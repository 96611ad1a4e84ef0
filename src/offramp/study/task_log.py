"""Every task's record, streamed to Parquet in memory that does not grow with the run."""

from pathlib import Path

import polars as pl

from offramp.arrays import Records
from offramp.models.observation import DELAY_PARTS, FATE_NAMES, Fate, route_names
from offramp.scenario.schema import Scenario

ROWS_PER_PART = 100_000


class TaskLog:
    """A sink that keeps the tasks created after the warm-up."""

    def __init__(self, scenario: Scenario, scratch: Path) -> None:
        self._scenario, self._scratch = scenario, scratch
        self._batches: list[pl.DataFrame] = []
        self._parts: list[Path] = []

    def __call__(self, outcomes: Records) -> None:
        counted = outcomes[outcomes.time_s >= self._scenario.warmup_s]
        self._batches.append(pl.DataFrame({key: counted[key] for key in counted.dtype.names}))
        if sum(map(len, self._batches)) >= ROWS_PER_PART:
            self._spill()

    def write(self, path: Path, vehicle_ids: tuple[str, ...] | None) -> None:
        self._spill()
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
