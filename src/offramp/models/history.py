"""Past offloads, whether simulated or measured: what was known, what was chosen, what happened."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from offramp.arrays import Bools, Floats, Ints

#: The route of every row of a log that names none.
ANY_ROUTE = "all"
#: A client's log has what it saw under `seen.NAME` and `seen.OPTION.NAME`. They are no features.
SEEN = "seen."


@dataclass(frozen=True, eq=False)
class History:
    """One row a task. Within a run, rows are in order of time."""

    features: tuple[str, ...]
    #: (rows, features), as known when the route was chosen. NaN where missing.
    values: Floats
    route: NDArray[Any]
    success: Bools
    #: NaN where the task never finished.
    delay_s: Floats
    #: Rows with the same number come from one drive, simulation or file, and are correlated.
    run: Ints

    def __len__(self) -> int:
        return len(self.success)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return replace(
            self,
            values=self.values[rows],
            route=self.route[rows],
            success=self.success[rows],
            delay_s=self.delay_s[rows],
            run=self.run[rows],
        )

    @property
    def routes(self) -> list[str]:
        return np.unique(self.route).tolist()

    def of(self, route: str) -> Self:
        return self[self.route == route]
