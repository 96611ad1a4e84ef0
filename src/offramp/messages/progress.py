"""Progress and notices, on standard error so that results stay clean."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def notify(message: str) -> None:
    """Tell the user something that is not a result."""
    print(message, file=sys.stderr)


def track(steps: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps` under a progress bar, which shows only on a terminal."""
    if not sys.stderr.isatty():
        yield from steps
        return
    from offramp.messages import bars

    yield from bars.track(steps, doing, total)


@contextmanager
def meter(doing: str, total: float, done: Callable[[], float]) -> Iterator[None]:
    """A progress bar that reads `done` by itself, for work that has no steps to count."""
    if not sys.stderr.isatty():
        yield
        return
    from offramp.messages import bars

    with bars.meter(doing, total, done):
        yield
