"""Progress and notices, on standard error so that results stay clean."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.progress import Progress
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


@contextmanager
def meter(doing: str, total: float, done: Callable[[], float]) -> Iterator[None]:
    """A progress bar that reads `done` by itself, for work that has no steps to count."""
    if not console.is_terminal:
        yield
        return
    bar = Progress(console=console)
    job = bar.add_task(doing, total=total)

    def refreshed() -> Progress:
        bar.update(job, completed=done())
        return bar

    with Live(console=console, transient=True, redirect_stdout=False, get_renderable=refreshed):
        yield
