"""Calling users' compiled functions from a kernel that was compiled before they were.

A kernel gets each as a plain address. Numba's own function arguments would serve, but cost a third
of a millisecond on every entry from Python. A call by address checks nothing, so the function must
be compiled for exactly the types that the kernel passes.
"""

from collections.abc import Callable
from functools import cache
from inspect import isfunction
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from offramp.arrays.kernels import compile_as, kernel
from offramp.messages.errors import InputError, describe

#: By address, what keeps each function alive: its machine code, or itself if compilation is off.
_FUNCTIONS: dict[int, Any] = {}


@cache
def compile_at(
    function: Callable[..., Any], arguments: tuple[Any, ...], returns: Any = None
) -> tuple[int, Any]:
    """Its address, and its return type unless compilation is off. Raises NumbaError."""
    if numba.config.DISABLE_JIT:
        _FUNCTIONS[id(function)] = function
        return id(function), None
    compiled: Any = function if hasattr(function, "overloads") else kernel(function)
    compiled.compile(returns(*arguments) if returns else arguments)
    code = compiled.overloads[arguments]
    address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
    _FUNCTIONS[address] = code
    return address, types.unliteral(code.signature.return_type)


def why_not_compiled(error: Exception) -> str:
    """The place and the cause, out of Numba's pages of explanation."""
    lines = [line for line in str(error).splitlines()[1:] if line.strip()]
    place = next((line for line in lines if line.startswith("File ")), "")
    return f"{place} {''.join(lines[:1])[:160]}"


def number_function_at(function: Callable[..., Any], example: Any, what: str) -> int:
    """The address of a user's function of one argument like `example`, for `call_for_number`.

    It is tried in Python first, where a mistake has a clearer message. It may call the other
    functions of its file.
    """
    function = getattr(function, "py_func", function)
    try:
        float(function(example))
    except Exception as error:
        raise InputError(
            f"{what} must take one argument and return a number: {describe(error)}"
        ) from error
    for name, helper in function.__globals__.items():
        if isfunction(helper) and helper.__globals__ is function.__globals__:
            function.__globals__[name] = kernel(helper)
    try:
        return compile_at(function, (numba.typeof(example),), types.float64)[0]
    except NumbaError as error:
        raise InputError(
            f"{what} cannot be compiled. {why_not_compiled(error)}\n"
            "Use only numbers, loops, math and NumPy."
        ) from error


def caller(returns: Any) -> Callable[[int, tuple[Any, ...]], Any]:
    """A function of an address and a tuple of arguments. Exceptions pass through it."""

    def call(address: int, arguments: tuple[Any, ...]) -> Any:
        return _FUNCTIONS[address](*arguments)

    @intrinsic  # type: ignore[untyped-decorator]
    def compiled(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            convention, kinds = context.call_conv, tuple(arguments)
            pointer = convention.get_function_type(returns, kinds).as_pointer()
            function, given = builder.inttoptr(values[0], pointer), values[1]
            status, result = convention.call_function(
                builder, function, returns, kinds, cgutils.unpack_tuple(builder, given)
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return returns(address, arguments), emit

    compile_as(call, lambda address, arguments: compiled(address, arguments))
    return call


call_for_number = caller(types.float64)
