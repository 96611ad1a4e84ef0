"""Finished pieces of work, kept by content so that an interrupted study resumes."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from offramp.files.inputs import cache_folder
from offramp.scenario.fingerprints import fingerprint


def recall(key: str) -> Any | None:
    with suppress(OSError, ValueError):
        return json.loads(_path(key).read_bytes())
    return None


def keep(key: str, value: Any) -> None:
    """A cache that is full or cannot be written costs only the chance to resume.

    A file cut short is no JSON, and `recall` passes over it.
    """
    with suppress(OSError):
        _path(key).parent.mkdir(parents=True, exist_ok=True)
        _path(key).write_text(json.dumps(value))


def forget(key: str) -> None:
    with suppress(OSError):
        _path(key).unlink()


def remembered(compute: Callable[[], Any], *inputs: Any) -> Any:
    """The JSON-like value of `compute`, which must depend on `inputs` and our code alone."""
    key = fingerprint(*inputs)
    if (value := recall(key)) is None:
        keep(key, value := compute())
    return value


def _path(key: str) -> Path:
    return cache_folder() / "runs" / f"{key}.json"
