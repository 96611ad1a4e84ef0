"""From traced values to an ONNX model."""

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


def ancestry(values: Iterable[Value], found: dict[Value, str] | None = None) -> dict[Value, str]:
    """A name for each of these and all that they are made of, with operands before results."""
    found = {} if found is None else found
    for value in values:
        if value not in found:
            ancestry(value.operands, found)
            given = isinstance(value.source, onnx.ValueInfoProto)
            found[value] = value.source.name if given else f"/{len(found)}"
    return found


def onnx_model(
    outputs: Sequence[Output], doc: str, properties: Mapping[str, str]
) -> onnx.ModelProto:
    graph, names = onnx.GraphProto(name="offramp"), ancestry(one.value for one in outputs)
    for name, value, shape, meaning in outputs:
        names[value] = name
        graph.output.add().MergeFrom(argument(name, shape, meaning, value.dtype).source)
    _require_distinct(list(names.values()))
    for value, name in names.items():
        if isinstance(source := value.source, onnx.ValueInfoProto):
            graph.input.append(source)
        elif isinstance(source, onnx.TensorProto):
            graph.initializer.add(name=name).MergeFrom(source)
        else:
            operands = [names[operand] for operand in value.operands]
            graph.node.add(
                op_type=source.op_type, attribute=source.attribute, input=operands, output=[name]
            )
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


def _require_distinct(names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f"The model has a feature called '{name}', and the ONNX file needs that name for "
                "itself. Rename the column, and train again."
            )
