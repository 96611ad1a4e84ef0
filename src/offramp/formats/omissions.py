"""What a reader left out, counted so that the user can be told."""

from collections import Counter
from collections.abc import Sequence


class Omissions:
    def __init__(self, source: object) -> None:
        self._source = source
        self._counts: Counter[tuple[str, str]] = Counter()
        self._firsts: dict[tuple[str, str], str] = {}

    def add(self, count: int, noun: str, cause: str, first: str = "") -> None:
        """As in `add(3, "row", "with no position", "data row 7")`."""
        if count:
            self._counts[noun, cause] += int(count)
            self._firsts.setdefault((noun, cause), first)

    def add_columns(self, names: Sequence[str]) -> None:
        self.add(len(names), "column", "with no use here", ", ".join(names))

    def __bool__(self) -> bool:
        return bool(self._counts)

    def notes(self) -> list[str]:
        notes = []
        for (noun, cause), count in self._counts.items():
            first = self._firsts[noun, cause]
            lead = "the first: " if count > 1 and noun != "column" else ""
            where = f" ({lead}{first})" if first else ""
            plural = "s" * (count > 1)
            notes.append(f"{self._source}: left out {count:,} {noun}{plural} {cause}{where}.")
        return notes
