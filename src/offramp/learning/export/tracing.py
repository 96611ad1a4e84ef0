"""As much of NumPy's interface as the models use, recorded as ONNX operators.

This module is the `xp` of a traced function. An axis whose length is not yet known has −1.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

#: Old enough for runtimes from 2022 on.
OPSET = 17


def _operator(kind: str, *, reflected: bool = False) -> Callable[..., "Value"]:
    return lambda *operands: op(kind, *(reversed(operands) if reflected else operands))


@dataclass(frozen=True, eq=False)
class Value:
    source: onnx.ValueInfoProto | onnx.TensorProto | onnx.NodeProto
    type: onnx.TypeProto
    operands: Sequence["Value"] = ()

    __array_ufunc__ = None  # so that NumPy leaves `array + value` to the value
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __matmul__, __neg__, __and__ = _operator("MatMul"), _operator("Neg"), _operator("And")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __abs__, __or__ = _operator("Abs"), _operator("Or")

    def __array_namespace__(self) -> Any:
        return sys.modules[__name__]

    def __bool__(self) -> bool:
        raise TypeError("A traced function cannot branch on a value. Use xp.where.")

    def __getitem__(self, key: Any) -> "Value":
        """Each axis is taken whole, added, or indexed by numbers."""
        result, axis = self, 0
        for index in key if isinstance(key, tuple) else [key]:
            if index is None:
                result = op("Unsqueeze", result, ints([axis]))
            elif not (isinstance(index, slice) and index == slice(None)):
                result = op("Gather", result, ints(index), axis=axis)
            axis += not isinstance(index, int)
        return result

    @property
    def operator(self) -> str | None:
        """The one that gives it, unless it is an argument or a constant."""
        return getattr(self.source, "op_type", None)

    @property
    def known(self) -> Any:
        """A constant's array, or None."""
        is_constant = isinstance(self.source, onnx.TensorProto)
        return numpy_helper.to_array(self.source) if is_constant else None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        axes = self.type.tensor_type.shape.dim
        return tuple(axis.dim_value if axis.HasField("dim_value") else -1 for axis in axes)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    def astype(self, dtype: Any) -> "Value":
        return self if self.dtype == dtype else op("Cast", self, to=_code(dtype))

    def reshape(self, *shape: int) -> "Value":
        return op("Reshape", self, ints(shape))

    def transpose(self, *axes: int) -> "Value":
        return op("Transpose", self, perm=axes)

    def sum(self, axis: int, dtype: Any = None, *, keepdims: bool = False) -> "Value":
        return op("ReduceSum", self.astype(dtype or self.dtype), ints([axis]), keepdims=keepdims)


def argument(name: str, shape: Sequence[int | str], doc: str, dtype: Any = np.float32) -> Value:
    declared = helper.make_tensor_value_info(name, _code(dtype), shape, doc)
    return Value(declared, declared.type)


def constant(array: Any, dtype: Any) -> Value:
    tensor = numpy_helper.from_array(np.asarray(array, dtype))
    return Value(tensor, helper.make_tensor_type_proto(tensor.data_type, tensor.dims))


ints = partial(constant, dtype=np.int64)


def op(kind: str, *operands: Any, **attributes: Any) -> Value:
    """Plain numbers and arrays take the type of the numbers that they meet, and doubles prevail."""
    met = [one.dtype for one in operands if isinstance(one, Value) and one.dtype != bool]
    dtype = np.float64 if np.float64 in met else next(iter(met), np.float32)

    def typed(one: Any) -> Value:
        if not isinstance(one, Value):
            return constant(one, dtype)
        return one.astype(dtype) if one.dtype == np.float32 and dtype == np.float64 else one

    named = {str(place): typed(one) for place, one in enumerate(operands)}
    node = helper.make_node(kind, list(named), ["result"], **attributes)
    types = {name: one.type for name, one in named.items()}
    axes_and_sizes = {
        name: one.source
        for name, one in named.items()
        if isinstance(one.source, onnx.TensorProto) and one.dtype == np.int64
    }
    schema = onnx.defs.get_schema(kind, OPSET)
    inferred = shape_inference.infer_node_outputs(schema, node, types, axes_and_sizes)
    return Value(node, inferred["result"], list(named.values()))


exp, sqrt, tanh, sign, isnan = map(_operator, ["Exp", "Sqrt", "Tanh", "Sign", "IsNaN"])
minimum, where = _operator("Min"), _operator("Where")
tile = np.tile  # only ever of weights


def maximum(value: Value, least: Any) -> Value:
    rectifies = isinstance(least, int) and least == 0  # runtimes fuse Relu with its product
    return op("Relu", value) if rectifies else op("Max", value, least)


def concatenate(values: Sequence[Value], axis: int) -> Value:
    filled = [value for value in values if value.shape[axis]]
    return op("Concat", *filled, axis=axis) if len(filled) > 1 else filled[0]


def take(table: np.ndarray, places: Value, axis: int) -> Value:
    return op("Gather", constant(table, np.float32), places, axis=axis)


def pad(value: Value, widths: Sequence[tuple[int, int]]) -> Value:
    return op("Pad", value, ints(np.transpose(widths).ravel()))


def zeros_like(value: Value) -> Value:
    return replace(op("ConstantOfShape", op("Shape", value)), type=value.type)


def _code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
