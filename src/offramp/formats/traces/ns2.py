"""ns-2 movement files, as SUMO's traceExporter, BonnMotion and setdest write them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.streams.opening import line_blocks
from offramp.formats.traces.samples import Samples
from offramp.messages.errors import InputError

#: Positions are worked out, not read, so a few lines could otherwise ask for any number.
MAX_SAMPLES = 100_000_000
_COMMAND = re.compile(
    r"""(?:\$ns_?\s+at\s+(?P<time>\S+)\s+["{]\s*)?\\?\$node_?\((?P<node>\w+)\)\s+
    (?:set\s+(?P<axis>[XYZ])_\s+(?P<value>[^\s"};]+)
      |setdest\s+(?P<x>\S+)\s+(?P<y>\S+)\s+(?P<speed>[^\s"};]+))
    \s*(?(time)["}])\s*(?:;?\s*\#.*|;)?""",
    re.VERBOSE,
)
_ABOUT_NODES = re.compile(r"\$node|setdest|^\$ns_?\s+at\s*[^\"{]*$")
_JUMP_S = 1e-6
_LINES_AT_ONCE = 50_000


@dataclass
class _Node:
    start: dict[str, float] = field(default_factory=dict)
    orders: list[tuple[float, float, float, float]] = field(default_factory=list)
    """Time, x, y and speed. A jump has infinite speed, and NaN on the axis that it leaves."""


def read_ns2(samples: Samples) -> None:
    samples.declare("m")
    parts = _read_parts(samples.path)
    first = next(parts)
    (_add_recorded if _is_recorded(first) else _add_scripted)(samples, chain([first], parts))


def _is_recorded(nodes: dict[str, _Node]) -> bool:
    """Whether each command is a sample, as SUMO's traceExporter writes them.

    A node's first order then names the place where it already is, and the rest come evenly.
    """
    ordered = [node for node in nodes.values() if node.orders]
    gaps_s = _gaps_s(ordered)
    return (
        len(ordered) >= len(nodes) - 1
        and all(n.orders[0][1:3] == (n.start.get("X"), n.start.get("Y")) for n in ordered)
        and all(order[3] < math.inf for node in ordered for order in node.orders)
        and (len(gaps_s) > 1 or len(ordered) > _LINES_AT_ONCE / 5)
        and np.isclose(gaps_s, np.median(gaps_s) if len(gaps_s) else 0).sum() >= 0.9 * len(gaps_s)
    )


def _add_recorded(samples: Samples, parts: Iterable[dict[str, _Node]]) -> None:
    """A vehicle is there from its first sample to its last, as in the exporter's activity file."""
    first_s, last_s = math.inf, 0.0
    for nodes in parts:
        ids = pl.Series([name for name in nodes for _ in nodes[name].orders], dtype=pl.String)
        orders = [order for node in nodes.values() for order in node.orders]
        time_s, x, y, _ = np.reshape(orders, (-1, 4)).T.copy()
        samples.add(ids, samples.usual_kind, time_s, x, y)
        first_s, last_s = time_s.min(initial=first_s), time_s.max(initial=last_s)
    if first_s < last_s / 10:  # the script has no empty steps, and ns-2's clock starts at 0
        samples.add_steps(np.zeros(1))


def _add_scripted(samples: Samples, parts: Iterable[dict[str, _Node]]) -> None:
    """As in ns-2, every node is there from time 0 until the last move of any ends."""
    path, kept = samples.path, samples.selection
    nodes: dict[str, _Node] = defaultdict(_Node)
    for name, node in chain.from_iterable(part.items() for part in parts):
        nodes[name].start = node.start | nodes[name].start
        nodes[name].orders += node.orders
    if not any(node.orders for node in nodes.values()):
        raise InputError(f"{path} is an empty trace: no node is ever given a timed command.")
    routes = {name: _corners(path, name, node) for name, node in nodes.items()}
    end_s = min(max(corners[-1, 0] for corners in routes.values()), kept.end_s)
    begin_s, gaps_s = max(kept.begin_s, 0.0), _gaps_s(nodes.values())
    period_s = round(float(np.clip(np.median(gaps_s), 0.1, 1.0)), 2) if len(gaps_s) else 1.0
    period_s = max(period_s, kept.every_s or 0)
    if len(routes) * (end_s - begin_s) > MAX_SAMPLES * period_s:
        raise InputError(
            f"{path} moves its nodes until {end_s:g} s, which takes over {MAX_SAMPLES:,} samples, "
            "the limit. Look for a slipped time or a speed near zero, or pass --end."
        )
    steps = np.arange(math.ceil(begin_s / period_s - 1e-6), int(end_s / period_s + 1e-6) + 1)
    time_s = (period_s * steps.astype(float)).round(9)
    for name, corners in routes.items():
        x, y = (np.interp(time_s, corners[:, 0], corners[:, axis]) for axis in (1, 2))
        samples.add(pl.repeat(name, len(time_s), eager=True), samples.usual_kind, time_s, x, y)


def _read_parts(path: Path) -> Iterator[dict[str, _Node]]:
    """What each stretch of the file says of each node."""
    lines = chain.from_iterable(block.removesuffix("\n").split("\n") for block in line_blocks(path))
    numbered = enumerate(map(str.strip, lines), 1)
    while stretch := list(islice(numbered, _LINES_AT_ONCE)):
        nodes: dict[str, _Node] = defaultdict(_Node)
        for number, line in stretch:
            if line.startswith("#") or not _ABOUT_NODES.search(line):
                continue
            try:
                _obey(line, nodes)
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: cannot read {line[:80]!r}. Expected a line like "
                    '$node_(0) set X_ 5.0 or $ns_ at 1.0 "$node_(0) setdest 5.0 8.0 2.5".'
                ) from None
        yield nodes


def _obey(line: str, nodes: dict[str, _Node]) -> None:
    if not (command := _COMMAND.fullmatch(line)):
        raise ValueError(line)
    time_s, value, x, y, speed = (
        float(command[name] or 0) for name in ("time", "value", "x", "y", "speed")
    )
    if not math.isfinite(time_s + value + x + y + speed) or speed < 0:
        raise ValueError(line)
    node, axis = nodes[command["node"]], command["axis"]
    if not axis:
        node.orders.append((time_s, x, y, speed))
    elif not command["time"]:
        node.start[axis] = value
    elif axis != "Z":
        x, y = (value, math.nan) if axis == "X" else (math.nan, value)
        node.orders.append((time_s, x, y, math.inf))
        node.start.setdefault(axis, value)


def _corners(path: Path, name: str, node: _Node) -> Floats:
    """Rows of time, x and y, between which the node moves evenly. Each order ends the last."""
    node.orders.sort(key=lambda order: order[0])
    if not node.start.keys() >= {"X", "Y"}:
        raise InputError(
            f"{path}: node {name} has no starting place. "
            f"Add the lines $node_({name}) set X_ ... and $node_({name}) set Y_ ..."
        )
    x, y = node.start["X"], node.start["Y"]
    corners = [(0.0, x, y)]
    ends_s = [order[0] for order in node.orders[1:]] + [math.inf]
    for (time_s, to_x, to_y, speed), end_s in zip(node.orders, ends_s, strict=False):
        if speed == math.inf:
            while corners and corners[-1][0] > time_s - _JUMP_S:
                corners.pop()
            if corners:
                corners.append((time_s - _JUMP_S, x, y))
            x, y = (x if math.isnan(to_x) else to_x), (y if math.isnan(to_y) else to_y)
        corners.append((time_s, x, y))
        if 0 < speed < math.inf and (needed_s := math.hypot(to_x - x, to_y - y) / speed):
            share = min(1.0, (end_s - time_s) / needed_s)
            x, y = x + share * (to_x - x), y + share * (to_y - y)
            corners.append((min(time_s + needed_s, end_s), x, y))
    return np.array(corners)


def _gaps_s(nodes: Iterable[_Node]) -> Floats:
    """The times between each node's commands."""
    gaps_s = np.concatenate([[], *(np.diff([o[0] for o in node.orders]) for node in nodes)])
    return gaps_s[gaps_s > 0]
