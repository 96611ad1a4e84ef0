"""The commands that simulate: run, compare, reproduce and report."""

from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Annotated

import typer

import offramp
from offramp.cli.common import (
    Force,
    Json,
    ScenarioName,
    Settings,
    Sweeps,
    parse_settings,
    parse_sweeps,
    print_frame,
    print_json,
)

POLICY_HELP = "A built-in name, a model file, or file.py:Name."
Folder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Folder for the report.  [default: a new one in results/]"),
]


def run(
    scenario: ScenarioName,
    policy: Annotated[str, typer.Option(metavar="P", help=POLICY_HELP)],
    settings: Settings = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same run.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for a report and every task.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Simulate one policy on one seed."""
    summary = offramp.run(
        scenario, policy, settings=parse_settings(settings), seed=seed, out=out, force=force
    )
    if as_json:
        single = {key: value for key, value in summary.items() if not isinstance(value, list)}
        print_json(single | {"warnings": summary["warnings"]})
        return
    print(
        f"{summary['policy']}: {summary['tasks']:,} tasks, {summary['active_vehicles']:,} vehicles"
    )
    print(
        "Missed {missed_pct:.2f}%: {late_pct:.2f}% late, {dropped_pct:.2f}% dropped".format(
            **summary
        )
    )
    if summary["dropped_pct"] < 100:
        print(f"Mean delay {summary['delay_s']:.4g} s, energy {summary['energy_j']:.3g} J a task")
    if "optimum_ratio" in summary:
        print(f"Modelled delay {summary['optimum_ratio']:.3f} times the optimum")
    if out:
        print(f"Report: {out / 'report.html'}")


def compare(
    scenario: ScenarioName,
    policy: Annotated[
        list[str] | None, typer.Option(metavar="P", help=f"{POLICY_HELP} May be repeated.")
    ] = None,
    vary: Sweeps = None,
    settings: Settings = None,
    seeds: Annotated[int, typer.Option(help="Runs of each policy at each point.")] = 5,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes to run at once.  [default: all cores]")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    bound: Annotated[
        bool, typer.Option("--bound", help="Add a lower bound on what any policy misses.")
    ] = False,
    out: Folder = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compare policies on the same tasks, and write a report."""
    from offramp.report.comparison_page import BOUND_NOTE, results_table
    from offramp.report.finding import finding

    out = out or _new_folder(scenario)
    comparison = offramp.compare(
        scenario,
        policy or (),
        vary=parse_sweeps(vary),
        settings=parse_settings(settings),
        seeds=seeds,
        out=out,
        force=force,
        workers=workers,
        cluster=cluster,
        bound=bound,
    )
    if as_json:
        keys = ("results", "left_out", "failures", "warnings")
        facts = {key: getattr(comparison, key) for key in keys}
        print_json(facts | {"finding": finding(comparison), "report": out / "report.html"})
    else:
        print_frame(results_table(comparison))
        print("", *[BOUND_NOTE] * bound, *comparison.warnings, finding(comparison), sep="\n")
        print(f"Report: {out / 'report.html'}")
    if comparison.failures:
        raise offramp.InputError(comparison.failures[0]["reason"])


def reproduce(
    experiment: Annotated[str, typer.Argument(help="Its name; a wrong one lists them all.")],
    full: Annotated[
        bool, typer.Option("--full", help="The published size, not the quick.")
    ] = False,
    logs: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Score Figures 6 to 10 on these EdgeCloudSim logs too."),
    ] = None,
    out: Folder = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run one of the published experiments again."""
    out = out or _new_folder(experiment)
    page = offramp.reproduce(experiment, full=full, logs=logs, out=out, force=force)
    tables = {name: table for part in page.parts for name, table in part.tables.items()}
    if as_json:
        rows = {name: table.to_dicts() for name, table in tables.items()}
        print_json({"finding": page.finding, "tables": rows, "report": out / "report.html"})
        return
    for table in tables.values():
        print_frame(table)
        print()
    print(page.finding, f"Report: {out / 'report.html'}", sep="\n")


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What run or compare wrote.")],
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Draw the report of stored results again."""
    page = offramp.write_report(folder, force=force)
    if as_json:
        print_json({"report": page})
    else:
        print(f"Report: {page}")


def _new_folder(subject: str) -> Path:
    """The random ending keeps apart two studies that start in the same second."""
    return Path("results", f"{Path(subject).stem}-{datetime.now():%Y%m%d-%H%M%S}-{token_hex(2)}")
