"""Many runs, on every core or on a cluster, each stored as soon as it ends."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar
from warnings import catch_warnings, filterwarnings

from joblib import Parallel, cpu_count, delayed

from offramp.files.inputs import stamp
from offramp.messages.errors import InputError
from offramp.messages.progress import notify, track
from offramp.policies.own.loader import OwnCode
from offramp.scenario.fingerprints import Inputs, changed, current_digest, fingerprint
from offramp.study.cluster import on_cluster
from offramp.study.jobs import Attempt, Failure, Job, attempt
from offramp.study.store import keep, recall
from offramp.study.summary import WATCHED, Summary

T = TypeVar("T")


def run_jobs(
    jobs: Sequence[Job],
    inputs: Inputs,
    workers: int | None = None,
    cluster: str | None = None,
    take_tasks: Callable[[int, bytes], None] | None = None,
) -> list[Summary | Failure]:
    """The result of each job, in order. Those finished by an earlier call are not run again.

    A job that keeps its tasks is always run, and they go to `take_tasks` with its number.
    """
    keys = _keys(jobs)
    inputs.confirm_named()
    results: dict[int, Summary | Failure] = {
        number: done
        for number, key in keys.items()
        if not jobs[number].keep_tasks and (done := _recalled(key, inputs, jobs[number].watch))
    }
    missing = {number: job for number, job in enumerate(jobs) if number not in results}
    if results and missing:
        notify(f"{len(results)} of {len(jobs)} runs are already done.")

    attempts = on_cluster(missing, cluster, inputs) if cluster else _locally(missing, workers)
    with closing(attempts):
        for number, result, reads, tasks in track(attempts, "Simulating", len(missing)):
            inputs.confirm(reads)
            results[number] = result
            if tasks and take_tasks:
                take_tasks(number, tasks)
            if number in keys and not (isinstance(result, Failure) or _edited(jobs[number])):
                others = {str(path): digest for path, digest in reads if path not in inputs.named}
                keep(keys[number], {"summary": result, "reads": others})
    _refuse_unseen_edits(jobs, results)
    return [results[number] for number in range(len(jobs))]


def own_code_keys(jobs: Iterable[Job]) -> list[str]:
    """Users' code may depend on more than we can see, so these runs are kept only to resume."""
    return list(_keys([job for job in jobs if isinstance(job.factory.source, OwnCode)]).values())


def _recalled(key: str, inputs: Inputs, watch: int) -> Summary | None:
    """A stored run, if it was watched closely enough and each file that it read is as it was."""
    if (stored := recall(key)) is None or stored["summary"].get(WATCHED, {}).get("most", 0) < watch:
        return None
    reads = {(Path(name), digest) for name, digest in stored["reads"].items()}
    if any(current_digest(path) != digest for path, digest in reads):
        return None
    inputs.confirm(reads)
    return stored["summary"]


def _edited(job: Job) -> list[Path]:
    """The files that a user's code mentions, and that have changed since the code was read."""
    mentioned = job.factory.source.mentioned if isinstance(job.factory.source, OwnCode) else {}
    return [path for path, was in mentioned.items() if current_digest(path) != was]


def _refuse_unseen_edits(jobs: Sequence[Job], results: Mapping[int, Summary | Failure]) -> None:
    """Such a file may be the policy's weights, or only its log. Repeating its first run tells."""
    firsts: dict[str, tuple[Job, Summary]] = {}
    for number, result in results.items():
        if not isinstance(result, Failure):
            firsts.setdefault(jobs[number].factory.name, (jobs[number], result))
    for job, first in firsts.values():
        if stamps := {path: stamp(path) for path in _edited(job) if path.exists()}:
            again = attempt(0, job).result
            if isinstance(again, Failure) or again["delay_counts"] != first["delay_counts"]:
                for path, before in stamps.items():
                    if path.exists() and stamp(path) == before:
                        raise changed(path)


def _locally(jobs: Mapping[int, Job], workers: int | None) -> Generator[Attempt, None, None]:
    workers = max(min(workers or cpu_count(), len(jobs)), 1)
    if workers > 1:
        # A moment of one run compiles the engine here, so that the workers do not all do it.
        first = next(iter(jobs.values()))
        moment = first.scenario.model_copy(update={"duration_s": 0.1, "warmup_s": 0})
        attempt(0, replace(first, scenario=moment, keep_tasks=False))
    yield from on_workers(attempt, [*jobs.items()], workers)


def on_workers(
    work: Callable[..., T], arguments: Sequence[tuple[Any, ...]], workers: int | None
) -> Generator[T, None, None]:
    """The results as they come."""
    pool = Parallel(
        max(min(workers or cpu_count(), len(arguments)), 1),
        return_as="generator_unordered",
        batch_size=1,
        initializer=end_with,
        initargs=(os.getpid(),),
    )
    try:
        with catch_warnings():
            filterwarnings("ignore", ".*adjusting the input task iterator")  # when we stop early
            yield from pool(delayed(work)(*some) for some in arguments)
    except BrokenExecutor:
        raise InputError(
            "A worker process died, perhaps for lack of memory. The finished runs are kept:"
            " run the same command again, with fewer --workers."
        ) from None


def end_with(parent: int) -> None:
    """Make this worker end when its parent does, even if that is killed."""

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    Thread(target=wait, daemon=True).start()


def _keys(jobs: Sequence[Job]) -> dict[int, str]:
    scenarios = {id(job.scenario): job.scenario for job in jobs}
    worlds = {identity: fingerprint(scenario) for identity, scenario in scenarios.items()}
    return {
        number: fingerprint(
            worlds[id(job.scenario)], job.factory.name, job.factory.content, job.seed, job.window_s
        )
        for number, job in enumerate(jobs)
        if job.factory.content
    }
