"""`offramp check`."""

from pathlib import Path
from typing import Annotated

import typer

from offramp.cli.common import Force, Json, ScenarioName, Settings, parse_settings, print_json


def check(
    scenario: ScenarioName,
    settings: Settings = None,
    map_file: Annotated[
        Path | None,
        typer.Option("--map", metavar="FILE", help="Draw coverage and rates as PNG, PDF or SVG."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Say what a scenario was understood to mean, and warn of what looks wrong."""
    from offramp.checks.scenario import check
    from offramp.files.outputs import claim

    with claim(map_file, force=force, inputs=[scenario]):
        checked = check(scenario, parse_settings(settings))
        if map_file:
            from offramp.report.map import draw_map

            draw_map(checked, map_file, force=force)
    if as_json:
        print_json(checked.as_dict() | {"map": map_file})
    else:
        print(checked, *([f"Wrote {map_file}."] if map_file else []), sep="\n")
