"""Schema: an application's graph of subtasks."""

from functools import lru_cache
from typing import Annotated, Self

from pydantic import Field, model_validator

from offramp.files.inputs import reading, stamp
from offramp.graphs.attributes import interpret_listed
from offramp.graphs.graph import Graph
from offramp.graphs.reader import adjusted, read_parts
from offramp.messages.errors import InputError
from offramp.scenario.section import File, Gigainstructions, Kilobytes, Section


class Subtask(Section):
    """One part of a task."""

    work_gi: Gigainstructions
    """Work, in billions of instructions."""
    after: list[str] = Field(default=[])
    """The subtasks whose output it reads."""
    input_kb: Kilobytes | None = None
    """What it reads from the vehicle."""
    output_kb: Kilobytes | None = None
    """What it gives those after it or, if there are none, the vehicle."""
    result_kb: Kilobytes | None = None
    """What must return to the vehicle from it."""
    pinned: bool = False
    """Whether it must run on the vehicle."""


class TaskGraph(Section):
    """A graph of subtasks, listed here or read from a file."""

    file: File | None = None
    """TOML, DOT, node-link JSON or an ONNX network, relative to this file."""
    pinned: list[str] = Field(default=[])
    """The file's subtasks that must run on the vehicle."""
    input_kb: Kilobytes | None = None
    """The size of all its inputs together, if they are sent in a smaller form."""
    dims: dict[str, Annotated[int, Field(ge=1, le=10**9)]] = Field(default={})
    """The lengths that a network's inputs leave open. A batch is 1 unless it is given."""
    subtasks: dict[str, Subtask] = Field(default={})

    def load(self) -> Graph:
        """Raises InputError. The result is kept while the file stays the same."""
        version = stamp(self.file) if self.file and reading(self.file).is_file() else ()
        return _load(self, version)

    def __hash__(self) -> int:
        return hash((self.file, len(self.subtasks)))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.file) == bool(self.subtasks):
            raise ValueError("give either a file or subtasks.")
        if self.dims and not self.file:
            raise ValueError("dims are for ONNX networks. Leave them out.")
        if not self.file:  # a file is read when it is needed, so results open without it
            self.load()
        return self


@lru_cache(maxsize=128)
def _load(keys: TaskGraph, _version: tuple[int, ...]) -> Graph:
    if not keys.file:
        nodes = {name: one.model_dump(exclude_none=True) for name, one in keys.subtasks.items()}
        return adjusted(interpret_listed(nodes), keys.pinned, keys.input_kb)
    try:
        return adjusted(read_parts(keys.file, keys.dims), keys.pinned, keys.input_kb)
    except InputError as error:
        raise InputError(f"{keys.file}: {error}") from None
