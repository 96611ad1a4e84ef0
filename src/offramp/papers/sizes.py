"""How large an experiment is run."""

from enum import Enum
from typing import TypeVar

T = TypeVar("T")


class Size(Enum):
    #: For tests: every line runs, and the figures mean nothing.
    TINY = "tiny"
    QUICK = "quick"
    #: The size of the published figures.
    FULL = "full"

    def pick(self, *, tiny: T, quick: T, full: T) -> T:
        return {Size.TINY: tiny, Size.QUICK: quick, Size.FULL: full}[self]
