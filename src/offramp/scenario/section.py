"""What every part of the schema has in common, and the ranges of its quantities."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, Strict, model_validator

from offramp.messages.errors import suggest


class Section(BaseModel):
    """One table of a scenario file. Each key's docstring is its comment in written files."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,  # a table is mostly validated within its scenario
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in keys:
                raise ValueError(f"unknown key '{key}'. {suggest(key, keys)}")
        return table


# The bounds lie far outside real use. They catch a slipped unit or exponent.
Seconds = Annotated[float, Field(ge=0, le=1e7)]
PositiveSeconds = Annotated[float, Field(ge=1e-6, le=1e7)]
Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
PositiveMetres = Annotated[float, Field(ge=0.01, le=1e7)]
Decibels = Annotated[float, Field(ge=-300, le=300)]
Percent = Annotated[float, Field(ge=0, le=100)]
Kilobytes = Annotated[float, Field(ge=0, le=1e7)]
Gigainstructions = Annotated[float, Field(ge=0, le=1e6)]
Gips = Annotated[float, Field(ge=1e-3, le=1e7)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Factor = Annotated[float, Field(ge=1e-6, le=1e4)]
File = Annotated[Path, Strict(False)]
