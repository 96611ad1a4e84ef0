"""Files that are written: whole or not at all, and never over an input."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from offramp.files.inputs import adding, reading, watching
from offramp.messages.errors import InputError

_DRAFT = ".offramp-"
_claims: ContextVar[tuple["_Claim", ...]] = ContextVar("claims", default=())


@dataclass
class _Claim:
    out: Path
    drafts: Path
    at_risk: list[os.stat_result]
    refusal: InputError | None = None  # kept, since a user's policy may swallow it

    def refuse_input(self, path: Path, writes: bool) -> None:
        with suppress(OSError):
            status = path.stat()
            if not writes and any(os.path.samestat(status, other) for other in self.at_risk):
                self.refusal = InputError(
                    f"{path} is an input, and writing {self.out} would replace it."
                    " Choose another output."
                )
                raise self.refusal


@contextmanager
def claim(
    out: Path | str | None,
    *,
    force: bool,
    inputs: Iterable[object] = (),
    holds: Sequence[str] = (),
) -> Iterator[None]:
    """Keep an output for this block, which should span the work and the writing.

    It is refused at once if it is taken or cannot be written. It is also refused, whatever
    `force` says, if it would replace one of `inputs` or any file that the block goes on to read.
    A folder `holds` files of these glob patterns. `inputs` that are not paths are passed over.
    """
    if out is None or _claim_on(Path(out)):
        yield
        return
    out = Path(out)
    present = [path for pattern in holds for path in out.glob(pattern)] if holds else [out]
    drafts = out / f"{_DRAFT}draft" if holds else out.parent / f"{_DRAFT}{out.name}"
    held = _Claim(out, drafts, [path.stat() for path in present if path.exists()])
    with ExitStack() as stack:
        if held.at_risk:
            stack.enter_context(watching(held.refuse_input))
        for source in inputs:
            if isinstance(source, str | os.PathLike):
                reading(Path(source))
        if holds and not force and any(not p.name.startswith(_DRAFT) for p in out.glob("*")):
            raise InputError(f"{out} already holds files. Choose another folder, or pass --force.")
        for path in present:
            _refuse_replacing(path, force=force)
        stack.enter_context(_drafting(out, drafts))
        with adding(_claims, held):
            yield


@contextmanager
def atomic_write(path: Path, *, force: bool) -> Iterator[Path]:
    """Yield a draft path to write to, which becomes `path` only if the block succeeds."""
    with claim(path, force=force), atomic_folder(path, force=force) as drafts:
        yield drafts / path.name


@contextmanager
def atomic_folder(out: Path, *, force: bool, outdates: Sequence[str] = ()) -> Iterator[Path]:
    """Yield the drafts of a claimed output, which move into place only if the block succeeds.

    Files of other names that are already there stay, except those that it `outdates`.
    """
    held = _claim_on(out)
    assert held, f"{out} must be claimed first"
    with _explaining_a_full_disk(held):
        yield held.drafts
        if held.refusal:
            raise held.refusal
        home = held.drafts.parent
        drafts = sorted(path for path in held.drafts.rglob("*") if path.is_file())
        targets = [home / draft.relative_to(held.drafts) for draft in drafts]
        for target in targets:
            _refuse_replacing(target, force=force)
            target.parent.mkdir(parents=True, exist_ok=True)
        held.at_risk.clear()
        for draft, target in zip(drafts, targets, strict=True):
            draft.replace(target)
        for stale in {home / name for name in outdates}.difference(targets):
            stale.unlink(missing_ok=True)


def _claim_on(out: Path) -> _Claim | None:
    return next((held for held in _claims.get() if held.out == out), None)


def _refuse_replacing(path: Path, *, force: bool) -> None:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise InputError(f"{path} is {kind}. Give the name of a file to write.")
    if os.path.lexists(path):
        if not force:
            raise InputError(f"{path} already exists. Choose another name, or pass --force.")
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


@contextmanager
def _drafting(out: Path, drafts: Path) -> Iterator[None]:
    """An empty folder for drafts, under a lock that the system drops if we are killed."""
    from filelock import FileLock, Timeout  # slow to import, and the runtime seldom writes

    if blocking := next((path for path in drafts.parents if path.is_file()), None):
        raise InputError(f"{blocking} is a file. Give the name of a folder to write into.")
    lock = Path(f"{drafts}.lock")
    with ExitStack() as undo:
        for made in reversed(drafts.parents):
            if not made.exists():
                undo.callback(_quietly, made.rmdir)  # which fails if it has been filled
        try:
            drafts.parent.mkdir(parents=True, exist_ok=True)
            undo.enter_context(FileLock(lock, blocking=False))
            undo.callback(_quietly, lock.unlink)
            undo.callback(shutil.rmtree, drafts, ignore_errors=True)
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            _try_to_grow(probe := drafts / "probe", out)
            probe.unlink()
        except Timeout:
            raise InputError(
                f"Another command is writing {out}. Wait for it, or choose another output."
            ) from None
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(out)) from None
        yield


@contextmanager
def _explaining_a_full_disk(held: _Claim) -> Iterator[None]:
    """Polars reports one as a broken Parquet file, so we ask the disk itself."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, InputError):
            for draft in filter(Path.is_file, held.drafts.rglob("*")):
                _try_to_grow(draft, held.out)
        raise


def _try_to_grow(draft: Path, out: Path) -> None:
    try:
        with draft.open("ab") as file:
            file.write(bytes(2**14))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(out)) from None


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
