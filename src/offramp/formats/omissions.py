"""What a reader left out, counted so that the user can be told."""

from dataclasses import dataclass, field

#: More faulty rows than this share are no accident.
FAULTY_SHARE = 0.1


@dataclass
class Omissions:
    source: str
    _found: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)

    def add(self, count: int, noun: str, cause: str, first: str = "") -> None:
        """As in `add(3, "row", "with no position", "data row 7")`."""
        if count:
            earlier, first = self._found.get((noun, cause), (0, first))
            self._found[noun, cause] = earlier + int(count), first

    def notes(self) -> list[str]:
        notes = []
        for (noun, cause), (count, first) in self._found.items():
            lead = "the first: " if count > 1 and noun != "column" else ""
            where = f" ({lead}{first})" if first else ""
            plural = "s" * (count > 1)
            notes.append(f"{self.source}: left out {count:,} {noun}{plural} {cause}{where}.")
        return notes
