"""Files that are read: watched as they are opened, and kept in memory while unchanged."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Watcher = Callable[[Path, bool], None]  # given a file, and whether it is to be written

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


def cache_folder() -> Path:
    """Where compiled kernels and trained models are kept. Deleting it loses only time."""
    from platformdirs import user_cache_path  # which offramp-runtime goes without

    return Path(os.environ.get("OFFRAMP_CACHE") or user_cache_path("offramp"))


def kept_until_changed(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """`read`, keeping its last result until that file changes. A sweep uses one many times."""
    cached = lru_cache(maxsize=1)(lambda path, *version: read(path))

    def read_if_changed(path: Path) -> T:
        return cached(path, *stamp(reading(path)))

    return read_if_changed


def stamp(path: Path) -> tuple[int, ...]:
    """What changes when a file does, even if its size and its date are kept."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def reading(path: Path) -> Path:
    """Announce an input that Python's `open` does not see: a kept one, or one read natively."""
    for watcher in _watchers.get():
        watcher(path, False)
    return path


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Tell `watcher` of each file that this thread is about to read or write."""
    _hear_of_opens()
    with adding(_watchers, watcher):
        yield


def unwatched(read: Callable[[], T]) -> T:
    return Context().run(read)


@cache
def _hear_of_opens() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            name, writes = arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        elif event == "os.rename":
            name, writes = arguments[1], True
        else:
            return
        for watcher in () if isinstance(name, int) else _watchers.get():
            watcher(Path(os.fsdecode(name)), writes)

    sys.addaudithook(hear)


@contextmanager
def adding(variable: ContextVar[tuple[T, ...]], item: T) -> Iterator[None]:
    token = variable.set((*variable.get(), item))
    try:
        yield
    finally:
        variable.reset(token)
