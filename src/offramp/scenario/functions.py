"""A function of the user's own that a scenario names: a channel, a ranking or an objective."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import lru_cache
from inspect import isfunction
from pathlib import Path
from typing import Any

from offramp.files.inputs import reading
from offramp.messages.errors import InputError, describe, suggest
from offramp.scenario.section import File, Section


class UserFunction(Section):
    """A function in a Python file, which is run as any script of yours is."""

    file: File
    """The Python file, relative to this one. It may import only installed packages."""
    function: str
    """The function's name."""


def load_function(file: Path, name: str) -> Callable[..., Any]:
    """The same object for as long as the file's text is the same, so it is compiled once."""
    if not reading(file).is_file():
        raise InputError(f"There is no Python file {file}. Correct the scenario.")
    defined = _run(file, file.read_bytes())
    if not callable(defined.get(name)):
        own = [key for key, value in defined.items() if isfunction(value)]
        raise InputError(f"{file} defines no function {name}. {suggest(name, own) if own else ''}")
    return defined[name]


@lru_cache(maxsize=32)
def _run(file: Path, text: bytes) -> dict[str, Any]:
    defined = {"__name__": file.stem, "__file__": str(file)}
    try:
        with redirect_stdout(sys.stderr):  # which would break the JSON on standard output
            exec(compile(text, file, "exec", dont_inherit=True), defined)
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} raised {describe(error)}") from error
    return defined
