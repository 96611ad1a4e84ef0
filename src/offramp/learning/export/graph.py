"""From traced values to an ONNX model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import NamedTuple

import onnx
from onnx import helper

from offramp.learning.export.tracing import OPSET, Value, argument
from offramp.messages.errors import InputError

IR_VERSION = 8


class Output(NamedTuple):
    name: str
    value: Value
    shape: Sequence[int | str]
    doc: str


def ancestry(values: Iterable[Value]) -> list[Value]:
    """These and all that they are made of, with operands before results."""
    found: dict[Value, None] = {}
    ahead = list(values)[::-1]
    while ahead:
        if missing := [one for one in ahead[-1].operands if one not in found]:
            ahead += missing[::-1]
        else:
            found[ahead.pop()] = None
    return list(found)


def onnx_graph(outputs: Sequence[Output], prefix: str = "") -> onnx.GraphProto:
    """Inner names start with `prefix`."""
    graph, values = onnx.GraphProto(name="offramp"), ancestry(one.value for one in outputs)
    names = {value: value.source.name or f"{prefix}/{n}" for n, value in enumerate(values)}
    for name, value, shape, meaning in outputs:
        names[value] = name
        graph.output.add().MergeFrom(argument(name, shape, meaning, value.dtype).source)
    _require_distinct(names.values())
    constants: dict[bytes, str] = {}
    for value in values:
        name = names[value]
        if isinstance(source := value.source, onnx.ValueInfoProto):
            graph.input.append(source)
        elif isinstance(source, onnx.TensorProto):
            names[value] = constants.setdefault(source.SerializeToString(), name)
            if names[value] == name:
                graph.initializer.add(name=name).MergeFrom(source)
        else:
            operands = [names[operand] for operand in value.operands]
            graph.node.add(
                op_type=source.op_type, attribute=source.attribute, input=operands, output=[name]
            )
    return graph


def onnx_model(graph: onnx.GraphProto, doc: str, properties: Mapping[str, str]) -> onnx.ModelProto:
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="offramp",
        producer_version=version("offramp"),
        doc_string=doc,
    )
    helper.set_model_props(model, dict(properties))
    onnx.checker.check_model(model, full_check=True)
    return model


def _require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"The model has a feature called '{name}', and the ONNX file needs that name for "
                "itself. Rename the column, and train again."
            )
