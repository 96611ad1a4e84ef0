"""Keeping compiled kernels for later processes."""

import hashlib
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from os.path import isfile
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime import rtsys

from offramp.files.inputs import cache_folder

PACKAGE = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(rb"^from offramp\.([\w.]+) import (\w+)?", re.MULTILINE)


class KernelCache:
    """One kernel's. It is opened on first use, since most that a process imports never run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Now, since a source that is edited later is not the one that this process has loaded.
        digest = _digest_of(Path(function.__code__.co_filename))
        self._function, self._folder = function, cache_folder() / "kernels" / digest

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened, name)

    @cached_property
    def _opened(self) -> Any:
        folder = self._folder
        # Numba reads the location when a cache is made, so other users of Numba keep their own.
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            kept = _Cache(self._function)
        except RuntimeError:  # there is nowhere to write
            return NullCache()
        finally:
            numba.config.CACHE_DIR = usual
        # In place of a folder that it cannot write, Numba takes one that may hold stale code.
        return kept if Path(kept.cache_path).is_relative_to(folder) else NullCache()


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, except that a damaged file or a full disk only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it could compile, in a third of a second."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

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
def _digest_of(source: Path) -> str:
    """Of all the code that kernels in `source` can reach.

    Numba by itself notices edits only to a kernel's own file, and would run stale code.
    """
    found, unread = {str(source)}, [str(source)]
    while unread:
        fresh = _read(unread.pop())[1] - found
        found |= fresh
        unread += fresh
    return hashlib.sha256(b"".join(_read(path)[0] for path in sorted(found))).hexdigest()[:16]


@cache
def _read(source: str) -> tuple[bytes, set[str]]:
    """A file's digest, and the files of ours that it imports."""
    content = Path(source).read_bytes()
    imported = (_files_of(module, name) for module, name in _OWN_IMPORT.findall(content))
    return hashlib.sha256(content).digest(), set().union(*imported)


@cache
def _files_of(module: bytes, name: bytes) -> set[str]:
    stem = f"{PACKAGE}/{module.decode().replace('.', '/')}"
    return set(filter(isfile, (f"{stem}.py", f"{stem}/__init__.py", f"{stem}/{name.decode()}.py")))
