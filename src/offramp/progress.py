"""Progress and notices, on standard error so that results stay clean."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track as rich_track

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def notify(message: str) -> None:
    """Tell the user something that is not a result."""
    console.print(message)


def track(steps: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps` under a progress bar, which shows only on a terminal."""
    yield from rich_track(
        steps, doing, total, console=console, transient=True, disable=not console.is_terminal
    )
