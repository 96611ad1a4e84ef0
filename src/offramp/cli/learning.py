"""The commands that learn: collect, train and predict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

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
from offramp.cli.trace_options import TimeFormat

TableOut = Annotated[Path, typer.Option(metavar="TABLE", help="A .parquet, .csv or .tsv to write.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]


def column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


RouteColumn = Annotated[str | None, column("The route taken.")]
ResultColumn = Annotated[str | None, column("Success or failure.")]
DelayColumn = Annotated[str | None, column("The delay, blank if never finished.")]
SentColumn = Annotated[str | None, column("When it was sent, in place of a delay.")]
ReceivedColumn = Annotated[str | None, column("When its reply came.")]
LostValues = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A delay that marks a lost task. May be repeated."),
]
SuccessValues = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A result that means success. May be repeated."),
]
DelayUnit = Annotated[str | None, typer.Option(metavar="UNIT", help="s, ms or us.")]


def collect(
    scenario: ScenarioName,
    out: TableOut,
    vary: Sweeps = None,
    settings: Settings = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Let this model choose most routes.")
    ] = None,
    episodes: Annotated[int, typer.Option(help="Short runs, of up to about 4,000 tasks.")] = 30,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Simulate with routes drawn at random, and write what each task saw and how it ended."""
    sweep = {"vary": parse_sweeps(vary), "settings": parse_settings(settings)}
    counts = offramp.collect(
        scenario,
        **sweep,
        model=model,
        episodes=episodes,
        seed=seed,
        out=out,
        force=force,
        counts=True,
    )
    routes = dict(counts.drop("run").group_by("route").sum().sort("route").iter_rows())
    tasks, runs = sum(routes.values()), counts["run"].n_unique()
    if as_json:
        print_json({"rows": tasks, "runs": runs, "routes": routes, "out": out})
        return
    shares = ", ".join(f"{rows:,} {route}" for route, rows in routes.items())
    print(f"Wrote {out}: {tasks:,} tasks from {runs} runs ({shares}).")


def train(
    sources: Annotated[
        list[str], typer.Argument(metavar="SCENARIO|TABLE...", help="A scenario, or logs.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="dmnet, fgcnn, svm, mlp, best, or a learned policy.")
    ] = "dmnet",
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Change a setting of the model. May be repeated."),
    ] = None,
    distil: Annotated[
        bool, typer.Option("--distil", help="Write a small, quick network that imitates the model.")
    ] = False,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="Score on this. May be repeated.")
    ] = None,
    deadline_s: Annotated[float | None, typer.Option(help="A longer delay is a failure.")] = None,
    features: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The columns to predict from.")
    ] = None,
    group: Annotated[str | None, column("Hold out whole groups of this.")] = None,
    route_column: RouteColumn = None,
    result_column: ResultColumn = None,
    delay_column: DelayColumn = None,
    sent_column: SentColumn = None,
    received_column: ReceivedColumn = None,
    lost_value: LostValues = None,
    success_value: SuccessValues = None,
    delay_unit: DelayUnit = None,
    time_column: Annotated[str | None, column("Puts the rows in order.")] = None,
    time_format: TimeFormat = None,
    vary: Sweeps = None,
    settings: Settings = None,
    rounds: Annotated[
        int | None, typer.Option(help="Rounds under the trained policy.  [default: 3]")
    ] = None,
    episodes: Annotated[int | None, typer.Option(help="Runs in a round.  [default: 30]")] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train a model on logs of past offloads, or in the simulator."""
    named = None if features is None else list(filter(None, map(str.strip, features.split(","))))
    options = offramp.LogOptions(
        features=named,
        route=route_column,
        result=result_column,
        delay=delay_column,
        delay_unit=delay_unit,
        time=time_column,
        group=group,
        deadline_s=deadline_s,
        sent=sent_column,
        received=received_column,
        lost_values=lost_value or (),
        success_values=success_value or (),
        time_format=time_format,
    )
    sizes = {k: v for k, v in {"rounds": rounds, "episodes": episodes}.items() if v is not None}
    trained = offramp.train(
        sources,
        model,
        params=parse_settings(param, "--param"),
        seed=seed,
        distil=distil,
        test=test or (),
        options=options,
        vary=parse_sweeps(vary),
        settings=parse_settings(settings),
        schedule=offramp.Schedule(**sizes) if sizes else None,
        out=out,
        force=force,
    )
    if predicts := isinstance(trained, offramp.Predictor):
        facts = {"features": trained.features, **trained.card}
    else:
        facts = dict(trained.metadata)
    if as_json:
        print_json({"model": trained.kind, "routes": {}, **facts, "out": out})
        return
    if predicts:
        _print_card(facts)
    print(f"Wrote {out}.")


def predict(
    model: Annotated[Path, typer.Argument(help="A file that `offramp train` wrote.")],
    table: Annotated[Path, typer.Argument(help="Rows with the model's features.")],
    out: TableOut,
    route_column: RouteColumn = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Add each row's predicted chance of success and delay to a table."""
    scored = offramp.predict(model, table, route_column=route_column, out=out, force=force)
    added = [name for name in scored.columns if name.startswith("predicted_")]
    outside = scored["outside_training"].sum()
    if as_json:
        print_json({"rows": len(scored), "columns": added, "outside_training": outside, "out": out})
    else:
        print(f"Wrote {out}: {len(scored):,} rows, with {', '.join(added)}.")


def _print_card(card: Mapping[str, Any]) -> None:
    import polars as pl

    from offramp.learning.card import MEASURES
    from offramp.report.calibration import card_rows

    print(f"Features: {', '.join(card['features'])}")
    if columns := card.get("columns"):
        print("Read as:", ", ".join(f"{role} = {name}" for role, name in columns.items()))
    if unused := card.get("unused_columns"):
        print("Not used:", ", ".join(f"{name} ({reason})" for name, reason in unused.items()))
    if "round_kept" in card:
        tasks, rounds = card["simulated_tasks"], card["schedule"]["rounds"]
        print(f"Simulated {tasks:,} tasks, and kept round {card['round_kept']} of 0 to {rounds}.")
    print(f"Scored on {card['held_out']}, held out from training:\n")
    print_frame(pl.DataFrame(card_rows(card)))
    if teacher := card.get("teacher"):
        print(f"\nIts teacher, {teacher['model']}, on the same rows:\n")
        rows = [
            {"Route": route, **{MEASURES[name]: value for name, value in own["teacher"].items()}}
            for route, own in card["routes"].items()
            if "teacher" in own
        ]
        print_frame(pl.DataFrame(rows))
    print("", *(f"Note: {note}" for note in card["notes"]), sep="\n")
