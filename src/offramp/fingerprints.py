"""Names for things by their content, so that nothing stale is ever reused."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import platform, python_version
from typing import Any

from offramp import __version__
from offramp.scenario.section import Section

_LIBRARIES = ("numpy", "numba", "scipy", "jax", "scikit-learn")


def fingerprint(*parts: Any) -> str:
    """A digest of JSON-like values and scenarios, the files they name, and the running code."""
    text = json.dumps([code_digest(), versions(), parts], default=_content)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def versions() -> dict[str, str]:
    """What a result needs beside its scenario and seed to come out the same again."""
    own = {"offramp": __version__, "python": python_version(), "platform": platform()}
    return own | {library: version(library) for library in _LIBRARIES}


def named_files(scenario: Section) -> dict[str, Path]:
    """The file that each of a scenario's sections names, if it names one."""
    return {name: path for name, section in scenario if (path := getattr(section, "file", None))}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content(value: Section | Path) -> Any:
    return value.model_dump() if isinstance(value, Section) else file_digest(value)


@cache
def code_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
