"""The progress bars themselves. They are slow to import, and only a terminal needs them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console
from rich.live import Live

T = TypeVar("T")

_CONSOLE = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(steps: Iterable[T], doing: str, total: int | None) -> Iterable[T]:
    return progress.track(steps, doing, total, console=_CONSOLE, transient=True)


def meter(doing: str, total: float, done: Callable[[], float]) -> Live:
    bar = progress.Progress(console=_CONSOLE)
    job = bar.add_task(doing, total=total)

    def refreshed() -> progress.Progress:
        bar.update(job, completed=done())
        return bar

    return Live(console=_CONSOLE, transient=True, redirect_stdout=False, get_renderable=refreshed)
