"""From nodes and edges with attributes, as TOML, DOT and JSON hold them, to a graph."""

import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any

from offramp.graphs.graph import END, START, Edge, Subtask, check_size
from offramp.messages.errors import InputError, suggest

Attributes = Mapping[str, Any]
Arc = tuple[str, str, Attributes]

NODE_KEYS = ("work_gi", "input_kb", "output_kb", "result_kb", "pinned")
#: MRLCO's files give a node's input in bytes, and leave its work to this rule.
INSTRUCTIONS_PER_BYTE = 1000
#: Of kB or billions of instructions. More is a slipped unit.
LARGEST = 1e7
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def interpret(
    nodes: Mapping[str, Attributes], arcs: Sequence[Arc]
) -> tuple[dict[str, Subtask], list[Edge]]:
    check_size(list(nodes), len(arcs))
    keys = {key for attributes in nodes.values() for key in attributes}
    if "size" in keys and "work_gi" not in keys:
        nodes, arcs = _from_daggen(nodes, arcs, with_results="expect_size" in keys)
    subtasks, edges, sources = {}, [], {source for source, _, _ in arcs}
    for name, given in nodes.items():
        what = f"the subtask '{name}'"
        _refuse_near_misses(given, NODE_KEYS, what)
        if (pinned := _TRUTH.get(_text(given.get("pinned", False)).lower())) is None:
            raise InputError(f"{what} has pinned = {given['pinned']}. Use true or false.")
        subtasks[name] = Subtask(_amount(given, "work_gi", what), pinned)
        if "input_kb" in given:
            edges.append(Edge(START, name, _amount(given, "input_kb", what), data=name))
        if "result_kb" in given:
            edges.append(Edge(name, END, _amount(given, "result_kb", what)))
        elif "output_kb" in given and name not in sources:
            edges.append(Edge(name, END, _amount(given, "output_kb", what)))
    for source, target, given in arcs:
        what = f"the edge from '{source}' to '{target}'"
        _refuse_near_misses(given, ("size_kb",), what)
        if "size_kb" in given or source not in nodes:
            kb = _amount({"size_kb": 0} | dict(given), "size_kb", what)
        else:
            kb = _amount(nodes[source], "output_kb", f"'{source}', which '{target}' waits for,")
        edges.append(Edge(source, target, kb, given.get("data")))
    return subtasks, edges


def interpret_listed(nodes: Mapping[str, Attributes]) -> tuple[dict[str, Subtask], list[Edge]]:
    """As TOML has them: each names those that it comes `after`."""
    arcs: list[Arc] = []
    for name, given in nodes.items():
        for key in given.keys() - {*NODE_KEYS, "after"}:
            hint = suggest(key, [*NODE_KEYS, "after"])
            raise InputError(f"the subtask '{name}' has the unknown key '{key}'. {hint}")
        after = given.get("after", [])
        arcs += [
            (str(first), name, {}) for first in (after if isinstance(after, list) else [after])
        ]
    return interpret(nodes, arcs)


def _from_daggen(
    nodes: Mapping[str, Attributes], arcs: Sequence[Arc], *, with_results: bool
) -> tuple[dict[str, Attributes], list[Arc]]:
    """A node's `size` is its work, or with `expect_size` its input, and then edges only order."""

    def node(name: str, given: Attributes) -> Attributes:
        size = _amount(given, "size", f"the subtask '{name}'", 1e15)
        if not with_results:
            return {**given, "work_gi": size / 1e9}
        result_kb = _amount(given, "expect_size", f"the subtask '{name}'", 1e15) / 1000
        work_gi = size * INSTRUCTIONS_PER_BYTE / 1e9
        return {**given, "work_gi": work_gi, "input_kb": size / 1000, "result_kb": result_kb}

    def arc(source: str, target: str, given: Attributes) -> Arc:
        what = f"the edge from '{source}' to '{target}'"
        size = 0 if with_results else _amount(given, "size", what, 1e15)
        return source, target, {"size_kb": size / 1000}

    return {name: node(name, given) for name, given in nodes.items()}, [arc(*one) for one in arcs]


def _amount(given: Attributes, key: str, what: str, largest: float = LARGEST) -> float:
    if key not in given:
        raise InputError(f"{what} has no {key}. Give it one, even if that is 0.")
    try:
        value = float(_text(given[key]))
    except ValueError:
        value = math.nan
    if not 0 <= value <= largest:
        raise InputError(
            f"{what} has {key} = {given[key]!s:.40}. Give a number from 0 to {largest:g}."
        )
    return value


def _text(value: Any) -> str:
    """What has come through pydot keeps its quotes."""
    return str(value).strip().strip('"')


def _refuse_near_misses(given: Attributes, known: tuple[str, ...], what: str) -> None:
    """Other attributes, such as a colour, are for other programs."""
    for key in given.keys() - {*known, "size"}:
        if meant := _nearly(str(key).lower(), known):
            raise InputError(f"{what} has '{key}', which is unknown. Did you mean '{meant[0]}'?")


@cache
def _nearly(key: str, known: tuple[str, ...]) -> list[str]:
    return get_close_matches(key, known, 1, cutoff=0.7)
