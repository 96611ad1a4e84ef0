"""The commands that take a model to the vehicle."""

from pathlib import Path
from typing import Annotated

import typer

import offramp
from offramp.cli.common import Force, Json, print_json, print_table

LentLayout = Annotated[
    Path | None,
    typer.Option(metavar="MODEL", help="Lends its options to a model trained on a log."),
]
Fallback = Annotated[
    str | None, typer.Option(metavar="OPTION", help="To take when the model cannot decide.")
]
MinSuccess = Annotated[
    float | None, typer.Option(help="Below this predicted chance, a predictor takes the fallback.")
]
Explore = Annotated[float, typer.Option(help="The share of tasks that take a random option.")]


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `offramp train`.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="An .onnx file, or a .h file for C and C++.")
    ],
    client: Annotated[
        bool, typer.Option("--client", help="Write the whole client, as a .h file always is.")
    ] = False,
    vectors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the client's test vectors.")
    ] = None,
    layout: LentLayout = None,
    fallback: Fallback = None,
    min_success: MinSuccess = None,
    explore: Explore = 0.0,
    stale_after_s: Annotated[
        float | None, typer.Option(help="The age at which a broadcast no longer counts.")
    ] = None,
    give_up_after_s: Annotated[
        float, typer.Option(help="When a task that was never reported counts as failed.")
    ] = 10.0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model's decision, or its whole client, as one file for other programs."""
    written = offramp.export(
        model,
        out,
        layout=layout,
        client=client,
        vectors=vectors,
        fallback=fallback,
        min_success=min_success,
        explore=explore,
        stale_after_s=stale_after_s,
        give_up_after_s=give_up_after_s,
        force=force,
    )
    if as_json:
        print_json(written)
        return
    what = f"the whole client of {written['model']}" if "calls" in written else written["kind"]
    print(f"Wrote {out}: {what}, {written['bytes'] / 1000:,.1f} kB.")
    if vectors:
        print(f"Wrote {vectors}: its test vectors.")
    print(f"Options, in order: {', '.join(written['options'])}.")
    for side in ("inputs", "outputs") if "inputs" in written else ():
        rows = [
            (port["name"], port["type"], " × ".join(map(str, port["shape"])), port["meaning"])
            for port in written[side]
        ]
        print()
        print_table([side.capitalize(), "Type", "Shape", "Meaning"], rows, names=4)


def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model to judge.")],
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Logs of another policy.")],
    layout: LentLayout = None,
    fallback: Fallback = None,
    min_success: MinSuccess = None,
    explore: Explore = 0.0,
    deadline_s: Annotated[
        float | None, typer.Option(help="One deadline, for a log that has only delays.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Estimate what a model would have missed, from logs with each choice's probability."""
    found = offramp.evaluate(
        model,
        logs,
        layout=layout,
        fallback=fallback,
        min_success=min_success,
        explore=explore,
        options=offramp.LogOptions(deadline_s=deadline_s),
    )
    if as_json:
        print_json(found)
        return
    (low, high), (least, most) = found["missed_ci"], found["change_ci"]
    print(
        f"{found['model']} would miss {found['missed_pct']:.2f}% (95%: {low:.2f} to {high:.2f}).\n"
        f"The log missed {found['logged_missed_pct']:.2f}%, so the change is "
        f"{found['change_pct']:+.2f} points (95%: {least:+.2f} to {most:+.2f}).\n"
        f"Its {found['tasks']:,} tasks are worth "
        f"{found['effective_tasks']:,.0f} of the model's own.\n"
    )
    shares = [
        (name, *(f"{pct:.1f}" for pct in own.values())) for name, own in found["options"].items()
    ]
    print_table(["Option", "Logged %", "Model %"], shares)
    for warning in found["warnings"]:
        print(f"\nWarning: {warning}")
