"""What has happened, counted. The first of each trouble is also logged as a warning."""

import logging
import threading
from collections import Counter

logger = logging.getLogger("offramp.runtime")


class Counters:
    def __init__(self) -> None:
        self._counts, self._lock = Counter[str](), threading.Lock()

    def add(self, name: str, count: int = 1) -> int:
        with self._lock:
            self._counts[name] += count
            return self._counts[name]

    def trouble(self, name: str, detail: object, count: int = 1) -> str:
        if self.add(name, count) == count:
            logger.warning("%s: %s (only counted from now on)", name, detail)
        return name

    def snapshot(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()
