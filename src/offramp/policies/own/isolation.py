"""What a user's policy keeps outside itself, and how one run is kept from the next.

Globals, class attributes, closures, default arguments and the global generators all outlive the
policy object. Left alone, they would make a seed's result depend on what ran before it.
"""

import copy
import hashlib
import pickle
import random
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from threading import RLock
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from offramp.arrays.streams import Stream, generator
from offramp.scenario.fingerprints import is_installed

#: Modules and generators belong to the process, so users' policies take turns in it.
TURN = RLock()
_ABSENT = object()


class _Slot(NamedTuple):
    module: str
    holder: Any  # a module's globals, or an object with attributes
    name: str
    value: Any

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict):
            self.holder[self.name] = value
            if value is _ABSENT:
                del self.holder[self.name]
        elif _read(self.holder, self.name) is not value:
            setattr(self.holder, self.name, value)


class Statics(pickle.Pickler):
    """The variables that a user's code can reach from `roots`. Pickle does the walking."""

    def __init__(self, *roots: Any) -> None:
        digest = hashlib.sha1(usedforsecurity=False)
        super().__init__(SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL)
        self._slots: dict[tuple[int, str], _Slot] = {}
        self._classes: dict[type, set[str]] = {}
        self._caches: list[Any] = []
        self._seen: dict[int, Any] = {}
        self._unread, known = list(roots), True
        while self._unread:
            try:
                self.dump(self._unread.pop())
            except Exception:
                known = False
        #: Equal only while nothing has changed. None if some value cannot be inspected.
        self.digest = digest.hexdigest() if known else None

    def persistent_id(self, thing: Any) -> Any:
        """Code stands for itself, and what a user's code refers to is queued."""
        if isinstance(thing, type | FunctionType | ModuleType):
            if id(thing) not in self._seen:
                self._seen[id(thing)] = thing
                self._open(thing)
            return id(thing)
        if not (inner := _wrapped_by(thing)):
            return None
        self._unread += inner
        if not hasattr(thing, "cache_clear"):
            return id(thing)
        if is_users(thing.__module__):
            self._caches.append(thing)
        return id(thing), thing.cache_info().currsize if thing in self._caches else 0

    @contextmanager
    def copied(self, except_in: Collection[str] = ()) -> Iterator[None]:
        """Let the block change only copies, other than in these modules."""
        memo: dict[int, Any] = {id(_ABSENT): _ABSENT}
        with ExitStack() as undo:
            for cache in self._caches:
                undo.callback(cache.cache_clear)
            for cls, names in self._classes.items():
                if cls.__module__ not in except_in:
                    undo.callback(_prune, cls, names)
            for slot in self._slots.values():
                if slot.module not in except_in:
                    undo.callback(slot.set, slot.value)
                    with suppress(Exception):  # such as an open file, which stays shared
                        slot.set(copy.deepcopy(slot.value, memo))
            yield

    def _open(self, code: Any) -> None:
        if isinstance(code, type) and is_users(code.__module__):
            self._unread += code.__bases__
            self._classes[code] = set(vars(code))
            for name, value in list(vars(code).items()):
                if _wrapped_by(value) or isinstance(value, FunctionType):
                    self._unread.append(value)
                elif not (name.startswith("__") or name == "_abc_impl"):
                    self._add(code.__module__, code, name)
        elif isinstance(code, FunctionType):
            module = code.__globals__.get("__name__", "")
            if not is_users(module):
                self._unread += _wrapped_by(code)
                return
            for name in ("__defaults__", "__kwdefaults__", "__dict__"):
                self._add(module, code, name)
            for cell in code.__closure__ or ():
                self._add(module, cell, "cell_contents")
            self._add_globals(code.__globals__, code_words(code.__code__, "co_names"), set())

    def _add_globals(self, space: dict[str, Any], names: list[Any], visited: set[int]) -> None:
        """Those that a function names, in its module and in the user's modules that it names."""
        visited.add(id(space))
        for name in names:
            other = space.get(name, sys.modules.get(name))
            if not isinstance(other, ModuleType):
                if not name.startswith("__"):
                    self._add(space.get("__name__", ""), space, name)
            elif is_users(other.__name__) and id(vars(other)) not in visited:
                self._add_globals(vars(other), names, visited)

    def _add(self, module: str, holder: Any, name: str) -> None:
        if (id(holder), name) not in self._slots:
            value = _read(holder, name)
            if value is not _ABSENT or not isinstance(holder, CellType):
                self._slots[id(holder), name] = _Slot(module, holder, name, value)
                self._unread.append(value)


def is_users(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return module == "__main__" or bool(file and not is_installed(file))


def code_words(code: CodeType, kind: str) -> list[str]:
    """The names (`co_names`) or the strings (`co_consts`) in some code and the code within it."""
    unread, words = [code], []
    for item in unread:
        words += getattr(item, kind)
        unread += [inner for inner in item.co_consts if isinstance(inner, CodeType)]
    for word in words:
        words += word if isinstance(word, tuple) else ()
    return sorted({word for word in words if isinstance(word, str)})


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Start Python's and NumPy's global generators from a run's seed, and put them back after."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    starts = generator(seed, Stream.TUNING, 1).integers(2**32, size=2).tolist()
    random.seed(starts[0])
    np.random.seed(starts[1])  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def _read(holder: Any, name: str) -> Any:
    if isinstance(holder, dict | type):
        return (holder if isinstance(holder, dict) else vars(holder)).get(name, _ABSENT)
    try:
        return getattr(holder, name)
    except ValueError:  # an empty cell
        return _ABSENT


def _wrapped_by(thing: Any) -> list[Callable[..., Any]]:
    """The functions inside a library's decorator."""
    if isinstance(thing, property):
        return [accessor for accessor in (thing.fget, thing.fset) if accessor]
    if isinstance(thing, cached_property):
        return [thing.func]
    if isinstance(thing, classmethod | staticmethod):
        return [thing.__func__]
    if (
        callable(thing)
        and not isinstance(thing, MethodType)
        and not is_users(type(thing).__module__)
    ):
        inner = getattr(thing, "__dict__", {}).get("__wrapped__")
        return [inner] if inner else []
    return []


def _prune(cls: type, names: set[str]) -> None:
    for name in vars(cls).keys() - names:
        delattr(cls, name)
