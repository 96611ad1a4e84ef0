"""A policy's arguments, as in `mine.py:Weighted(0.9)`. Braces sweep one: `{0.1, 0.9}`."""

import ast
import math
import re
from collections.abc import Callable
from copy import deepcopy
from itertools import product
from typing import Any, NamedTuple

from offramp.messages.errors import InputError

MOST_SWEPT = 1000

_CALL = re.compile(r"((?:.*?\.py:)?[\w-]+)\s*(\(.*\))\s*", re.DOTALL)


class Arguments(NamedTuple):
    values: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        listed = [*map(repr, self.values), *(f"{key}={value!r}" for key, value in self.keywords)]
        return f"({', '.join(listed)})" if listed else ""

    def given_to(self, maker: Callable[..., Any]) -> Any:
        """Each call gets its own copies, so that no run can change those of the next."""
        values, keywords = deepcopy(self)
        return maker(*values, **dict(keywords))


def split_call(text: str) -> tuple[str, list[Arguments]]:
    """What is called, and its arguments in each combination of the swept values."""
    if not (match := _CALL.fullmatch(text)):
        return text, [Arguments()]
    try:
        call = ast.parse(f"f{match[2]}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        keys = [keyword.arg for keyword in call.keywords if keyword.arg]
        if len(set(keys)) < len(call.keywords):
            raise ValueError
        nodes = [*call.args, *(keyword.value for keyword in call.keywords)]
        swept = [
            [*map(_value, node.elts if isinstance(node, ast.Set) else [node])] for node in nodes
        ]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"{text}: the arguments cannot be read. Give plain numbers, words, quoted text or"
            " lists, each once, as in Name(0.9, mode=fast)."
        ) from None
    if (count := math.prod(map(len, swept))) > MOST_SWEPT:
        raise InputError(f"{match[1]} is swept over {count:,} cases. Give up to {MOST_SWEPT:,}.")
    unnamed = len(call.args)
    return match[1], [
        Arguments(case[:unnamed], tuple(zip(keys, case[unnamed:], strict=True)))
        for case in product(*swept)
    ]


def _value(node: ast.expr) -> Any:
    """Nothing is run. A bare word is text, since a shell takes away its quotes."""
    if isinstance(node, ast.Name):
        return {"true": True, "false": False, "inf": math.inf}.get(node.id, node.id)
    return ast.literal_eval(node)
