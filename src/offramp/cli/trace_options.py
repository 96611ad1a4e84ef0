"""The options of every command that reads a trace. Each fills a field of `TraceOptions`."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.formats.options import TimeUnit, TraceOptions, Unit
from offramp.messages.errors import InputError


def _column(holds: str) -> object:
    return typer.Option(metavar="COLUMN", help=f"The column of {holds}, by name or number from 1.")


def _types(whose: str) -> object:
    return typer.Option(metavar="A,B*", help=f"The types, or else ids, of a table's {whose}.")


IdColumn = Annotated[str | None, _column("ids")]
XColumn = Annotated[str | None, _column("x or longitude")]
YColumn = Annotated[str | None, _column("y or latitude")]
PositionUnit = Annotated[Unit | None, typer.Option("--unit", help="What x and y are in.")]
TimeFormat = Annotated[
    str | None, typer.Option(help="How dates are written, such as '%d/%m/%Y %H:%M:%S'.")
]
LatitudeFirst = Annotated[
    bool | None, typer.Option("--latitude-first/--longitude-first", help="The order in a POINT.")
]
Net = Annotated[
    Path | None,
    typer.Option("--net", metavar="FILE", help="The SUMO .net.xml that joins degrees to metres."),
]


def _trace_options(
    id_column: IdColumn = None,
    time_column: Annotated[str | None, _column("times or frames")] = None,
    x_column: XColumn = None,
    y_column: YColumn = None,
    unit: PositionUnit = None,
    latitude_first: LatitudeFirst = None,
    time_unit: Annotated[TimeUnit | None, typer.Option(help="What the times are in.")] = None,
    time_format: TimeFormat = None,
    frame_rate_hz: Annotated[
        float | None, typer.Option(help="Frames a second, for a table that counts frames.")
    ] = None,
    period_s: Annotated[
        float | None,
        typer.Option(
            help="Time between samples, in place of each mover's own. 1.5 times it is a gap."
        ),
    ] = None,
    pedestrian_types: Annotated[str | None, _types("persons")] = None,
    container_types: Annotated[str | None, _types("containers")] = None,
    begin: Annotated[
        str | None, typer.Option(metavar="TIME", help="Keep from this time, on the trace's clock.")
    ] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="Keep up to this time.")] = None,
    area: Annotated[
        str | None,
        typer.Option(metavar="X0,Y0,X1,Y1", help="Keep this area, in the file's x and y."),
    ] = None,
    every_s: Annotated[
        float | None,
        typer.Option(metavar="S", help="Keep one sample of a mover in each such time."),
    ] = None,
) -> TraceOptions:
    given = dict(locals())
    for name in "pedestrian_types", "container_types":
        given[name] = [word.strip() for word in given[name].split(",")] if given[name] else ()
    given["area"] = tuple(parse_numbers(area, "--area", "X0,Y0,X1,Y1")) or None
    return TraceOptions(**given)


def parse_numbers(text: str | None, option: str, form: str) -> list[float]:
    if text is None:
        return []
    try:
        return [float(word) for word, _ in zip(text.split(","), form.split(","), strict=True)]
    except ValueError:
        raise InputError(f"{option} is '{text}'. Give numbers in the form {form}.") from None


def reads_traces(command: Callable[..., None]) -> Callable[..., None]:
    """Spell out a command's `options` as one option for each field, and gather them again."""
    shared = signature(_trace_options).parameters

    @wraps(command)
    def gathered(**given: Any) -> None:
        options = _trace_options(**{name: given.pop(name) for name in shared})
        command(options=options, **given)

    spelt_out = (
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name, own in signature(command).parameters.items()
        for parameter in (shared.values() if name == "options" else [own])
    )
    gathered.__signature__ = Signature(list(spelt_out))  # type: ignore[attr-defined]
    return gathered
