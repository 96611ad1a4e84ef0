"""Writing an ONNX graph as ordinary arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from offramp.messages.errors import InputError

#: Old enough for runtimes from 2022 on.
OPSET, IR_VERSION = 17, 8
FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
BOOL, INT64 = TensorProto.BOOL, TensorProto.INT64

Shape = Sequence[int | str]


@dataclass(frozen=True)
class Value:
    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def as_float(self) -> "Value":
        return self.op("Cast", to=FLOAT)

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", ints(*shape))

    def where(self, yes: Any, no: Any) -> "Value":
        return self.op("Where", yes, no)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def __lt__(self, other: Any) -> "Value":
        return self.op("Less", other)

    def __gt__(self, other: Any) -> "Value":
        return self.op("Greater", other)

    def __and__(self, other: Any) -> "Value":
        return self.op("And", other)


def ints(*numbers: int) -> Any:
    return np.array(numbers, np.int64)


class Graph:
    """Plain numbers and arrays of floats become single-precision constants."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Shape, doc: str, kind: int = FLOAT) -> Value:
        declared = helper.make_tensor_value_info(name, kind, shape, doc)
        if self._inputs.setdefault(name, declared) != declared:
            raise _taken(name)
        return Value(self, name)

    def output(self, name: str, value: Value, shape: Shape, doc: str, kind: int = FLOAT) -> None:
        if name in self._inputs:
            raise _taken(name)
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape, doc))

    def constant(self, array: np.ndarray) -> Value:
        """An array that keeps its own type."""
        self._constants.append(numpy_helper.from_array(array, f"/constant{len(self._constants)}"))
        return Value(self, self._constants[-1].name)

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value:
        names = [self._name(operand) for operand in operands]
        result = f"/{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], **attributes))
        return Value(self, result)

    def model(self, doc: str, properties: Mapping[str, str], version: str) -> onnx.ModelProto:
        inputs = list(self._inputs.values())
        graph = helper.make_graph(self._nodes, "offramp", inputs, self._outputs, self._constants)
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="offramp",
            producer_version=version,
            doc_string=doc,
        )
        helper.set_model_props(model, dict(properties))
        onnx.checker.check_model(model, full_check=True)
        return model

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand)
        if array.dtype.kind == "f" or type(operand) is int:
            array = array.astype(np.float32)
        return self.constant(array).name


def _taken(name: str) -> InputError:
    return InputError(
        f"The model has a feature called '{name}', and the ONNX file needs that name for itself. "
        "Rename the column, and train again."
    )
