"""The one place for Numba's options and its cache."""

import hashlib
import pickle
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, wraps
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonTypeInference
from numba.extending import overload, overload_method, register_jitable

from offramp.files.inputs import cache_folder
from offramp.messages.progress import notify

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(r"^from offramp\.([\w.]+) import (\w+)?", re.MULTILINE)
_SPECIALISED: dict[Hashable, Any] = {}


@register_pass(mutates_CFG=False, analysis_only=False)
class _RowsCountFromZero(FunctionPass):  # type: ignore[misc]
    """Index record arrays as if unsigned. Allowing for negative rows is a fifth of the loop."""

    _name = "offramp_rows_count_from_zero"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            if getattr(node, "op", None) == "getitem":
                table, index = signature.args
                of_records = isinstance(getattr(table, "dtype", None), numba.types.Record)
                if of_records and isinstance(index, numba.types.Integer):
                    del state.calltypes[node]
                    state.calltypes[node] = signature.replace(args=(table, numba.uintp))
        return True


class _Compiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_RowsCountFromZero, NopythonTypeInference)
        passes.finalize()
        return [passes]


_OPTIONS = {"error_model": "numpy", "pipeline_class": _Compiler, "no_cfunc_wrapper": True}
# Counting references to every array in a tuple costs more than the event that uses them.
_UNCOUNTED = {"_nrt": False}
# Lets sums be vectorised, while NaN and infinity keep their meaning.
_REORDERED = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def inline(function: F) -> F:
    """Plain Python that kernels may also call, at no cost. It must not allocate arrays."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS, **_UNCOUNTED)(function))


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
    options = _OPTIONS | _UNCOUNTED | _REORDERED
    return cast(F, register_jitable(forceinline=True, **options)(function))


def compile_as(plain: Callable[..., Any], substitute: Callable[..., Any]) -> None:
    """Make kernels inline `substitute` wherever they call `plain`."""
    compile_by_type(plain, lambda *_, **__: substitute)


def compile_by_type(plain: Callable[..., Any], pick: Callable[..., Callable[..., Any]]) -> None:
    """As `compile_as`, with the substitute that `pick` gives for the arguments' types."""
    options = {"forceinline": True} | _OPTIONS | _UNCOUNTED
    overload(plain, jit_options=options, strict=False)(pick)


def kernel(function: F) -> F:
    """Compile `function` on its first call, and keep the result for later processes."""
    return _compile(function, _OPTIONS)


def lean_kernel(function: F) -> F:
    """As `kernel`, and quicker, for a function that neither allocates nor returns arrays."""
    return _compile(function, _OPTIONS | _UNCOUNTED)


def mapped(function: Callable[[Any], float]) -> Callable[[Any, Any], None]:
    """A kernel of (rows, values) that fills the values with a user's function of each row."""
    one = kernel(function)

    def each(rows: Any, values: Any) -> None:
        for row in range(len(rows)):
            values[row] = one(rows[row])

    return cast(Any, numba.njit(nogil=True)(each))


def specialise(compiled: F, variant: Hashable, *arguments: Any) -> F:
    """A kernel whose calls check no types. Those of a `variant` must always be the same."""
    if numba.config.DISABLE_JIT:
        return compiled
    if (compiled, variant) not in _SPECIALISED:
        signature = tuple(map(numba.typeof, arguments))
        _SPECIALISED[compiled, variant] = cast(Any, compiled).compile(signature)
    return _SPECIALISED[compiled, variant]


def _compile(function: F, options: dict[str, Any]) -> F:
    source = Path(function.__code__.co_filename)
    if not source.is_relative_to(_PACKAGE):
        # Users' code is checked for bounds. It may import anything, so it is not cached.
        plain = {key: value for key, value in options.items() if key != "pipeline_class"}
        return cast(F, numba.njit(boundscheck=True, **plain)(function))
    compiled, folder = numba.njit(nogil=True, **options)(function), _cache_for(source)
    # Numba reads the location when a cache is made, so other users of Numba keep their own.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    with suppress(RuntimeError):  # there is nowhere to write
        # In place of a folder that it cannot write, Numba takes one that may hold stale code.
        if Path((kept := _Cache(function)).cache_path).is_relative_to(folder):
            compiled._cache = kept
    numba.config.CACHE_DIR = usual
    return cast(F, compiled)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, except that a damaged file or a full disk only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, code)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Machine code is kept with its checksum and key, since one wrong byte in it would be run."""

    def save(self, key: Any, code: Any) -> None:
        content = self._dump((key, code))
        super().save(key, (crc32(content), content))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a damaged pickle may raise anything
            checksum, content = super().load(key)
            if checksum == crc32(content):
                its_key, code = pickle.loads(content)
                return code if its_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


@cache
def _cache_for(source: Path) -> Path:
    """A folder named after all the code that kernels in `source` can reach.

    Numba by itself notices edits only to a kernel's own file, and would run stale code.
    """
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in _reachable_from(source)))
    return cache_folder() / "kernels" / digest.hexdigest()[:16]


def _reachable_from(source: Path) -> list[Path]:
    found, unread = {source}, [source]
    while unread:
        for module, name in _OWN_IMPORT.findall(unread.pop().read_text(encoding="utf-8")):
            stem = _PACKAGE.joinpath(*module.split("."))
            imported = {stem.with_suffix(".py"), stem / "__init__.py", stem / f"{name}.py"}
            fresh = {path for path in imported - found if path.is_file()}
            found |= fresh
            unread += fresh
    return sorted(found)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run pauses."""

    given = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].__module__.startswith("offramp.")
        if ours and not self.given and parent_process() is None:
            self.given = True
            notify("Compiling for this machine. This can take a minute or two, and is kept.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
