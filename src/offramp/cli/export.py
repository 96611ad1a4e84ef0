"""The command that hands a model to other programs."""

from pathlib import Path
from typing import Annotated

import typer

import offramp
from offramp.cli.common import Force, Json, print_json, print_table


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `offramp train`.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    layout: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Lends its options to a model trained on a log."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model's whole decision as one ONNX file, and list its inputs and outputs."""
    written = offramp.export(model, out, layout=layout, force=force)
    if as_json:
        print_json(written)
        return
    print(f"Wrote {out}: {written['kind']}, {written['bytes'] / 1000:,.1f} kB.")
    print(f"Options, in order: {', '.join(written['options'])}.")
    for side in ("inputs", "outputs"):
        rows = [
            (port["name"], port["type"], " × ".join(map(str, port["shape"])), port["meaning"])
            for port in written[side]
        ]
        print()
        print_table([side.capitalize(), "Type", "Shape", "Meaning"], rows, names=4)
