"""Finding the columns that hold a quantity, and the unit that their names state."""

import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from offramp.messages.errors import InputError, suggest

#: Each unit's other spellings.
_SPELLINGS = {
    "s": ("sec", "secs", "seconds"),
    "ms": ("msec", "millis", "milliseconds"),
    "us": ("μs", "usec", "microseconds"),
    "m": ("metres", "meters"),
    "ft": ("feet",),
    "degrees": ("deg", "wgs84"),
}


class Header:
    """A table's columns, which remembers those that were found and the units in their names."""

    def __init__(self, table: pl.DataFrame, path: Path) -> None:
        self.table, self.path = table, path
        #: The columns found so far, each with the unit that its name states.
        self.found: dict[str, str | None] = {}
        self._names = {column_key(name): name for name in reversed(table.columns)}

    def peek(self, *aliases: str) -> str | None:
        """The table's own name for the first alias that it has, in any case or punctuation."""
        names = (
            name if name in self.table else self._names.get(column_key(name)) for name in aliases
        )
        return next(filter(None, names), None)

    def find(
        self, *aliases: str, units: Iterable[str] = (), choice: str | None = None
    ) -> str | None:
        """The user's `choice`, by name or by number from 1, or else the first alias there is.

        An alias may be followed by one of `units`, as in `x (cm)`.
        """
        if choice:
            name = self.peek(choice)
            if not name and choice.isdecimal() and 1 <= int(choice) <= self.table.width:
                name = self.table.columns[int(choice) - 1]
            if not name:
                hint = suggest(choice, self.table.columns) if self.is_named else self.listed()
                raise InputError(f"{self.path} has no column '{choice}'. {hint}")
            self.found[name] = unit_of(name, units)
            return name
        for alias in aliases:
            for word, unit in ("", None), *_spelt(units).items():
                if name := self.peek(alias + word):
                    # The last letter of `ts` or `delays` is no unit.
                    self.found[name] = unit_of(name, units) if word == "s" else unit
                    return name
        return None

    def require(self, choice: str, *aliases: str, units: Iterable[str] = ()) -> str:
        """As `find`, for a column that must be there under one of these names."""
        return self.find(choice, *aliases, units=units) or str(self.find(choice=choice))

    def unused(self) -> list[str]:
        """The columns that hold something and were never found."""
        return [c.name for c in self.table if c.name not in self.found and c.is_not_null().any()]

    @property
    def is_named(self) -> bool:
        return not all(name.startswith("column_") for name in self.table.columns)

    def listed(self) -> str:
        """A sentence that shows the user what was read as the header."""
        if not self.is_named:
            return f"It has {self.table.width} columns and no header."
        return f"Its columns are: {', '.join(name[:40] for name in self.table.columns[:30])}."


def column_key(name: str) -> str:
    """A column's name without its letter case and punctuation: `Delay (s)` is `delay_s`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def column_words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])(?!B\b|Bm\b)", " ", name)  # but kB and dBm are one word
    return re.findall(r"[^\W_]+", spaced.casefold())


def unit_of(column: str, units: Iterable[str]) -> str | None:
    """Which of `units` ends a column's name, if one does."""
    words = column_words(column)
    return _spelt(units).get(words[-1]) if len(words) > 1 else None


def _spelt(units: Iterable[str]) -> dict[str, str]:
    return {word: unit for unit in units for word in (unit, *_SPELLINGS.get(unit, ()))}
