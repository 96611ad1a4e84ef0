"""Users' policies, from `file.py:Name`. The code is read once, and then run from memory."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from offramp.files.inputs import reading, unwatched
from offramp.messages.errors import InputError, describe, suggest
from offramp.policies.arguments import Arguments
from offramp.policies.base import BasePolicy
from offramp.policies.own.isolation import TURN, Statics, code_words, is_users
from offramp.scenario.fingerprints import current_digest, fingerprint, is_installed, recording_reads

_MAIN = "offramp_policy"


class _Source(NamedTuple):
    path: Path
    text: bytes

    def compiled(self) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)

    def strings(self) -> list[str]:
        with suppress(SyntaxError, ValueError):  # which importing it reports
            return code_words(self.compiled(), "co_consts")
        return []


@dataclass(frozen=True)
class OwnCode:
    """A policy file and the modules that it imports from its folder, as they were when read."""

    sources: dict[str, _Source]  # by module
    name: str  # of a policy class, or a function that returns a policy
    #: The digest of each file that the code spells out. A library may read one unseen by us.
    mentioned: dict[Path, str | None]
    content: str  # a digest of all this, and of the environment variables that the code names
    arguments: Arguments = field(default=Arguments())

    @property
    def path(self) -> Path:
        return self.sources[_MAIN].path

    @contextmanager
    def fresh(self) -> Iterator[ModuleType]:
        """The policy's module, with everything in it as it was just after import."""
        with TURN:
            imported = _imports.get(self.path)
            if not (imported and imported.content == self.content and imported.is_as_imported()):
                imported = _Import(self.sources, self.content)
            with imported.in_force() as module:
                yield module


def read_own_code(path: Path, name: str, arguments: Arguments) -> OwnCode:
    if not path.is_file():
        raise InputError(f"There is no policy file {path}.")
    with TURN:
        last = _imports.get(path)
        saved = last and all(source == _read(source.path) for source in last.sources.values())
        with _describe(
            last.sources if last and saved else {_MAIN: _read(path)}, name
        ).fresh() as module:
            build_in(module, name, arguments)  # which may import more
            imported = _imports[path]
            imported.sources = imported.sources | imported.found
        code = _describe(imported.sources, name)
        imported.content = code.content
    return replace(code, arguments=arguments)


def _describe(sources: dict[str, _Source], name: str) -> OwnCode:
    paths = {reading(source.path) for source in sources.values()}
    words = [word for source in sources.values() for word in source.strings()]
    folders = {Path.cwd(), *(path.parent for path in paths)}
    folders |= {f / word for f in folders for word in words if os.path.isdir(f / word)}  # noqa: PTH112
    files = {f / word for f in folders for word in words if os.path.isfile(f / word)}  # noqa: PTH113
    mentioned = {reading(file): current_digest(file) for file in sorted(files - paths)}
    variables = {key: value for key, value in sorted(os.environ.items()) if key in words}
    content = fingerprint(repr([sorted(sources.items()), mentioned, variables, Path.cwd()]))
    return OwnCode(sources, name, mentioned, content)


def build_in(module: ModuleType, name: str, arguments: Arguments) -> BasePolicy:
    path = module.__file__
    if not hasattr(module, name):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == _MAIN]
        raise InputError(f"{path} defines no {name}. {suggest(name, own) if own else ''}")
    try:
        return make_policy(getattr(module, name), name, arguments)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def make_policy(maker: Callable[..., Any], name: str, arguments: Arguments) -> BasePolicy:
    try:
        with redirect_stdout(sys.stderr):
            policy = arguments.given_to(maker)
    except Exception as error:
        call, lacking = f"{name}{str(arguments) or '()'}", "required positional" in str(error)
        hint = f" Give its arguments in brackets, as in {name}(0.9)." if lacking else ""
        raise InputError(f"making {call} raised {describe(error)}{hint}") from error
    if not isinstance(policy, BasePolicy):
        raise InputError(f"{name} is not a policy. Make it a subclass of offramp.Policy.")
    return policy


class _Import:
    """One import of a policy file, and the finder of its neighbours.

    Its modules are in `sys.modules` only while it is in force, since two folders may each have a
    `helper.py`. It is kept while nothing in it changes, which spares loading and compiling.
    """

    def __init__(self, sources: dict[str, _Source], content: str) -> None:
        main = sources[_MAIN]
        self.sources, self.content, self.folder = sources, content, main.path.parent
        self.modules = {_MAIN: module_from_spec(_spec(_MAIN, main))}
        self._neighbours = {path.stem for path in self.folder.glob("*.py")} - {"__main__"}
        self.found: dict[str, _Source] = {}  # since it was last put in force
        self._statics, self.unused = Statics(), True
        invalidate_caches()
        with self._installed(), recording_reads() as self._reads, redirect_stdout(sys.stderr):
            try:
                exec(main.compiled(), vars(self.modules[_MAIN]))
            except Exception as error:
                raise InputError(f"{main.path} cannot be imported: {describe(error)}") from error
            self.modules |= {name: sys.modules[name] for name in self.found.keys() & sys.modules}
            self.sources = unwatched(partial(_imported_earlier, self.folder)) | sources | self.found
            self._statics = self._walk()
        self._reads -= {read for read in self._reads if self._is_source(read[0])}
        _imports[main.path] = self

    def is_as_imported(self) -> bool:
        if any(current_digest(reading(path)) != digest for path, digest in self._reads):
            return False
        with self._installed():
            digest = self._statics.digest
            return self.unused or (digest is not None and digest == self._walk().digest)

    @contextmanager
    def in_force(self) -> Iterator[ModuleType]:
        """Modules that the calling program shares cannot be imported again, so they are copied."""
        self.unused = False
        with self._installed(), self._statics.copied(except_in=self.modules):
            yield self.modules[_MAIN]

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        if not (source := self.sources.get(name)):
            spec = PathFinder.find_spec(name, path)
            if spec and path is None and not is_installed(spec.origin or ""):
                spec = PathFinder.find_spec(name, [str(self.folder)])
            if not (spec and (source := _source_of(spec, self.folder))):
                return None
        self.found[name] = source
        return _spec(name, source)

    @contextmanager
    def _installed(self) -> Iterator[None]:
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if self._hides(name)}
        self.found = {}
        sys.modules.update(self.modules)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        sys.path.append(entry := str(self.folder))
        try:
            yield
        finally:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(entry)]
            sys.meta_path.remove(self)
            for name in (*self.modules, *self.found):
                sys.modules.pop(name, None)
            sys.modules.update(hidden)

    def _hides(self, name: str) -> bool:
        """Whether a module of the calling program has the name of one of ours."""
        return name in self.modules or (
            name in self._neighbours
            and is_users(name)
            and not Path(sys.modules[name].__file__ or "").is_relative_to(self.folder)
        )

    def _is_source(self, path: Path) -> bool:
        return any(path == source.path for source in self.sources.values())

    def _walk(self) -> Statics:
        spaces = (vars(module).items() for module in self.modules.values())
        return Statics(*(item for space in spaces for item in space if item[0][:2] != "__"))


_imports: dict[Path, _Import] = {}


def _read(path: Path) -> _Source:
    """A package need not have an `__init__.py`."""
    return _Source(path, path.read_bytes() if path.is_file() else b"")


def _imported_earlier(folder: Path) -> dict[str, _Source]:
    """Neighbours that the calling program had imported, which the policy may share."""
    specs = {
        name: vars(module).get("__spec__")
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and name != "__main__"
    }
    sources = {name: spec and _source_of(spec, folder) for name, spec in specs.items()}
    return {name: source for name, source in sources.items() if source}


def _source_of(spec: ModuleSpec, folder: Path) -> _Source | None:
    """That of a Python module or a package under `folder`."""
    places = [] if spec.origin else list(spec.submodule_search_locations or ())
    file = spec.origin or "".join(f"{place}{os.sep}__init__.py" for place in places[:1])
    if is_installed(file) or not (file.endswith(".py") and Path(file).is_relative_to(folder)):
        return None
    return _read(Path(file))


def _spec(name: str, source: _Source) -> ModuleSpec:
    class Loader(SourceFileLoader):
        def get_code(self, _: str) -> CodeType:
            return source.compiled()

    spec = spec_from_file_location(name, source.path, loader=Loader(name, str(source.path)))
    assert spec
    return spec
