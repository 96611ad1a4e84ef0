"""Options and output that commands share."""

import json
import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offramp.messages.errors import InputError

if TYPE_CHECKING:
    import polars as pl

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite what is already there.")]
ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="The name of a preset, or a TOML file.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a scenario key. May be repeated."),
]
Sweeps = Annotated[
    list[str] | None,
    typer.Option("--vary", metavar="KEY=A,B,C", help="Sweep a scenario key. May be repeated."),
]


def parse_settings(texts: Sequence[str] | None, option: str = "--set") -> dict[str, Any]:
    return {key: _value(text) for key, text in pairs(option, texts).items()}


def parse_sweeps(texts: Sequence[str] | None) -> dict[str, list[Any]]:
    sweeps = {}
    for key, text in pairs("--vary", texts).items():
        values = _value(f"[{text}]")  # which fails, giving text, if any is a bare word
        sweeps[key] = values if isinstance(values, list) else list(map(_value, text.split(",")))
    return sweeps


def print_json(result: Mapping[str, Any]) -> None:
    """Print `result` as strict JSON, with null for numbers that are undefined."""
    print(json.dumps(_defined(result), default=str, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> None:
    """Print a table whose first `names` columns are text and whose others are numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, heading in enumerate(headings):
        table.add_column(heading, justify="left" if column < names else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe has no edge to wrap at
    console.print(table)


def print_frame(table: "pl.DataFrame") -> None:
    from offramp.report.tables import as_cells

    names = next((n for n, kind in enumerate(table.dtypes) if kind.is_numeric()), table.width)
    print_table(table.columns, as_cells(table), names)


def pairs(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    found = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise InputError(f"{option} {text}: write it as KEY=VALUE, as in {option} load=2.")
        if key in found:
            raise InputError(f"{option} names {key} twice. Give it once.")
        found[key] = value
    return found


def _value(text: str) -> Any:
    """What `text` means as a TOML value. A bare word is text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        with suppress(ValueError):
            return float(text)  # people write .5, which TOML does not allow
        return text.strip()


def _defined(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
