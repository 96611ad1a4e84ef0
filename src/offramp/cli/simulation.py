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

POLICY_HELP = "A built-in name, a model file, file.py:Name, or with arguments 'file.py:Name(0.9)'."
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
    changed = parse_settings(settings)
    summary = offramp.run(scenario, policy, settings=changed, seed=seed, out=out, force=force)
    if as_json:
        print_json(summary.shown())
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
        print(
            "95% finished within {delay_p95_s:.3g} s, 99% within {delay_p99_s:.3g} s".format(
                **summary
            )
        )
    world = offramp.load_scenario(scenario, changed)
    for key in [*["cost"] * bool(world.objective), *world.metrics]:
        print(f"{'Cost' if key == 'cost' else key} {summary[key]:.4g}")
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
        bool,
        typer.Option(
            "--bound", help="Add a lower bound on misses, and a planner that sees the future."
        ),
    ] = False,
    rank_by: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="Rank by this measure, or KEY:lower or KEY:higher.  [default: the objective]",
        ),
    ] = None,
    keep_tasks: Annotated[
        bool, typer.Option("--keep-tasks", help="Write every task's record too.")
    ] = False,
    out: Folder = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compare policies on the same tasks, and write a report."""
    from offramp.report.comparison_page import bound_notes, results_table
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
        rank_by=rank_by,
        keep_tasks=keep_tasks,
    )
    if as_json:
        keys = ("results", "left_out", "failures", "warnings", "rank_by")
        facts = {key: getattr(comparison, key) for key in keys}
        print_json(facts | {"finding": finding(comparison), "report": out / "report.html"})
    else:
        print_frame(results_table(comparison, brief=True))
        print("", *bound_notes(comparison), *comparison.warnings, finding(comparison), sep="\n")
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
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="Open at this value of a varied key. May be repeated."
        ),
    ] = None,
    policy: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Open on this policy. Give up to two.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Draw the report of stored results again."""
    page = offramp.write_report(
        folder, force=force, at=parse_settings(at, "--at"), pair=policy or ()
    )
    if as_json:
        print_json({"report": page})
    else:
        print(f"Report: {page}")


def _new_folder(subject: str) -> Path:
    """The random ending keeps apart two studies that start in the same second."""
    return Path("results", f"{Path(subject).stem}-{datetime.now():%Y%m%d-%H%M%S}-{token_hex(2)}")
