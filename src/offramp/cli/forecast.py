"""The `forecast` command."""

from pathlib import Path
from typing import Annotated

import typer

from offramp.cli.common import Force, Json, print_json, print_table
from offramp.cli.trace_options import parse_numbers, reads_traces
from offramp.formats.options import Movers, TraceOptions

Traces = Annotated[list[Path], typer.Argument(metavar="TRACE...", help="The runs to score on.")]
Horizon = Annotated[float, typer.Option("--horizon-s", metavar="S", help="How far ahead.")]
Fit = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="TRACE",
        help="A run to fit on. May be repeated. Without it, each trace's first half is fitted on.",
    ),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="payne, lwr, payne-upwind or car-following. May be repeated."
        " constant-velocity and persistence are always scored.",
    ),
]
Kind = Annotated[
    Movers | None,
    typer.Option(help="What unlabelled rows are. Left out, the model or their speed tells."),
]
Paired = Annotated[
    bool,
    typer.Option("--paired", help="Every two files are one recording's pedestrians and vehicles."),
]
Strip = Annotated[
    str | None,
    typer.Option(
        metavar="X0,Y0,X1,Y1,WIDTH",
        help="The corridor's centre line and width, in metres. Left out, it is found in each run.",
    ),
]
Section = Annotated[
    str | None,
    typer.Option(metavar="FROM,TO", help="Where people are counted, from the corridor's start."),
]
KnownInflow = Annotated[
    bool, typer.Option("--known-inflow", help="Tell the models who will enter the corridor.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder for the plots and every forecast.")
]


@reads_traces
def forecast(
    traces: Traces,
    horizon_s: Horizon,
    fit: Fit = None,
    models: Models = None,
    corridor: Strip = None,
    section_m: Section = None,
    known_inflow: KnownInflow = False,
    movers: Kind = None,
    paired: Paired = False,
    *,
    options: TraceOptions,
    out: Out = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Fit forecasters to trajectories, and score them on held-out data."""
    from offramp.commands.forecast import score_forecasters
    from offramp.forecast.scene import Corridor
    from offramp.messages.progress import notify

    strip = parse_numbers(corridor, "--corridor", "X0,Y0,X1,Y1,WIDTH")
    ends_m = parse_numbers(section_m, "--section-m", "FROM,TO")
    summary = score_forecasters(
        traces,
        horizon_s=horizon_s,
        fit=fit or (),
        models=models or (),
        options=options,
        movers=movers,
        paired=paired,
        corridor=Corridor(strip[0], strip[1], strip[2], strip[3], strip[4]) if strip else None,
        section_m=(ends_m[0], ends_m[1]) if ends_m else None,
        known_inflow=known_inflow,
        out=out,
        force=force,
    ).summary()
    notify(f"The plots are in {out / 'report.html'}" if out else "For the plots, add --out DIR.")
    if as_json:
        print_json(summary)
        return
    rows = (
        (
            row["model"],
            row["movers"],
            f"{row['rmse']:.3f} {row['unit']}",
            f"{row['bias']:+.3f}",
            f"{row['forecasts']:,}",
            f"{row['failed_pct']:.1f}",
        )
        for row in summary["models"].values()
    )
    print_table(("model", "of", "RMSE", "bias", "forecasts", "failed %"), rows, names=2)
