"""Runs ordinary Python on traced values, so that code with branches needs no second form.

Where a condition is traced, both branches run. Their variables and results are merged afterwards,
and an attribute is set only where the conditions that lead to it hold. Loops are unrolled.
"""

import ast
import builtins
import inspect
import math
import operator
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, reduce
from types import FunctionType, MethodType
from typing import Any

from offramp.learning.export.merging import (
    Maybe,
    bare,
    both,
    either,
    is_traced,
    merge,
    negation,
    number,
    numeric,
    present,
    truth,
)
from offramp.learning.export.tracing import Value

Scope = dict[str, Any]

#: Functions of these modules are interpreted. Any other is simply called.
_FOLLOWED = ("offramp.models.", "offramp.runtime.", "offramp.learning.export.client")
#: For each operator, Python's function and ONNX's name.
_OPERATORS: dict[type, tuple[Callable[..., Any], str]] = {
    ast.Add: (operator.add, "Add"),
    ast.Sub: (operator.sub, "Sub"),
    ast.Mult: (operator.mul, "Mul"),
    ast.Div: (operator.truediv, "Div"),
    ast.Pow: (operator.pow, "Pow"),
    ast.USub: (operator.neg, "Neg"),
    ast.Lt: (operator.lt, "Less"),
    ast.LtE: (operator.le, "LessOrEqual"),
    ast.Gt: (operator.gt, "Greater"),
    ast.GtE: (operator.ge, "GreaterOrEqual"),
    ast.Eq: (operator.eq, "Equal"),
}


def _apply(symbol: ast.AST, *operands: Any) -> Any:
    match symbol:
        case ast.Is() if operands[1] is None:
            return negation(present(operands[0]))
        case ast.Is():
            return operands[0] is operands[1]
        case ast.In() if not is_traced(*operands):
            return operands[0] in operands[1]
        case ast.IsNot() | ast.NotIn() | ast.NotEq():
            opposite = {ast.IsNot: ast.Is, ast.NotIn: ast.In, ast.NotEq: ast.Eq}[type(symbol)]
            return negation(_apply(opposite(), *operands))
    function, kind = _OPERATORS[type(symbol)]
    return numeric(kind, *operands) if is_traced(*operands) else function(*operands)


def _extreme(beats: ast.AST, *things: Any) -> Any:
    """As `min` and `max`, which keep the earlier of two unless the later one beats it."""
    candidates = things if len(things) > 1 else things[0]
    return reduce(lambda best, one: merge(_apply(beats, one, best), one, best), candidates)


#: What stands in for a function that is given a traced value, or a list that holds one.
_STAND_INS: dict[Any, Callable[..., Any]] = {
    abs: partial(numeric, "Abs"),
    all: lambda things: both(*things),
    any: lambda things: either(*things),
    bool: truth,
    float: number,
    max: partial(_extreme, ast.Gt()),
    min: partial(_extreme, ast.Lt()),
    sum: partial(reduce, partial(_apply, ast.Add())),
    math.ceil: partial(numeric, "Ceil"),
    math.exp: partial(numeric, "Exp"),
    math.hypot: lambda *sides: numeric("Sqrt", sum(number(one) * number(one) for one in sides)),
    math.isnan: partial(numeric, "IsNaN"),
    math.log: partial(numeric, "Log"),
    math.log2: lambda value: numeric("Log", value) / math.log(2),
    math.sqrt: partial(numeric, "Sqrt"),
    math.tanh: partial(numeric, "Tanh"),
}


def interpret(function: Callable[..., Any], *arguments: Any) -> Any:
    return _Interpreter().call(function, arguments, {})


@cache
def _body(function: FunctionType) -> list[ast.stmt]:
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    return definition.body


class _Interpreter:
    def __init__(self) -> None:
        #: Where the statement in hand is reached.
        self._reached: Any = True

    def call(self, function: Any, arguments: Sequence[Any], keywords: Scope) -> Any:
        if isinstance(function, MethodType):
            return self.call(function.__func__, [function.__self__, *arguments], keywords)
        if isinstance(function, FunctionType) and function.__module__.startswith(_FOLLOWED):
            bound = inspect.signature(function).bind(*arguments, **keywords)
            bound.apply_defaults()
            outer = inspect.getclosurevars(function).nonlocals if function.__closure__ else {}
            scope = {"__globals__": function.__globals__, **outer, **bound.arguments}
            return self._run(_body(function), scope)
        listed = [item for one in arguments for item in (one if isinstance(one, list) else [one])]
        if is_traced(*listed) and function in _STAND_INS:
            return _STAND_INS[function](*arguments, **keywords)
        if self._reached is not True and isinstance(getattr(function, "__self__", None), list):
            raise TypeError("A traced branch cannot change a list. Use += on a variable.")
        return function(*arguments, **keywords)

    def _run(self, statements: Sequence[ast.stmt], scope: Scope) -> Any:
        """What they return."""
        ahead = list(statements)
        while ahead:
            match statement := ahead.pop(0):
                case ast.Return(value):
                    return value and self._value(value, scope)
                case ast.Expr(value):
                    self._value(value, scope)
                case ast.Assign(targets, value):
                    result = self._value(value, scope)
                    for target in targets:
                        self._assign(target, result, scope)
                case ast.AnnAssign(target, _, value) if value:
                    ahead.insert(0, ast.Assign([target], value))
                case ast.AugAssign(target, symbol, value):
                    ahead.insert(0, ast.Assign([target], ast.BinOp(target, symbol, value)))
                case ast.Try(body):  # a traced value raises nothing
                    ahead[:0] = body
                case ast.For(target, items, body):
                    for item in reversed(list(self._value(items, scope))):
                        ahead[:0] = [ast.Assign([target], ast.Constant(item)), *body]
                case ast.If(test, body, orelse):
                    if not isinstance(holds := self._holds(test, scope), Value):
                        ahead[:0] = body if holds else orelse
                    elif any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                        return self._fork(holds, body + ahead, orelse + ahead, scope)
                    else:
                        self._fork(holds, body, orelse, scope)
                case _:
                    raise TypeError(f"This cannot be traced: {ast.unparse(statement)}")
        return None

    def _fork(self, holds: Value, yes: list[ast.stmt], no: list[ast.stmt], scope: Scope) -> Any:
        if_yes, if_no = scope.copy(), scope.copy()
        with self._only_where(holds):
            first = self._run(yes, if_yes)
        with self._only_where(negation(holds)):
            second = self._run(no, if_no)
        scope |= if_yes | if_no
        scope |= {name: merge(holds, if_yes[name], if_no[name]) for name in if_yes if name in if_no}
        return merge(holds, first, second)

    @contextmanager
    def _only_where(self, holds: Any) -> Iterator[None]:
        outer, self._reached = self._reached, both(self._reached, holds)
        yield
        self._reached = outer

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Tuple(targets):
                for one, item in zip(targets, bare(value), strict=True):
                    self._assign(one, item, scope)
            case ast.Attribute(owner, name):
                record = bare(self._value(owner, scope))
                setattr(record, name, merge(self._reached, value, getattr(record, name)))
            case _:
                raise TypeError(f"This cannot be set in a trace: {ast.unparse(target)}")

    def _holds(self, test: ast.expr, scope: Scope) -> Any:
        """Its truth alone, which is often known when its value is not."""
        if not isinstance(test, ast.BoolOp):
            return truth(self._value(test, scope))
        join = both if isinstance(test.op, ast.And) else either
        holds = join()
        for part in test.values:
            if holds is not (join is either):
                holds = join(holds, self._holds(part, scope))
        return holds

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        value = partial(self._value, scope=scope)
        match node:
            case ast.Constant(known):
                return known
            case ast.Name(name):
                return ChainMap(scope, scope["__globals__"], vars(builtins))[name]
            case ast.Attribute(owner, name):
                return getattr(bare(value(owner)), name)
            case ast.Subscript(owner, index):
                return bare(value(owner))[value(index)]
            case ast.Tuple(items):
                return tuple(self._items(items, scope))
            case ast.List(items):
                return self._items(items, scope)
            case ast.NamedExpr(target, named):
                self._assign(target, result := value(named), scope)
                return result
            case ast.UnaryOp(ast.Not(), operand):
                return negation(self._holds(operand, scope))
            case ast.UnaryOp(symbol, operand):
                return _apply(symbol, value(operand))
            case ast.BinOp(left, symbol, right):
                return _apply(symbol, value(left), value(right))
            case ast.Compare(left, symbols, others):
                sides = [*map(value, [left, *others])]
                return both(*map(_apply, symbols, sides, sides[1:]))
            case ast.IfExp(test, yes, no):
                return self._choose(self._holds(test, scope), yes, no, scope)
            case ast.BoolOp(symbol, [head, *rest]):
                first = value(head)
                later = ast.BoolOp(symbol, rest) if len(rest) > 1 else rest[0]
                if isinstance(symbol, ast.Or):
                    return self._choose(truth(first), ast.Constant(bare(first)), later, scope)
                falsy = None if isinstance(first, Maybe) else first
                return self._choose(truth(first), later, ast.Constant(falsy), scope)
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.ifs:
                inner, items = scope.copy(), []
                for each in value(loop.iter):
                    self._assign(loop.target, each, inner)
                    items.append(self._value(item, inner))
                return items
            case ast.Call(function, arguments, keywords):
                by_name = {str(one.arg): value(one.value) for one in keywords}
                return self.call(value(function), self._items(arguments, scope), by_name)
        raise TypeError(f"This cannot be traced: {ast.unparse(node)}")

    def _items(self, nodes: Sequence[ast.expr], scope: Scope) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            spread = isinstance(node, ast.Starred)
            value = self._value(node.value if isinstance(node, ast.Starred) else node, scope)
            items += value if spread else [value]
        return items

    def _choose(self, holds: Any, yes: ast.expr, no: ast.expr, scope: Scope) -> Any:
        if not isinstance(holds, Value):
            return self._value(yes if holds else no, scope)
        return self._fork(holds, [ast.Return(yes)], [ast.Return(no)], scope)
