"""Nested records of numbers, laid end to end in one vector. In C they are structs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from offramp.learning.export import tracing as xp
from offramp.learning.export.merging import number
from offramp.learning.export.tracing import Value


@dataclass(frozen=True)
class Number:
    doc: str = ""
    whole: bool = False
    #: What it must lie within if it is given, and what it is if it is left out.
    low: float = -math.inf
    high: float = math.inf
    default: float = math.nan


@dataclass(frozen=True)
class Array:
    """Its places have names, as options do, or only numbers."""

    item: "Shape"
    labels: Sequence[str]
    index: str = ""  # what the names are names of
    doc: str = ""


@dataclass(frozen=True)
class Record:
    name: str
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    doc: str = ""


Shape: TypeAlias = Number | Array | Record


def slots(item: Shape, count: int, doc: str = "") -> Array:
    return Array(item, [*map(str, range(count))], doc=doc)


def parts(shape: Array | Record) -> Mapping[str, Shape]:
    return shape.fields if isinstance(shape, Record) else dict.fromkeys(shape.labels, shape.item)


def numbers(shape: Shape, name: str = "") -> Iterator[tuple[str, Number]]:
    """In order, each under its dotted name."""
    if isinstance(shape, Number):
        yield name, shape
    else:
        for key, part in parts(shape).items():
            yield from numbers(part, f"{name}.{key}" if name else key)


def size(shape: Shape) -> int:
    return 1 if isinstance(shape, Number) else sum(map(size, parts(shape).values()))


def column(shape: Shape, attribute: str) -> Any:
    return np.array([getattr(one, attribute) for _, one in numbers(shape)])


def packed(values: Sequence[Any]) -> Value:
    """Numbers and vectors as one vector."""
    doubles = [*map(number, values)]
    return xp.concatenate([one if one.shape else one[None] for one in doubles], axis=0)


class View:
    """A record or array within a traced or a NumPy vector. Parts are attributes or items."""

    def __init__(self, shape: Array | Record, vector: Any, start: int = 0) -> None:
        self.shape: Any = shape
        self._vector, self._start = vector, start

    @property
    def vector(self) -> Any:
        return self._vector[np.arange(size(self.shape)) + self._start]

    def __getitem__(self, key: str) -> Any:
        start = self._start
        for name, part in parts(self.shape).items():
            if name == key:
                return (
                    self._vector[start]
                    if isinstance(part, Number)
                    else View(part, self._vector, start)
                )
            start += size(part)
        raise AttributeError(key)

    def __getattr__(self, key: str) -> Any:
        return self[key]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, parts(self.shape))
