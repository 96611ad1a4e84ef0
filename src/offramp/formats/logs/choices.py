"""A log as a record of choices: what was known of every option, and the chance that each had."""

from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.logs.features import feature_values
from offramp.formats.logs.reader import LogOptions, ended, in_our_terms, routes_of
from offramp.formats.tables.cells import numbers, refuse_cells, texts
from offramp.formats.tables.reader import read_table
from offramp.messages.errors import InputError
from offramp.models.history import SEEN
from offramp.models.observation import Option

_CHANCE_OF = "probability_"


class Choices:
    """One file, which a client wrote or which has at least the taken option's probability."""

    def __init__(self, path: Path, options: LogOptions) -> None:
        self.path, self._log = path, in_our_terms(read_table(path), path)
        log, table = self._log, self._log.table
        if not (column := log.peek("probability", "propensity")):
            raise InputError(
                f"{path} has no column 'probability', the chance that each row's choice had. "
                "A runtime Client writes it, with log= and explore= or shadow=True."
            )
        self._chance = self._chances_in(column)
        cause = "a choice that was made cannot have had the probability {:g}.".format
        refuse_cells(path, pl.Series(column, self._chance), self._chance == 0, cause)
        named = log.peek("option")
        self.taken = texts(table, named, path).to_numpy().astype(str) if named else routes_of(log)
        self.success, self.time_s = ended(log, options)
        listed = [n.removeprefix(_CHANCE_OF) for n in table.columns if n.startswith(_CHANCE_OF)]
        self.options = list(dict.fromkeys([*listed, *np.unique(self.taken).tolist()]))

    def __len__(self) -> int:
        return len(self.taken)

    def chances(self, option: str) -> Floats:
        """NaN where the log does not say."""
        others = np.where(self._chance == 1, 0.0, np.nan)
        if column := self._log.peek(_CHANCE_OF + option):
            others = np.where(np.isnan(told := self._chances_in(column)), others, told)
        return np.where(self.taken == option, self._chance, others)

    def words(self, name: str) -> list[str | None]:
        column = self._log.peek(name)
        return self._log.table[column].cast(pl.String).to_list() if column else [None] * len(self)

    def seen(self, name: str, option: str) -> Floats | None:
        """A value as it was for an option. A plain column serves if it is the same for all."""
        own = [f"{SEEN}{option}.{name}", f"{SEEN}{name}", f"{name}_{option}"]
        if column := self._log.peek(*own):
            return feature_values(self._log, [column], float)[:, 0]
        # A plain column of an option's field tells only of the one that was taken.
        of_taken = name in Option._fields and len(self.options) > 1
        if of_taken or not self._log.peek(name, name.partition("=")[0]):
            return None
        return feature_values(self._log, [name], float)[:, 0]

    def _chances_in(self, column: str) -> Floats:
        log = self._log
        return numbers(log.table, column, log.path, blank_ok=True, low=0, high=1 + 1e-9)
