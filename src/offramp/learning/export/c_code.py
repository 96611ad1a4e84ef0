"""Traced values as the statements of a C function. Shapes are known, so nothing is allocated."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from offramp.learning.export.graph import ancestry
from offramp.learning.export.tracing import Value

_TYPES = {"float64": "double", "float32": "float", "int64": "long", "int32": "int", "bool": "char"}
_INFIX = {"Add": "+", "Sum": "+", "Sub": "-", "Mul": "*", "Div": "/", "And": "&", "Or": "|"}
_INFIX |= {"Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">=", "Equal": "=="}
#: `f` is the suffix of a function on floats.
_FORMULAS = {
    "Abs": "fabs{f}({0})",
    "Cast": "{0}",
    "Ceil": "ceil{f}({0})",
    "Exp": "exp{f}({0})",
    "IsNaN": "{0} != {0}",
    "Log": "log{f}({0})",
    "Max": "{0} < {1} ? {1} : {0}",
    "Min": "{0} > {1} ? {1} : {0}",
    "Neg": "-{0}",
    "Not": "!{0}",
    "Pow": "pow{f}({0}, {1})",
    "Relu": "{0} < 0 ? 0 : {0}",
    "Sigmoid": "1 / (1 + exp{f}(-{0}))",
    "Sign": "({0} > 0) - ({0} < 0)",
    "Sqrt": "sqrt{f}({0})",
    "Tanh": "tanh{f}({0})",
    "Where": "{0} ? {1} : {2}",
}
#: How a reduction starts, and what it does with each item `x` of number `k`.
_REDUCTIONS = {
    "ReduceSum": ("0", "{y} += {x};"),
    "ReduceMin": ("INFINITY", "if ({x} < {y}) {y} = {x};"),
}
_IN_A_LINE = 8


def statements(results: Mapping[str, Value]) -> Iterator[str]:
    """They read the arguments by their names, and fill the arrays that `results` name."""
    code = _Code()
    for value in ancestry(results.values()):
        yield from code.define(value)
    for name, value in results.items():
        yield f"{_loop('i', _size(value))} {name}[i] = {code.item(value, 'i')};"


def literal(number: Any) -> str:
    if number.dtype.kind != "f":
        return str(int(number))
    if not math.isfinite(number):
        return "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    return str(number) + "f" * (number.dtype == np.float32)


class _Code:
    def __init__(self) -> None:
        #: A C expression for each value: an array in row-major order, or else a single number.
        self._arrays: dict[Value, str] = {}
        self._numbers: dict[Value, str] = {}

    def item(self, value: Value, place: str) -> str:
        return self._numbers.get(value) or f"{self._arrays[value]}[{place}]"

    def define(self, value: Value) -> Iterator[str]:
        name, kind = f"v{len(self._arrays) + len(self._numbers)}", _TYPES[value.dtype.name]
        if value.known is not None:
            # A constant is defined where it is read, since axes and shapes never are.
            if _size(value) == 1:
                self._numbers[value] = f"({literal(value.known.flat[0])})"
        elif not value.operator:
            (self._arrays if value.shape else self._numbers)[value] = value.source.name
        else:
            read = value.operands[: 1 if value.operator in _READ_ONLY_FIRST else None]
            for operand in read:
                if operand not in self._arrays and operand not in self._numbers:
                    self._arrays[operand] = f"{name}_{len(self._arrays)}"
                    yield _table(self._arrays[operand], operand.known)
            yield from self._compute(value, name, kind)

    def _compute(self, value: Value, name: str, kind: str) -> Iterator[str]:
        first, operator = value.operands[0], str(value.operator)
        if operator in ("Reshape", "Unsqueeze"):
            known = self._numbers if first in self._numbers else self._arrays
            known[value] = known[first]
        elif operator in _INFIX or operator in _FORMULAS:
            yield from self._define_each(value, name, kind, self._formula(value))
        elif (sources := _sources(value)) is not None:
            yield from self._move(value, name, kind, sources)
        elif operator == "Gather":  # along the first axis, by traced numbers
            width = math.prod(first.shape[1:])
            row = self.item(value.operands[1], f"i / {width}")
            each = self.item(first, f"{row} * {width} + i % {width}")
            yield from self._define_each(value, name, kind, each)
        else:
            self._arrays[value] = name
            yield f"{kind} {name}[{_size(value)}];"
            yield from _WHOLE_ARRAYS[operator](self, value, name)

    def _define_each(self, value: Value, name: str, kind: str, each: str) -> Iterator[str]:
        """`each` is its item number `i`."""
        if _size(value) == 1:
            self._numbers[value] = name
            yield f"const {kind} {name} = ({kind})({each});"
        else:
            self._arrays[value] = name
            yield f"{kind} {name}[{_size(value)}];"
            yield f"{_loop('i', _size(value))} {name}[i] = ({kind})({each});"

    def _formula(self, value: Value) -> str:
        items = [self.item(one, _broadcast(one.shape, value.shape, "i")) for one in value.operands]
        if value.operator in _INFIX:
            return f" {_INFIX[value.operator]} ".join(items)
        return _FORMULAS[str(value.operator)].format(*items, f="f" * (value.dtype == np.float32))

    def _move(self, value: Value, name: str, kind: str, sources: Any) -> Iterator[str]:
        first = value.operands[0]
        if len(sources) == 1:
            each = self.item(first, str(sources[0]))
        elif sources[0] >= 0 and len(steps := set(np.diff(sources))) == 1:
            each = self.item(first, f"{sources[0]} + i * {steps.pop()}")
        else:
            yield _table(f"{name}_from", sources.astype(np.int32))
            each = self.item(first, f"{name}_from[i]")
            each = f"{name}_from[i] < 0 ? 0 : {each}" if sources.min() < 0 else each
        yield from self._define_each(value, name, kind, each)

    def join(self, value: Value, name: str) -> Iterator[str]:
        axis, start = _attribute(value, "axis"), 0
        whole = math.prod(value.shape[axis:])
        for part in value.operands:
            width = math.prod(part.shape[axis:])
            if _size(part) == 1:
                yield f"{name}[{start}] = {self.item(part, '0')};"
            else:
                place = f"i / {width} * {whole} + i % {width}" if _size(value) > whole else "i"
                item = self.item(part, "i")
                yield f"{_loop('i', _size(part))} {name}[{start} + {place}] = {item};"
            start += width

    def multiply(self, value: Value, name: str) -> Iterator[str]:
        (left, right), batch = value.operands, value.shape[:-2]
        (rows, inner), columns = left.shape[-2:], value.shape[-1]
        a, b = (_broadcast(one.shape[:-2], batch, "n") for one in value.operands)
        yield f"{_loop('i', _size(value))} {name}[i] = 0;"
        loops = (
            _loop("n", math.prod(batch)),
            _loop("i", rows),
            _loop("k", inner),
            _loop("j", columns),
        )
        yield " ".join(loops)
        yield (
            f"  {name}[(n * {rows} + i) * {columns} + j] +="
            f" {self.item(left, f'(({a}) * {rows} + i) * {inner} + k')} *"
            f" {self.item(right, f'(({b}) * {inner} + k) * {columns} + j')};"
        )

    def reduce(self, value: Value, name: str) -> Iterator[str]:
        whole, *axes = value.operands
        axis = axes[0].known.item() if axes else (_attribute(value, "axes") or [0])[0]
        count, inner = whole.shape[axis], math.prod(whole.shape[axis + 1 :])
        start, step = _REDUCTIONS[str(value.operator)]
        item = self.item(whole, f"(i / {inner} * {count} + k) * {inner} + i % {inner}")
        step = f"{_loop('k', count)} {step.format(x=item, y=f'{name}[i]')}"
        yield f"{_loop('i', _size(value))} {{ {name}[i] = {start}; {step} }}"

    def find_greatest(self, value: Value, name: str) -> Iterator[str]:
        (marks,) = value.operands
        greater = f"{self.item(marks, 'k')} > {self.item(marks, f'{name}[0]')}"
        yield f"{name}[0] = 0; {_loop('k', _size(marks))} if ({greater}) {name}[0] = k;"


_WHOLE_ARRAYS = {"Concat": _Code.join, "MatMul": _Code.multiply, "ArgMax": _Code.find_greatest}
_WHOLE_ARRAYS |= dict.fromkeys(_REDUCTIONS, _Code.reduce)
#: Their other operands are constants that say how, or else traced and so defined already.
_READ_ONLY_FIRST = ("Reshape", "Unsqueeze", "Gather", "Pad", "ReduceSum")


def _sources(value: Value) -> Any:
    """If it only rearranges its operand, where each item comes from. −1 stands for padding."""
    first, *others = value.operands
    places = np.arange(_size(first)).reshape(first.shape)
    match value.operator:
        case "Transpose":
            return places.transpose(_attribute(value, "perm")).ravel()
        case "Pad":
            return np.pad(places, others[0].known.reshape(2, -1).T, constant_values=-1).ravel()
        case "Gather" if others[0].known is not None:
            return np.ravel(places.take(others[0].known, _attribute(value, "axis")))
    return None


def _broadcast(shape: Sequence[int], whole: Sequence[int], place: str) -> str:
    """The place in an array of `shape` that meets `place` in one of `whole`."""
    if math.prod(shape) in (1, math.prod(whole)):
        return "0" if math.prod(shape) == 1 else place
    terms = [
        f"{place} / {math.prod(whole[len(whole) - back + 1 :])} % {shape[-back]}"
        f" * {math.prod(shape[len(shape) - back + 1 :])}"
        for back in range(1, len(shape) + 1)
        if shape[-back] > 1
    ]
    return " + ".join(terms)


def _table(name: str, array: Any) -> str:
    items = [*map(literal, array.ravel())]
    lines = (", ".join(items[at : at + _IN_A_LINE]) for at in range(0, len(items), _IN_A_LINE))
    listed = ",\n    ".join(lines)
    return f"static const {_TYPES[array.dtype.name]} {name}[] = {{{listed}}};"


def _attribute(value: Value, name: str) -> Any:
    found = (helper.get_attribute_value(one) for one in value.source.attribute if one.name == name)
    return next(found, None)


def _loop(counter: str, count: int) -> str:
    return f"for (int {counter} = 0; {counter} < {count}; {counter}++)"


def _size(value: Value) -> int:
    return math.prod(value.shape)
