"""Jobs on a Dask cluster, whose workers need none of our files on their own disks."""

from collections.abc import Generator, Mapping
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path
from pickle import loads
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from offramp.messages.errors import InputError
from offramp.messages.progress import notify
from offramp.policies.own.loader import OwnCode
from offramp.scenario.fingerprints import Inputs, code_digest, named_files, versions
from offramp.scenario.loader import load_scenario
from offramp.study.jobs import Attempt, Failure, Job, attempt

CONNECT_TIMEOUT_S = 10
_UNPACKING = Lock()


def on_cluster(
    jobs: Mapping[int, Job], address: str, inputs: Inputs
) -> Generator[Attempt, None, None]:
    """Results as they come. Dask gives the jobs of a worker that dies to the others."""
    try:
        from distributed import Client, as_completed
        from distributed.protocol.pickle import dumps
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
        things = {id(part): part for job in jobs.values() for part in (job.scenario, job.factory)}
        paths = {path for job in jobs.values() for path in named_files(job.scenario).values()}
        # Submitted, not scattered, so that the scheduler can make them again for another worker.
        # They stay pickled until a worker is known to have the Python that can read them.
        sent = {key: client.submit(_same, dumps(part), pure=False) for key, part in things.items()}
        files = {path: client.submit(_same, _pack(path, inputs), pure=False) for path in paths}
        numbers = {
            client.submit(
                _attempt_there,
                number,
                _software(),
                sent[id(job.scenario)],
                {key: files[path] for key, path in named_files(job.scenario).items()},
                sent[id(job.factory)],
                job.seed,
                job.window_s,
                job.keep_tasks,
                pure=False,
            ): number
            for number, job in jobs.items()
        }
        for future in as_completed(numbers, loop=client.loop):
            if future.status == "cancelled" or client.status != "running":
                raise InputError(f"Lost {address}. The finished runs are kept: run it again.")
            if fault := future.exception():
                yield Attempt(numbers[future], Failure(f"on the cluster, {fault!r}"), set())
            else:
                yield future.result()


def _pack(path: Path, inputs: Inputs) -> tuple[str, str, bytes]:
    content = path.read_bytes()
    inputs.confirm({(path.absolute(), digest := sha256(content).hexdigest())})
    return digest, path.name, content


def _same(parcel: Any) -> Any:
    return parcel


def _attempt_there(
    number: int,
    software: dict[str, str],
    scenario: bytes,
    files: Mapping[str, tuple[str, str, bytes]],
    factory: bytes,
    seed: int,
    window_s: float | None,
    keep_tasks: bool,
) -> Attempt:
    for name, here in _software().items():
        if here != software.get(name):
            reason = f"A worker has {name} {here}, not {software.get(name)}. Install the same."
            return Attempt(number, Failure(reason), set())
    with _UNPACKING:
        world, policy = _load(scenario), _load(factory)
        moved = {key: _unpack(*file) for key, file in files.items()}
    done = attempt(number, Job(load_scenario(world, moved), policy, seed, window_s, keep_tasks))
    mentioned = policy.source.mentioned if isinstance(policy.source, OwnCode) else {}
    for path, digest in done.reads:
        if mentioned.get(path, digest) != digest:
            reason = f"{policy.name} reads {path}, and a worker lacks your version. Copy it there."
            return Attempt(number, Failure(reason), set())
    return done._replace(reads={read for read in done.reads if read[0] not in moved.values()})


#: Loaded once, a compiled policy object is compiled once.
_load = lru_cache(maxsize=32)(loads)


def _software() -> dict[str, str]:
    """Python's code is the same throughout a minor version."""
    software = {name: version for name, version in versions().items() if name != "platform"}
    python = software["python"].rpartition(".")[0]
    return software | {"python": python, "offramp's source": code_digest()[:12]}


def _unpack(digest: str, name: str, content: bytes) -> Path:
    """Where a file is on this worker. It stays, so that a trace is read only once."""
    path = Path(_scratch().name, digest, name)
    if not (path.exists() and path.stat().st_size == len(content)):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return path


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="offramp-")
