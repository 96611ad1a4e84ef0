"""ns-2 movement files, as SUMO's traceExporter, BonnMotion and setdest write them."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Floats
from offramp.formats.streams.opening import line_blocks
from offramp.formats.traces.samples import Samples
from offramp.messages.errors import InputError

#: Positions are worked out, not read, so a few lines could otherwise ask for any number.
MAX_SAMPLES = 100_000_000
_COMMAND = r"""(?x)^(?:\$ns_?\s+at\s+(?<time>\S+)\s+["{]\s*)?\\?\$node_?\((?<node>\w+)\)\s+
    (?:set\s+(?:X_\s+(?<to_x>[^\s"};]+)|Y_\s+(?<to_y>[^\s"};]+)|Z_\s+(?<to_z>[^\s"};]+))
      |setdest\s+(?<x>\S+)\s+(?<y>\S+)\s+(?<speed>[^\s"};]+))
    \s*(?<closing>["}])?\s*(?:;?\s*\#.*|;)?$"""
_NUMBERS = pl.col("time", "to_x", "to_y", "to_z", "x", "y", "speed")
_ABOUT_NODES = r"\$node|setdest|^\$ns_?\s+at\s*[^\"{]*$"
_JUMP_S = 1e-6
#: So many nodes may fill the first block of a recording before any has a second sample.
_CROWD = 10_000


def read_ns2(samples: Samples) -> None:
    samples.declare("m")
    blocks = _commands(samples.path)
    first = next(blocks)
    (_add_recorded if _is_recorded(first) else _add_scripted)(samples, chain([first], blocks))


def _commands(path: Path) -> Iterator[pl.DataFrame]:
    """Rows of node, time, x, y and speed, a block at a time.

    A jump has infinite speed, and nothing on the axis that it leaves. With no time, it is a start.
    """
    first_line = 1
    for block in line_blocks(path):
        lines = pl.Series(block.removesuffix("\n").split("\n")).str.strip_chars()
        about = (lines.str.contains(_ABOUT_NODES) & ~lines.str.starts_with("#")).arg_true()
        words = lines[about].str.extract_groups(_COMMAND).struct.unnest()
        figures = _NUMBERS.cast(pl.Float64, strict=False)
        sound = pl.all_horizontal(
            pl.col("node").is_not_null(),
            pl.col("time").is_null() == pl.col("closing").is_null(),
            pl.col("speed").cast(pl.Float64, strict=False).fill_null(0) >= 0,
            _NUMBERS.is_null() | figures.is_finite().fill_null(False),
        )
        if len(bad := about.filter(~words.select(sound).to_series())):
            raise InputError(
                f"{path}, line {first_line + bad[0]}: cannot read {lines[bad[0]][:80]!r}. Expected "
                'a line like $node_(0) set X_ 5.0 or $ns_ at 1.0 "$node_(0) setdest 5.0 8.0 2.5".'
            )
        first_line += len(lines)
        yield (
            words.with_columns(figures)
            .filter(pl.col("to_z").is_null())
            .select(
                "node",
                time=pl.coalesce("time", 0 * pl.col("speed")),  # a move with no time begins at once
                x=pl.coalesce("x", "to_x"),
                y=pl.coalesce("y", "to_y"),
                speed=pl.col("speed").fill_null(math.inf),
            )
        )


def _starts(commands: pl.DataFrame) -> pl.DataFrame:
    """Each node's starting place, or else where it first jumps to."""
    axes, untimed = pl.col("x", "y"), pl.col("time").is_null()
    placed = axes.filter(untimed).drop_nulls().last()
    jumped = axes.filter(pl.col("speed") == math.inf).drop_nulls().first()
    return commands.group_by("node", maintain_order=True).agg(placed.fill_null(jumped))


def _gaps_s(orders: pl.DataFrame) -> Floats:
    """The times between each node's commands."""
    gaps_s = orders.select(pl.col("time").diff().over("node")).to_series()
    return gaps_s.filter(gaps_s > 0).to_numpy()


def _is_recorded(commands: pl.DataFrame) -> bool:
    """Whether each command is a sample, as SUMO's traceExporter writes them.

    A node's first order then names the place where it already is, and the rest come evenly.
    """
    orders, starts = commands.drop_nulls("time"), _starts(commands)
    firsts, gaps_s = orders.unique("node", keep="first"), _gaps_s(orders)
    return bool(
        firsts.join(starts, on=starts.columns).height == firsts.height >= starts.height - 1
        and orders["speed"].is_finite().all()
        and (len(gaps_s) > 1 or firsts.height > _CROWD)
        and np.isclose(gaps_s, np.median(gaps_s) if len(gaps_s) else 0).sum() >= 0.9 * len(gaps_s)
    )


def _add_recorded(samples: Samples, blocks: Iterable[pl.DataFrame]) -> None:
    """A vehicle is there from its first sample to its last, as in the exporter's activity file."""
    first_s, last_s = math.inf, 0.0
    for commands in blocks:
        orders = commands.drop_nulls("time")
        time_s, x, y = orders.select("time", "x", "y").to_numpy().T
        samples.add(orders["node"], samples.usual_kind, time_s, x, y)
        first_s, last_s = time_s.min(initial=first_s), time_s.max(initial=last_s)
    if first_s < last_s / 10:  # the script has no empty steps, and ns-2's clock starts at 0
        samples.timeline.add(np.zeros(1))


def _add_scripted(samples: Samples, blocks: Iterable[pl.DataFrame]) -> None:
    """As in ns-2, every node is there from time 0 until the last move of any ends."""
    path, kept, commands = samples.path, samples.timeline, pl.concat(blocks)
    orders = commands.drop_nulls("time").sort("time", maintain_order=True)
    if orders.is_empty():
        raise InputError(f"{path} is an empty trace: no node is ever given a timed command.")
    routes, by_node = {}, orders.partition_by("node", as_dict=True, include_key=False)
    for name, x, y in _starts(commands).iter_rows():
        if None in (x, y):
            raise InputError(
                f"{path}: node {name} has no starting place. "
                f"Add the lines $node_({name}) set X_ ... and $node_({name}) set Y_ ..."
            )
        routes[name] = _corners(x, y, by_node[name,].rows() if (name,) in by_node else [])
    end_s = min(max(corners[-1, 0] for corners in routes.values()), kept.end_s)
    begin_s, gaps_s = max(kept.begin_s, 0.0), _gaps_s(orders)
    period_s = round(float(np.clip(np.median(gaps_s), 0.1, 1.0)), 2) if len(gaps_s) else 1.0
    period_s = max(period_s, samples.options.every_s or 0)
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


def _corners(x: float, y: float, orders: list[tuple[float, float, float, float]]) -> Floats:
    """Rows of time, x and y, between which a node moves evenly. Each order ends the last."""
    corners = [(0.0, x, y)]
    ends_s = [order[0] for order in orders[1:]] + [math.inf]
    for (time_s, to_x, to_y, speed), end_s in zip(orders, ends_s, strict=False):
        if speed == math.inf:
            while corners and corners[-1][0] > time_s - _JUMP_S:
                corners.pop()
            if corners:
                corners.append((time_s - _JUMP_S, x, y))
            x, y = (x if to_x is None else to_x), (y if to_y is None else to_y)
        corners.append((time_s, x, y))
        if 0 < speed < math.inf and (needed_s := math.hypot(to_x - x, to_y - y) / speed):
            share = min(1.0, (end_s - time_s) / needed_s)
            x, y = x + share * (to_x - x), y + share * (to_y - y)
            corners.append((min(time_s + needed_s, end_s), x, y))
    return np.array(corners)
