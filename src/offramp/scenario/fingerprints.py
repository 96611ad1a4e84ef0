"""Names for things by their content, so that nothing stale is ever reused."""

import hashlib
import json
import os
import site
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from platform import platform, python_version
from typing import Any

from offramp import __version__
from offramp.files.inputs import cache_folder, reading, stamp, unwatched, watching
from offramp.messages.errors import InputError
from offramp.scenario.section import Section

_PLAIN = (float, int, str, list, type(None))  # values that name no file
_LIBRARIES = ("numpy", "numba", "scipy", "jax", "scikit-learn")
_INSTALLED = tuple(
    f"{folder}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")

#: Files, each with the digest that it had when read, or None if it was not there.
Reads = set[tuple[Path, str | None]]


def fingerprint(*parts: Any) -> str:
    """A digest of JSON-like values and scenarios, the files they name, and the running code."""
    text = json.dumps([code_digest(), versions(), parts], default=_content)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def versions() -> dict[str, str]:
    """What a result needs beside its scenario and seed to come out the same again."""
    own = {"offramp": __version__, "python": python_version(), "platform": platform()}
    return own | {library: version(library) for library in _LIBRARIES}


def named_files(table: Any, key: str = "") -> dict[str, Path]:
    """Every file that a scenario names, by its dotted key."""
    if isinstance(table, Path):
        return {key.removeprefix("."): table}
    parts = vars(table) if isinstance(table, Section) else table if isinstance(table, dict) else {}
    holders = {name: part for name, part in parts.items() if not isinstance(part, _PLAIN)}
    found = (named_files(part, f"{key}.{name}") for name, part in holders.items())
    return {key: path for files in found for key, path in files.items()}


def short_names(paths: Iterable[Path]) -> dict[Path, str]:
    """The least of the end of each path that tells it from the other files."""
    whole = {path: path.resolve().parts[1:] for path in paths}
    for length in count(1):
        names = {path: "/".join(parts[-length:]) for path, parts in whole.items()}
        if len(set(names.values())) == len(set(whole.values())):
            break
    return names


def file_digest(path: Path) -> str:
    return unwatched(partial(_digest, path, stamp(path)))


def current_digest(path: Path) -> str | None:
    with suppress(OSError):
        return file_digest(path) if path.is_file() else None
    return None


def is_installed(file: str) -> bool:
    """Whether a file is part of Python, a library or offramp."""
    return file.startswith(_INSTALLED)


@contextmanager
def recording_reads() -> Iterator[Reads]:
    """The user's files that the block reads, other than those that it made itself.

    A file that changes meanwhile is there twice.
    """
    reads: Reads = set()
    made: set[Path] = set()
    ours = [cache_folder().absolute() / name for name in ("kernels", "models", "runs")]

    def note(path: Path, writes: bool) -> None:
        path = path.absolute()
        if is_installed(str(path)) or str(path).startswith(_SYSTEM):
            return
        if path.parent.name == "__pycache__":  # where Python and Numba keep what they compile
            if writes or path.suffix != ".pyc":
                return
            path = path.parent.with_name(path.name.partition(".")[0] + ".py")
        if writes:
            made.add(path)
            reads.discard((path, None))
        elif path not in made and not any(map(path.is_relative_to, ours)):
            reads.add((path, current_digest(path)))

    with watching(note):
        yield reads
    reads |= {(path, current_digest(path)) for path, _ in reads}


class Inputs:
    """The files of one piece of work, each of which must stay as it was first seen."""

    def __init__(self, scenarios: Iterable[Section]) -> None:
        self.named = {path.absolute() for one in scenarios for path in named_files(one).values()}
        self._digests: dict[Path, str | None] = {}
        self.confirm_named()

    def confirm(self, reads: Reads) -> None:
        for path, digest in reads:
            if self._digests.setdefault(reading(path), digest) != digest:
                raise changed(path)

    def confirm_named(self) -> None:
        self.confirm({(path, current_digest(path)) for path in self.named})


def changed(path: Path) -> InputError:
    return InputError(
        f"{path} changed while it was in use, so the results would mix two experiments."
        " Run the command again, and let nothing write to the file until it ends."
    )


@lru_cache(maxsize=4096)
def _digest(path: Path, _stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content(value: Section | Path) -> Any:
    return value.model_dump() if isinstance(value, Section) else file_digest(value)


@cache
def code_digest() -> str:
    files = Path(__file__).parents[1].rglob("*")
    sources = sorted(path for path in files if path.suffix in (".py", ".safetensors"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
