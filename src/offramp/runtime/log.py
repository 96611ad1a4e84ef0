"""Decisions and their outcomes as a CSV table that `offramp train` and `evaluate` read."""

import csv
import io
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.util import Finalize
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Self

from offramp.messages.errors import InputError
from offramp.runtime.counters import Counters
from offramp.runtime.decision import Decision
from offramp.runtime.model import Model
from offramp.runtime.rows import Rows

#: Rows beyond this many that wait for the disk are dropped, and counted.
MOST_WAITING = 10_000
WRITE_EVERY_S = 0.25
_ROWS_AT_ONCE = 2


class Log:
    """Appends to `path` from a thread of its own. Clients may share one; then close it yourself.

    A forked process may end without warning, and has no such thread, so it writes each row at once.
    The columns are fixed by the first client's model. `features` adds others of the caller's.
    """

    def __init__(self, path: str | PathLike[str], features: Sequence[str] = ()) -> None:
        self._path, self._extra = Path(path), tuple(features)
        self._waiting, self._counters = deque[tuple[float, Decision]](), Counters()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._writer: threading.Thread | None = None

    @property
    def counters(self) -> Counter[str]:
        return self._counters.snapshot()

    def start(self, model: Model) -> None:
        """Open the file, which must be new or a log of the same columns."""
        with self._lock:
            if self._writer:
                return
            self._rows = Rows(model, self._extra)
            self._open(_encoded([self._rows.header]))
            self._writer = threading.Thread(target=self._write, name="offramp log", daemon=True)
            self._writer.start()
            # As atexit, which the workers of multiprocessing skip.
            self._at_exit = Finalize(None, self.close, exitpriority=0)

    def add(self, decision: Decision) -> None:
        forked = self._writer and not self._writer.is_alive()
        if self._closing.is_set() or (len(self._waiting) >= MOST_WAITING and not forked):
            self._counters.trouble("log_rows_lost", f"{self._path} is closed or cannot keep up")
        elif forked:
            with self._lock:
                self._append([(time.time(), decision)])
        else:
            self._waiting.append((time.time(), decision))

    def close(self) -> None:
        """Write what is waiting. Decisions still in flight get no row."""
        self._closing.set()
        if self._writer:
            self._writer.join()
            self._at_exit.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, header: bytes) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with _held(self._path) as file:
                file.seek(0)
                if (found := file.read(len(header))) not in (header, b""):
                    raise InputError(
                        f"{self._path} exists, and is not a log with this model's columns. "
                        "Choose another name."
                    )
                if not found:
                    file.write(header)
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}. Choose another name.") from error
        self._header = header

    def _write(self) -> None:
        while not self._closing.wait(WRITE_EVERY_S):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        if count := len(self._waiting):
            self._append([self._waiting.popleft() for _ in range(count)])

    def _append(self, ended: list[tuple[float, Decision]]) -> None:
        count, rows = len(ended), bytearray()
        try:
            for start in range(0, count, _ROWS_AT_ONCE):
                if start:
                    time.sleep(0)  # lets a decision that waits for the interpreter go first
                some = ended[start : start + _ROWS_AT_ONCE]
                rows += _encoded([self._rows.cells(*one) for one in some])
            # Opened anew each time, so that the file can be rotated by renaming it.
            with _held(self._path) as file:
                _end_last_row(file, self._header.count(b","))
                file.write(rows if file.seek(0, io.SEEK_END) else self._header + rows)
        except Exception as error:
            self._counters.trouble("log_rows_lost", f"{self._path}: {error}", count)


@contextmanager
def _held(path: Path) -> Iterator[BinaryIO]:
    """The file, while other processes wait. One could take another's unfinished row for damage."""
    with path.open("ab+") as file:
        with suppress(AttributeError, OSError):  # Windows and some network disks have no such lock
            os.lockf(file.fileno(), os.F_LOCK, 0)
        yield file


def _encoded(rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _end_last_row(file: BinaryIO, commas: int) -> None:
    """An editor may have left the last row unended, and a power cut only part of one."""
    file.seek(max((size := file.seek(0, io.SEEK_END)) - 65_536, 0))
    unended = file.read().rpartition(b"\n")[2]
    if unended.count(b",") >= commas:
        file.write(b"\n")
    elif unended:
        file.truncate(size - len(unended))
