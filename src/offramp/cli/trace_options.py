"""The options of every command that reads a trace. Each fills a field of `TraceOptions`."""

from pathlib import Path
from typing import Annotated

import typer

from offramp.formats.options import Movers, TimeUnit, Unit


def _column(holds: str) -> object:
    return typer.Option(metavar="COLUMN", help=f"The column of {holds}, by name or number from 1.")


IdColumn = Annotated[str | None, _column("ids")]
TimeColumn = Annotated[str | None, _column("times or frames")]
XColumn = Annotated[str | None, _column("x or longitude")]
YColumn = Annotated[str | None, _column("y or latitude")]
PositionUnit = Annotated[Unit | None, typer.Option("--unit", help="What x and y are in.")]
ClockUnit = Annotated[TimeUnit | None, typer.Option("--time-unit", help="What the times are in.")]
TimeFormat = Annotated[
    str | None,
    typer.Option("--time-format", help="How dates are written, such as '%d/%m/%Y %H:%M:%S'."),
]
FrameRate = Annotated[
    float | None,
    typer.Option("--frame-rate-hz", help="Frames a second, for a table that counts frames."),
]
Period = Annotated[
    float | None,
    typer.Option(
        "--period-s", help="Time between samples. A vehicle is absent in gaps of over 1.5 periods."
    ),
]
MoverKind = Annotated[
    Movers, typer.Option("--movers", help="What the rows are, where the file does not say.")
]
Net = Annotated[
    Path | None,
    typer.Option("--net", metavar="FILE", help="The SUMO .net.xml that joins degrees to metres."),
]
