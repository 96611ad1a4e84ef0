"""Jobs on a Dask cluster, whose workers need none of our files on their own disks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from offramp.errors import InputError
from offramp.files import atomic_write
from offramp.fingerprints import code_digest, named_files, versions
from offramp.policies.catalogue import Recipe
from offramp.progress import notify
from offramp.scenario.schema import Scenario
from offramp.study.jobs import Failure, Job, attempt
from offramp.study.measuring import Summary

CONNECT_TIMEOUT_S = 10


class _Parcel(NamedTuple):
    """Something that jobs share, and the content of each file that it names."""

    thing: Any
    files: dict[Path, bytes]
    digest: str  # of that content


def on_cluster(jobs: Mapping[int, Job], address: str) -> Iterator[tuple[int, Summary | Failure]]:
    """Results as they come. Dask gives the jobs of a worker that dies to the others."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError(
            "--cluster needs Dask. Install it with: pip install 'offramp[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from None

    with client:
        if not client.nthreads():
            notify(f"Waiting for workers to join {address}.")
        things = {id(part): part for job in jobs.values() for part in (job.scenario, job.recipe)}
        # Submitted, not scattered, so that the scheduler can make them again for another worker.
        sent = {key: client.submit(_same, _pack(part), pure=False) for key, part in things.items()}
        numbers = {
            client.submit(
                _attempt_there,
                _software(),
                sent[id(job.scenario)],
                sent[id(job.recipe)],
                job.seed,
                job.window_s,
                pure=False,
            ): number
            for number, job in jobs.items()
        }
        for future in as_completed(numbers, loop=client.loop):
            if future.status == "cancelled" or client.status != "running":
                raise InputError(f"Lost {address}. The finished runs are kept: run it again.")
            fault = future.exception()
            yield (
                numbers[future],
                Failure(f"on the cluster, {fault!r}") if fault else future.result(),
            )


def _pack(thing: Scenario | Recipe) -> _Parcel:
    paths = thing.sources if isinstance(thing, Recipe) else named_files(thing).values()
    files = {path: path.read_bytes() for path in paths}
    return _Parcel(thing, files, sha256(b"".join(files.values())).hexdigest())


def _same(parcel: _Parcel) -> _Parcel:
    return parcel


def _attempt_there(
    software: list[str], world: _Parcel, policy: _Parcel, seed: int, window_s: float | None
) -> Summary | Failure:
    if software != _software():
        return Failure("A worker has other versions of offramp or its libraries. Install the same.")
    traces, sources = _unpack(world), _unpack(policy)
    sections = {
        name: getattr(world.thing, name).model_copy(update={"file": traces[path]})
        for name, path in named_files(world.thing).items()
    }
    recipe = replace(policy.thing, sources=tuple(sources[path] for path in policy.thing.sources))
    return attempt(0, Job(world.thing.model_copy(update=sections), recipe, seed, window_s))[1]


def _software() -> list[str]:
    libraries = (v for name, v in versions().items() if name not in ("python", "platform"))
    return [code_digest(), *libraries]


def _unpack(parcel: _Parcel) -> dict[Path, Path]:
    """Where each file is on this worker. It stays, so that a trace is read only once."""
    folder = Path(_scratch().name, parcel.digest)
    moved = {path: folder.joinpath(*path.resolve().parts[1:]) for path in parcel.files}
    for path, there in moved.items():
        if not there.exists():
            with atomic_write(there, force=True) as draft:
                draft.write_bytes(parcel.files[path])
    return moved


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="offramp-")
