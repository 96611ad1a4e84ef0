"""`offramp import`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offramp.cli.common import Force, Json, print_json
from offramp.cli.trace_options import (
    IdColumn,
    LatitudeFirst,
    Net,
    PositionUnit,
    XColumn,
    YColumn,
    reads_traces,
)
from offramp.formats.options import Movers, SiteOptions, TraceOptions, Unit

if TYPE_CHECKING:
    from offramp.commands.imports import Imported

app = typer.Typer(
    help="Turn other programs' files into a scenario.", no_args_is_help=True, rich_markup_mode=None
)

ScenarioOut = Annotated[Path, typer.Option("--out", metavar="FILE", help="The scenario to write.")]


@app.command()
@reads_traces
def trace(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="SUMO floating car data, ns-2 movements, GPX, tables of positions, or a folder.",
        ),
    ],
    out: ScenarioOut,
    rsus: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Where the roadside units stand.")
    ] = None,
    rsu_count: Annotated[
        int | None,
        typer.Option(metavar="N", help="With no table, place this many. Default: cover 95%."),
    ] = None,
    range_m: Annotated[float, typer.Option(metavar="M", help="How far a unit reaches.")] = 300,
    rsu_unit: Annotated[Unit | None, typer.Option(help="What the units' x and y are in.")] = None,
    tasks: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Your own tasks, to replay.")
    ] = None,
    task_column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=COLUMN", help="As in upload_bytes=Size. May be repeated."),
    ] = None,
    net: Net = None,
    movers: Annotated[
        Movers | None, typer.Option(help="What unlabelled rows are. Default: vehicles.")
    ] = None,
    *,
    options: TraceOptions,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a scenario that replays a traffic trace."""
    from offramp.commands.imports import import_trace

    imported = import_trace(
        files,
        out,
        replace(options, movers=movers, net=net),
        rsus=rsus,
        rsu_options=SiteOptions(unit=rsu_unit),
        rsu_count=rsu_count,
        range_m=range_m,
        tasks=tasks,
        task_columns=task_column or (),
        force=force,
    )
    _report(imported, json)


@app.command()
def sites(
    table: Annotated[Path, typer.Argument(help="Roadside units, in metres or degrees.")],
    out: Annotated[Path, typer.Option(metavar="TABLE", help="The CSV or Parquet file to write.")],
    net: Net = None,
    unit: PositionUnit = None,
    id_column: IdColumn = None,
    x_column: XColumn = None,
    y_column: YColumn = None,
    latitude_first: LatitudeFirst = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a clean table of roadside units, in metres."""
    from offramp.commands.imports import import_sites

    options = SiteOptions(
        id_column=id_column,
        x_column=x_column,
        y_column=y_column,
        unit=unit,
        latitude_first=latitude_first,
    )
    imported = import_sites(table, out, options, net=net, force=force)
    count, projection = imported.rows.height, imported.projection and imported.projection.definition
    if json:
        print_json(
            {"files": [out], "rsus": count, "projection": projection, "notes": imported.notes}
        )
        return
    for note in imported.notes:
        print(f"Note: {note}")
    if projection:
        print(f"Longitude and latitude became metres by {projection}.")
    print(f"Wrote {count:,} site{'s' * (count != 1)} to {out}.")


@app.command()
def edgecloudsim(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds the example's three configuration files.")
    ],
    out: ScenarioOut,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a scenario from the files of EdgeCloudSim's vehicular example."""
    from offramp.commands.imports import import_edgecloudsim

    _report(import_edgecloudsim(folder, out, force=force), json)


def _report(imported: "Imported", json: bool) -> None:
    if json:
        print_json(imported.check.as_dict() | {"files": imported.files, "notes": imported.notes})
        return
    print(imported.check)
    for note in imported.notes:
        print(f"Note: {note}")
    print(f"Wrote {' and '.join(map(str, imported.files))}.")
