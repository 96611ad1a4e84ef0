"""The ways to have a function compiled, and the one place for Numba's options."""

from collections.abc import Callable, Hashable
from functools import wraps
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload_method

from offramp.arrays.cache import PACKAGE, KernelCache
from offramp.arrays.compiler import BranchyCompiler, Compiler, register
from offramp.arrays.streams import draw
from offramp.messages.progress import notify

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_SPECIALISED: dict[Hashable, Any] = {}
_OPTIONS = {"error_model": "numpy", "pipeline_class": Compiler, "no_cfunc_wrapper": True}
# Counting references to every array in a tuple costs more than the event that uses them.
_UNCOUNTED = {"_nrt": False}


def inline(function: F) -> F:
    """Plain Python that kernels may also call, at no cost. It must not allocate arrays."""
    compile_as(function, function)
    return function


def inline_method(method: F) -> F:
    """As `inline`, for a method of a named tuple. No other such method may have its name."""
    options = {"forceinline": True} | _OPTIONS | _UNCOUNTED
    attach = overload_method(
        numba.types.BaseNamedTuple, method.__name__, jit_options=options, strict=False
    )
    attach(wraps(method)(lambda *_: method))
    return method


def inline_all(*functions: Callable[..., Any]) -> None:
    """Let kernels call plain functions from modules that must not import Numba."""
    for function in functions:
        inline(function)


def inline_vectorised(function: F) -> F:
    """As `inline`, for arithmetic whose last bits may depend on the order of its sums."""
    register(function, lambda *_, **__: function, reordered=True)
    return function


def compile_as(plain: Callable[..., Any], substitute: Callable[..., Any]) -> None:
    """Make kernels inline `substitute` wherever they call `plain`."""
    register(plain, lambda *_, **__: substitute)


def kernel(function: F) -> F:
    """Compile `function` on its first call, and keep the result for later processes."""
    return _compile(function, _OPTIONS)


def lean_kernel(function: F) -> F:
    """As `kernel`, and quicker, for a function that neither allocates nor returns arrays."""
    return _compile(function, _OPTIONS | _UNCOUNTED)


def branchy_kernel(function: F) -> F:
    """As `lean_kernel`, for one that mostly chooses what to do next, in loops of a few turns."""
    return _compile(function, _OPTIONS | _UNCOUNTED | {"pipeline_class": BranchyCompiler})


def holding_kernel(function: F) -> F:
    """As `lean_kernel`, for one that makes Python's objects, and so holds its lock."""
    return _compile(function, _OPTIONS | _UNCOUNTED | {"nogil": False})


def mapped(function: Callable[[Any], float]) -> Callable[[Any, Any], None]:
    """A kernel of (rows, values) that fills the values with a user's function of each row."""
    one = kernel(function)

    def each(rows: Any, values: Any) -> None:
        for row in range(len(rows)):
            values[row] = one(rows[row])

    return cast(Any, numba.njit(nogil=True)(each))


def call(compiled: Callable[..., T], *arguments: Any) -> T:
    """Through `specialise`, which saves several microseconds."""
    return specialise(compiled, *arguments)(*arguments)


def specialise(compiled: F, *arguments: Any) -> F:
    """A kernel whose calls check no types. The first argument is `referenced`, and settles all."""
    if numba.config.DISABLE_JIT:
        return compiled
    variant = arguments[0].kind.name
    if (compiled, variant) not in _SPECIALISED:
        signature = tuple(map(numba.typeof, arguments))
        _SPECIALISED[compiled, variant] = cast(Any, compiled).compile(signature)
    return _SPECIALISED[compiled, variant]


def _compile(function: F, options: dict[str, Any]) -> F:
    if not Path(function.__code__.co_filename).is_relative_to(PACKAGE):
        # Users' code is checked for bounds. It may import anything, so it is not cached.
        plain = {key: value for key, value in options.items() if key != "pipeline_class"}
        return cast(F, numba.njit(boundscheck=True, **plain)(function))
    compiled = numba.njit(**{"nogil": True} | options)(function)
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


inline(draw)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run pauses."""

    given = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].__module__.startswith("offramp.")
        if ours and not self.given and parent_process() is None:
            self.given = True
            notify("Compiling for this machine. This takes up to a minute, and is kept.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
