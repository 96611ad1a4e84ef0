"""`offramp plan`."""

from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

import typer

import offramp
from offramp.cli.common import Force, Json, pairs, print_json, print_table
from offramp.messages.errors import InputError

if TYPE_CHECKING:
    from offramp.commands.plan import Plan


def plan(
    graphs: Annotated[
        list[Path], typer.Argument(metavar="GRAPH...", help="TOML, DOT, node-link JSON or ONNX.")
    ],
    vehicle_gips: Annotated[float, typer.Option(help="Speed of the vehicle's processor.")] = 20,
    server_gips: Annotated[float, typer.Option(help="Speed of the server's one core.")] = 200,
    link_mbps: Annotated[float, typer.Option(help="Rate of the link, each way.")] = 50,
    latency_s: Annotated[float, typer.Option(help="Added to every transfer.")] = 0,
    policy: Annotated[
        list[str] | None,
        typer.Option(help="May be repeated. Left out: local, edge, heft and planner."),
    ] = None,
    pin: Annotated[
        list[str] | None,
        typer.Option(metavar="SUBTASK", help="Keep it on the vehicle. May be repeated."),
    ] = None,
    input_kb: Annotated[
        float | None, typer.Option(help="Size of the inputs, if they are sent in a smaller form.")
    ] = None,
    dim: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="A length that a network's input leaves open."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for a Gantt chart and a chart of the best cut.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Find where to run each part of a task graph or a neural network."""
    from offramp.commands.plan import POLICIES

    lengths = pairs("--dim", dim)
    for name in (name for name, text in lengths.items() if not text.isdecimal()):
        raise InputError(f"--dim {name} needs a whole number.")
    plans = offramp.plan(
        graphs,
        list(dict.fromkeys(policy or POLICIES)),
        vehicle_gips=vehicle_gips,
        server_gips=server_gips,
        link_mbps=link_mbps,
        latency_s=latency_s,
        pinned=pin or (),
        input_kb=input_kb,
        dims={name: int(text) for name, text in lengths.items()},
        out=out,
        force=force,
    )
    # Seeking the cut at ten rates takes ten plans, so it is not done for many graphs unasked.
    swept = plans if out or len(plans) == 1 else []
    if as_json:
        results = [{"graph": one.name} | s.as_dict() for one in plans for s in one.schedules]
        print_json(
            {"results": results, "cuts": [row for one in swept for row in _cuts(one)], "out": out}
        )
        return
    rows = [
        [one.name, each.policy, each.cut, _figure(each.makespan_s), _figure(each.energy_j)]
        for one in plans
        for each in one.schedules
    ]
    print_table(["graph", "policy", "placement", "makespan (s)", "energy (J)"], rows, names=3)
    if len(plans) == 1:
        _describe(plans[0])
    print(f"\nWrote the charts to {out}." if out else "\nFor a Gantt chart, add --out FOLDER.")


def _cuts(one: "Plan") -> list[dict[str, Any]]:
    return [
        {"graph": one.name, "link_mbps": mbps, "cut": row[-1].cut} | row[-1].as_dict()
        for mbps, row in one.by_rate.items()
    ]


def _describe(one: "Plan") -> None:
    placement = one.best.as_dict()["placement"]
    print(f"\nBy {one.best.policy}:")
    for place in ("vehicle", "server"):
        names = ", ".join(name for name, at in placement.items() if at == place)
        print(f"  on the {place}: {shorten(names, 400, placeholder=' …') or 'nothing'}")
    print()
    rows = [
        [row["cut"], _figure(row["link_mbps"]), _figure(row["makespan_s"])] for row in _cuts(one)
    ]
    print_table(["best cut", "link (Mbit/s)", "makespan (s)"], rows)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
