"""`offramp calibrate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import offramp
from offramp.cli.common import Force, Json, Settings, pairs, parse_settings, print_json, print_table
from offramp.cli.imports import ScenarioOut
from offramp.cli.learning import (
    DelayColumn,
    DelayUnit,
    LostValues,
    ReceivedColumn,
    ResultColumn,
    SentColumn,
    SuccessValues,
    column,
)
from offramp.cli.trace_options import TimeFormat
from offramp.formats.options import TimeUnit

if TYPE_CHECKING:
    from offramp.commands.calibrate import Calibration

_ROWS = {
    "p50_s": "median, ms",
    "p95_s": "95th percentile, ms",
    "p99_s": "99th percentile, ms",
    "over_30ms_pct": "over 30 ms, %",
    "over_50ms_pct": "over 50 ms, %",
    "over_100ms_pct": "over 100 ms, %",
    "over_1s_pct": "over 1 s, %",
    "lost_pct": "lost, %",
    "slow_again_pct": "slow after a slow one, %",
}
_ERRORS = {"p50_rate": "the median rate", "p50": "the median", "p95": "the 95th percentile"}


def calibrate(
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="Tables of round trips or transfers.")
    ],
    scenario: Annotated[
        str, typer.Option(metavar="NAME", help="The preset or TOML file to start from.")
    ],
    link: Annotated[str, typer.Option(metavar="NAME", help="cell, wlan, wan, or a tier's name.")],
    out: ScenarioOut,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="LOG", help="Score on this. May be repeated.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=PATTERN", help="Keep these rows, as in run=*n78*."),
    ] = None,
    settings: Settings = None,
    group: Annotated[str | None, column("Names each drive.")] = None,
    delay_column: DelayColumn = None,
    delay_unit: DelayUnit = None,
    sent_column: SentColumn = None,
    received_column: ReceivedColumn = None,
    result_column: ResultColumn = None,
    success_value: SuccessValues = None,
    lost_value: LostValues = None,
    time_column: Annotated[str | None, column("When each request was sent.")] = None,
    time_unit: Annotated[TimeUnit | None, typer.Option(help="What the times count.")] = None,
    time_format: TimeFormat = None,
    period_s: Annotated[
        float | None, typer.Option(help="Time between requests, for a log without times.")
    ] = None,
    size_column: Annotated[str | None, column("The size of each request.")] = None,
    size_unit: Annotated[str | None, typer.Option(metavar="UNIT", help="bytes, kb or mb.")] = None,
    size_kb: Annotated[
        float | None, typer.Option(help="The size of every request, for a log without sizes.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a scenario with a link that behaves as it did on your drives."""
    options = offramp.DriveOptions(
        delay=delay_column,
        delay_unit=delay_unit,
        sent=sent_column,
        received=received_column,
        result=result_column,
        success_values=success_value or (),
        lost_values=lost_value or (),
        time=time_column,
        time_unit=time_unit,
        time_format=time_format,
        period_s=period_s,
        group=group,
        size=size_column,
        size_unit=size_unit,
        size_kb=size_kb,
        only=pairs("--only", only),
    )
    result = offramp.calibrate(
        logs,
        scenario,
        link,
        out,
        test=test or (),
        options=options,
        settings=parse_settings(settings),
        force=force,
    )
    if as_json:
        print_json(result.as_dict())
    else:
        _describe(result)


def _describe(result: "Calibration") -> None:
    from offramp.checks.description import count

    used = ", ".join(f"{role} from {name}" for role, name in result.columns.items())
    print(f"Read {used}.")
    fitted, held_out = (
        f"{result.requests[side]:,} {result.kind} of {count(result.drives[side], 'drive')}"
        for side in ("fitted", "held_out")
    )
    print(f"Fitted {fitted}, and held out {held_out}.\n")
    rows = []
    for key, label in _ROWS.items():
        sides = result.measured, result.simulated, result.fitted
        measured, simulated, fitted = (_shown(key, side.get(key, math.nan)) for side in sides)
        interval = (_shown(key, end) for end in result.intervals.get(key, ()))
        rows.append([label, measured, simulated, " to ".join(filter(None, interval)), fitted])
    print_table(["held out", "measured", "simulated", "measured, 95% interval", "fitted"], rows)
    print()
    for direction, errors in result.errors_pct.items():
        parts = count(sum(part["direction"] == direction for part in result.parts), "part")
        means = [f"{errors[k]:.0f}% at {words}" for k, words in _ERRORS.items() if k in errors]
        if "per_request" in errors:
            print(
                f"{f'{direction.title()}link: a' if len(result.errors_pct) > 1 else 'A'} typical"
                f" request is off by {errors['per_request']:.0f}%. Over {parts} of the log, the"
                f" mean error is {', '.join(means)}."
            )
    for note in result.notes:
        print(f"Note: {note}")
    print(f"Wrote {' and '.join(map(str, result.files))}.")


def _shown(key: str, value: float) -> str:
    if math.isnan(value):
        return ""
    value *= 1e3 if key.endswith("_s") else 1
    return f"{value:,.{0 if value >= 100 and key.endswith('_s') else 1}f}"
