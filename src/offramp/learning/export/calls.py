"""A whole client's calls as graphs, and all of them in one ONNX graph."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from offramp.learning.export import client
from offramp.learning.export import tracing as xp
from offramp.learning.export.graph import Output, onnx_graph
from offramp.learning.export.interface import Signature, signatures
from offramp.learning.export.interpreter import interpret
from offramp.learning.export.records import View, numbers, packed, size
from offramp.learning.export.state import State, state_shape
from offramp.learning.export.tracing import Value
from offramp.runtime.model import Model

_MEANINGS = {
    "call": "0 to hear, 1 to choose and 2 to report.",
    "time_s": "The reading of a steady clock.",
    "state": "Zeros at first, and then the last call's next_state.",
    "given": "The call's numbers, as the metadata lists them. NaN for one that is left out.",
    "next_state": "The state for the next call.",
    "answer": "The call's answer, as the metadata lists it.",
}
#: What each call answers to a time that is not finite. Its other numbers are 0.
_REFUSAL = {"option": -1, "unit": -1, "trouble": client.BAD_REQUESTS}


class Call(NamedTuple):
    """Its values are made of the arguments `state`, `time_s` and `given`."""

    signature: Signature
    next_state: Value
    answer: Value


def trace_calls(model: Model, give_up_after_s: float) -> dict[str, Call]:
    calls, known = {}, signatures(model)
    broadcast = known["hear"].given
    shape = state_shape(model, broadcast)
    for name, signature in known.items():
        before, time_s = _argument("state", [size(shape)]), _argument("time_s", [])
        # Reshaping makes a runtime refuse a vector of another length.
        given = View(signature.given, _argument("given", ["given"]).reshape(size(signature.given)))
        state = State(shape, before, broadcast, give_up_after_s)
        answer = packed(interpret(getattr(client, name), model, state, time_s, given))
        timed = abs(time_s) < np.inf
        refusal = [_REFUSAL.get(field, 0) for field, _ in numbers(signature.answer)]
        after = xp.where(timed, state.vector(), before)
        calls[name] = Call(signature, after, xp.where(timed, answer, refusal))
    return calls


def one_graph(calls: dict[str, Call]) -> onnx.GraphProto:
    """The input `call` says which of them runs."""
    state_size = calls["choose"].next_state.shape

    def results(prefix: str) -> list[Value]:
        shapes = {"next_state": state_size, "answer": ["answer"]}
        return [_argument(name, shape, prefix) for name, shape in shapes.items()]

    def branch(name: str) -> onnx.GraphProto:
        pairs = zip(results(f"{name}."), calls[name][1:], strict=True)
        outputs = [Output(one.source.name, value, value.shape, "") for one, value in pairs]
        graph = onnx_graph(outputs, name)
        del graph.input[:]  # it reads those of the outermost graph
        return graph

    def switch(code: int, prefix: str = "") -> onnx.GraphProto:
        name, *later = list(calls)[code:]
        if not later:
            return branch(name)
        outputs = [one.source for one in results(prefix)]
        branches = {"then_branch": branch(name), "else_branch": switch(code + 1, f"not_{name}.")}
        nodes = [
            helper.make_node("Equal", ["call", f"{name}_code"], [f"is_{name}"]),
            helper.make_node("If", [f"is_{name}"], [one.name for one in outputs], **branches),
        ]
        its_code = numpy_helper.from_array(np.array(code, np.int64), f"{name}_code")
        return helper.make_graph(nodes, "offramp", [], outputs, [its_code])

    graph = switch(0)
    shapes = {"time_s": [], "state": state_size, "given": ["given"]}
    graph.input.append(xp.argument("call", [], _MEANINGS["call"], np.int64).source)
    graph.input.extend(_argument(name, shape).source for name, shape in shapes.items())
    return graph


def _argument(name: str, shape: Any, prefix: str = "") -> Value:
    return xp.argument(prefix + name, shape, _MEANINGS[name], np.float64)
