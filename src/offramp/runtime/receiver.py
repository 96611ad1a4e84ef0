"""The time, and the broadcast in force. An exported client traces these methods as they are."""

import math
from dataclasses import dataclass
from typing import Any

_LONG_AGO_S = -1e300


@dataclass(slots=True)
class Receiver:
    #: What stands for no broadcast.
    silence: Any
    broadcast: Any
    taken_s: float = -math.inf  # when its content was true
    read_s: float = -math.inf  # the clock's last reading
    stepped_back_s: float = 0.0

    def now_s(self, read_s: float) -> float:
        """The clock's time, with its steps back taken out."""
        if read_s < self.read_s:
            self.stepped_back_s += self.read_s - read_s
            # The step hides how long it is since the last reading, and so the broadcast's age.
            self.broadcast, self.taken_s = self.silence, min(self.taken_s, _LONG_AGO_S)
        self.read_s = read_s
        return read_s + self.stepped_back_s

    def take(self, broadcast: Any, taken_s: float) -> None:
        if taken_s >= self.taken_s - 1e-9:  # they may overtake each other on the way
            self.broadcast, self.taken_s = broadcast, taken_s

    def in_force(self, now_s: float, stale_after_s: float) -> tuple[Any, float, bool]:
        """The broadcast to go by, its age, and whether one was heard but has gone stale."""
        age_s = now_s - self.taken_s
        if age_s > stale_after_s:
            return self.silence, math.nan, self.taken_s > -math.inf
        return self.broadcast, age_s, False
