"""Schema: tasks that the user lists."""

from typing import Literal

from pydantic import Field

from offramp.scenario.section import File, Section


class ReplayedTasks(Section):
    """A table with one row for each task. What a row leaves out comes from its application."""

    kind: Literal["table"] = "table"
    file: File
    """The table, relative to this file."""
    clock: Literal["trace", "scenario"] = "trace"
    """trace: its times are on the trace's own clock. scenario: they count from the run's start."""
    columns: list[str] = Field(default_factory=list)
    """Those that the table calls otherwise, as in "time=CreationTime" or "upload_bytes=Size"."""
    time_format: str | None = None
    """How its times are written, in the codes of strptime."""
