"""Graphs from TOML, DOT, node-link JSON and ONNX files."""

import json
import tomllib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from offramp.files.inputs import reading, stamp
from offramp.graphs.attributes import Arc, Attributes, interpret, interpret_listed
from offramp.graphs.graph import START, Edge, Graph, Subtask, build_graph
from offramp.messages.errors import InputError, suggest

MAX_TEXT_BYTES = 20_000_000
Parts = tuple[dict[str, Subtask], list[Edge]]


def read_parts(path: Path, dims: Mapping[str, int]) -> Parts:
    if not reading(path).is_file():
        raise InputError("there is no such file.")
    return _read(path, tuple(dims.items()), stamp(path))


def adjusted(parts: Parts, pinned: Collection[str], input_kb: float | None) -> Graph:
    """With more subtasks pinned, and with the inputs scaled to a total size."""
    subtasks, edges = parts
    for name in set(pinned) - subtasks.keys():
        raise InputError(f"there is no subtask '{name}' to pin. {suggest(name, subtasks)}")
    subtasks = subtasks | {name: subtasks[name]._replace(pinned=True) for name in pinned}
    if input_kb is not None:
        total_kb = sum({edge.data: edge.kb for edge in edges if edge.source == START}.values())
        if not total_kb:
            raise InputError("input_kb is the size of the graph's inputs, and it has none.")
        edges = [
            edge._replace(kb=edge.kb * input_kb / total_kb) if edge.source == START else edge
            for edge in edges
        ]
    return build_graph(subtasks, edges)


@lru_cache(maxsize=128)
def _read(path: Path, dims: tuple[tuple[str, int], ...], _stamp: Sequence[int]) -> Parts:
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        try:
            from offramp.graphs.networks import read_network
        except ModuleNotFoundError:
            raise InputError("it needs onnx. Install that: pip install 'offramp[onnx]'") from None
        return read_network(path, dict(dims))
    if dims:
        raise InputError("dims are for ONNX networks. Leave them out.")
    if suffix not in (".toml", ".dot", ".gv", ".json"):
        raise InputError("a graph's file ends in .toml, .dot, .gv, .json or .onnx.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"it is over {MAX_TEXT_BYTES // 10**6} MB, too large for a graph.")
    if suffix == ".json":
        return interpret(*_node_link(path))
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None
    return interpret_listed(_toml(text)) if suffix == ".toml" else interpret(*_dot(text))


def _toml(text: str) -> dict[str, Attributes]:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}.") from None
    match table:
        case {"subtasks": dict(nodes), **others} if not others:
            if all(isinstance(node, dict) for node in nodes.values()):
                return nodes
    raise InputError("a graph's TOML file has a table [subtasks.NAME] for each, and nothing else.")


def _dot(text: str) -> tuple[dict[str, Attributes], list[Arc]]:
    import pygraphviz  # slow to import

    try:
        graph = pygraphviz.AGraph().from_string(text)
    except ValueError:
        raise InputError("it is not valid DOT.") from None
    if not graph.directed:
        raise InputError("its edges have no direction. Write a digraph, with edges a -> b.")
    nodes = {str(node): _given(node.attr) for node in graph.iternodes()}
    return nodes, [(str(edge[0]), str(edge[1]), _given(edge.attr)) for edge in graph.iteredges()]


def _given(attributes: Any) -> Attributes:
    """Graphviz gives an empty value to whatever lacks an attribute that another has."""
    return {key: value for key, value in attributes.to_dict().items() if value}


def _node_link(path: Path) -> tuple[dict[str, Attributes], list[Arc]]:
    try:
        table = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}.") from None
    try:
        listed = [(str(node["id"]), _stated(node)) for node in table["nodes"]]
        links = table.get("edges", table.get("links", []))
        arcs: list[Arc] = [(str(one["source"]), str(one["target"]), _stated(one)) for one in links]
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            'it is no node-link graph. That has "nodes", each with an "id", and "edges" or "links",'
            ' each with a "source" and a "target".'
        ) from None
    if table.get("directed") is False:
        raise InputError("its edges have no direction. Save a directed graph.")
    for name, uses in Counter(name for name, _ in listed).most_common(1):
        if uses > 1:
            raise InputError(f"{uses} nodes are called '{name}'. Give each its own id.")
    return dict(listed), arcs


def _stated(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}
