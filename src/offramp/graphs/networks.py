"""An ONNX network as a graph: a subtask for each layer, and an edge for each tensor it reads."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from offramp.graphs.graph import END, MAX_SUBTASKS, START, Edge, Subtask
from offramp.messages.errors import InputError, suggest

#: Constants up to this many numbers are worked out, since shapes may depend on them.
_SMALL = 4096
#: Where the weights are among a convolution's inputs.
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
_PRODUCTS = ("MatMul", "MatMulInteger", "QLinearMatMul")
#: Heavy operators whose work is not known here. All others count as no work.
_UNCOUNTED = ("Attention", "DFT", "DeformConv", "Einsum", "If", "Loop", "STFT", "Scan")


def read_network(path: Path, dims: Mapping[str, int]) -> tuple[dict[str, Subtask], list[Edge]]:
    """A multiply-add counts as one instruction. `dims` are lengths that the file leaves open."""
    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        raise InputError("this is no ONNX file, or it is cut short.") from None
    model = onnx.inliner.inline_local_functions(model) if model.functions else model
    tensors, subtasks, edges = _Tensors(model, dims), {}, []
    made_by = dict.fromkeys(tensors.inputs, START)

    def reading(tensor: str, reader: str) -> Edge:
        return Edge(made_by[tensor], reader, tensors.kb(tensor, made_by[tensor]), data=tensor)

    for number, node in enumerate(model.graph.node):
        name = node.name or next(iter(node.output), node.op_type)
        name = f"{name} ({number})" if name in subtasks else name
        tensors.follow(node, name)
        read = [tensor for tensor in node.input if tensor in made_by]
        if read and node.op_type != "Shape":  # the rest is the same for every task
            subtasks[name] = Subtask(_multiply_adds(node, name, tensors) / 1e9)
            edges += [reading(tensor, name) for tensor in read]
            made_by |= dict.fromkeys(filter(None, node.output), name)
            if len(subtasks) > MAX_SUBTASKS:
                break  # and be refused
    edges += [reading(out.name, END) for out in model.graph.output if out.name in made_by]
    return subtasks, edges


def _multiply_adds(node: onnx.NodeProto, name: str, tensors: "_Tensors") -> int:
    def shape(tensors_of: Sequence[str], nth: int) -> list[int]:
        return tensors.shape(tensors_of[nth], name)

    kind, read, made = node.op_type, node.input, node.output
    if kind in _CONVOLUTIONS:
        return math.prod(shape(made, 0) + shape(read, _CONVOLUTIONS[kind])[1:])
    if kind == "ConvTranspose":
        return math.prod(shape(read, 0) + shape(read, 1)[1:])
    if kind in _PRODUCTS:
        return math.prod(shape(made, 0)) * shape(read, 0)[-1]
    if kind == "Gemm":
        return math.prod(shape(read, 0)) * shape(made, 0)[-1]
    if kind in ("RNN", "GRU", "LSTM"):
        weights = math.prod(shape(read, 1)) + math.prod(shape(read, 2))
        return math.prod(shape(read, 0)[:2]) * weights
    return 0


class _Tensors:
    """Their types, found node by node. Whole-model inference stops at a computed shape."""

    def __init__(self, model: onnx.ModelProto, dims: Mapping[str, int]) -> None:
        self._opsets = model.opset_import
        self._versions = {one.domain.removeprefix("ai.onnx"): one.version for one in self._opsets}
        weights = model.graph.initializer
        self._types = {
            one.name: helper.make_tensor_type_proto(one.data_type, one.dims) for one in weights
        }
        self._values = {
            one.name: one
            for one in weights
            if math.prod(one.dims) <= _SMALL and one.data_location != one.EXTERNAL
        }
        self.inputs = {
            one.name: one.type for one in model.graph.input if one.name not in self._types
        }
        self._types |= self.inputs
        self._fix_lengths(dims)

    def _fix_lengths(self, dims: Mapping[str, int]) -> None:
        axes = [
            (name, place, axis)
            for name, kind in self.inputs.items()
            for place, axis in enumerate(kind.tensor_type.shape.dim)
            if axis.dim_value <= 0
        ]
        known = [axis.dim_param or f"{name}.{place}" for name, place, axis in axes]
        for key in dims.keys() - set(known):
            raise InputError(f"no input has an open length '{key}'. {suggest(key, known)}")
        for key, (name, place, axis) in zip(known, axes, strict=True):
            if place and key not in dims:
                raise InputError(
                    f"the input '{name}' leaves its length '{key}' open. Give it in dims, or as"
                    f" --dim {key}=N."
                )
            axis.dim_value = dims.get(key, 1)  # one task is a batch of one

    def follow(self, node: onnx.NodeProto, name: str) -> None:
        standard = node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type)
        if not standard or node.op_type in _UNCOUNTED:
            raise InputError(
                f"the layer '{name}' has the operator {node.op_type}, whose work is unknown."
                " Export the network with plain operators, or write its graph by hand."
            )
        read, made = [*filter(None, node.input)], [*filter(None, node.output)]
        try:
            values = {tensor: self._values[tensor] for tensor in read if tensor in self._values}
            schema = onnx.defs.get_schema(node.op_type, self._versions[""])
            types = {tensor: self._types[tensor] for tensor in read}
            self._types |= onnx.shape_inference.infer_node_outputs(
                schema, node, types, values, opset_imports=list(self._opsets)
            )
            if node.op_type == "Shape":
                shape = self.shape(read[0], name)
                self._evaluate(node, {read[0]: np.broadcast_to(np.float32(0), shape)})
            elif values.keys() == set(read) and all(self._is_small(one) for one in made):
                self._evaluate(node, {k: numpy_helper.to_array(v) for k, v in values.items()})
        except InputError:
            raise
        except Exception as error:  # onnx raises all kinds
            raise InputError(f"the layer '{name}' does not fit its inputs: {error}") from None

    def _is_small(self, tensor: str) -> bool:
        axes = self._types[tensor].tensor_type.shape.dim
        return math.prod(axis.dim_value for axis in axes) <= _SMALL

    def _evaluate(self, node: onnx.NodeProto, given: dict[str, Any]) -> None:
        read, made = ([*map(helper.make_empty_tensor_value_info, s)] for s in (given, node.output))
        # A bare node would be run as the newest version of its operator.
        alone = helper.make_graph([node], "alone", read, made)
        found: Any = ReferenceEvaluator(alone, opsets=self._versions).run(None, given)
        for tensor, array in zip(node.output, found, strict=False):
            value = self._values[tensor] = numpy_helper.from_array(np.asarray(array), tensor)
            self._types[tensor] = helper.make_tensor_type_proto(value.data_type, value.dims)

    def shape(self, tensor: str, layer: str) -> list[int]:
        kind = self._types.get(tensor, onnx.TypeProto()).tensor_type
        if not (
            kind.HasField("shape") and all(one.HasField("dim_value") for one in kind.shape.dim)
        ):
            raise InputError(
                f"the size of '{tensor}', at the layer '{layer}', depends on the data."
                " Export the network without that layer."
            )
        return [axis.dim_value for axis in kind.shape.dim]

    def kb(self, tensor: str, layer: str) -> float:
        numbers = math.prod(self.shape(tensor, layer))
        number = helper.tensor_dtype_to_np_dtype(self._types[tensor].tensor_type.elem_type)
        return numbers * number.itemsize / 1000
